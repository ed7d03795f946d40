// SPDX-License-Identifier: GPL-2.0
/*
 * A thread that visits every task, as setuid() and a broadcast do, must not restore all stacks at
 * once. But a woken task needs its stack again soon, and compacting it in between costs several times
 * as much as the wakeup. So the limit grows with the memory that is available.
 */

#include <linux/memcontrol.h>

#include "kmod/mm/restore_limit.h"
#include "kmod/mm/stack_store.h"

#define KGO_MIN_RESTORE_LIMIT 1024
#define KGO_MAX_RESTORE_LIMIT (SZ_1G / (KGO_RESTORED_PAGE_COUNT * PAGE_SIZE))
/* The top page of a stack, and its page table. */
#define KGO_RESTORED_PAGE_COUNT 2

/* Returns the number of pages that @mm can allocate before the system or a cgroup must reclaim. */
static long kgo_count_available_pages(struct mm_struct *mm)
{
	long count = si_mem_available();
#ifdef CONFIG_MEMCG
	struct mem_cgroup *own = get_mem_cgroup_from_mm(mm);

	for (struct mem_cgroup *memcg = own; memcg; memcg = parent_mem_cgroup(memcg)) {
		long limit = min(READ_ONCE(memcg->memory.max), READ_ONCE(memcg->memory.high));

		count = min_t(long, count, limit - page_counter_read(&memcg->memory));
	}
	mem_cgroup_put(own);
#endif
	return count;
}

/* The restored stacks may take about as much memory as remains available. */
bool kgo_restore_limit_is_reached(struct kgo_sched *sched)
{
	long count = READ_ONCE(sched->stack_store->restored_count);

	return count >= KGO_MIN_RESTORE_LIMIT &&
	       (count >= KGO_MAX_RESTORE_LIMIT ||
		count * KGO_RESTORED_PAGE_COUNT >= kgo_count_available_pages(sched->mm));
}

/* The process may be idle, for example while a profiler reads its stacks. */
static void kgo_notify_manager(struct kgo_sched *sched, u8 *flag)
{
	if (!READ_ONCE(*flag)) {
		WRITE_ONCE(*flag, true);
		sched->kick_manager(sched);
	}
}

/* Called after a fault has restored a page. */
void kgo_restore_limit_report_page(struct kgo_sched *sched)
{
	if (!(READ_ONCE(sched->stack_store->restore_total) % KGO_MIN_RESTORE_LIMIT))
		kgo_notify_manager(sched, &sched->shared->has_many_restored);
}

/* Called at the limit by a fault that cannot compact stacks itself. */
void kgo_restore_limit_report_excess(struct kgo_sched *sched)
{
	kgo_notify_manager(sched, &sched->shared->has_excess_restored);
}
