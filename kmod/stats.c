// SPDX-License-Identifier: GPL-2.0
/*
 * Sums the statistics of a scheduler. It keeps running meanwhile, so the values do not form an
 * atomic snapshot.
 */

#include <linux/nospec.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "kmod/core/g_table.h"
#include "kmod/core/state.h"
#include "kmod/mm/stack.h"
#include "kmod/mm/stack_store.h"
#include "kmod/stats.h"
#include "uapi/state_names.h"

/* Adds the counters of @sched, including those of its retired Ps, to @counts. */
void kgo_stats_add_counts(struct kgo_sched *sched, struct kgo_counts *counts)
{
	counts->spawned += READ_ONCE(sched->shared->spawned);
	counts->parks += READ_ONCE(sched->parks);
	for (u32 id = 0; id < kgo_sched_get_nr_allocated(sched); id++) {
		struct kgo_p *p = sched->ps[id];

		counts->spawned += READ_ONCE(p->shared->spawned);
		counts->ended += READ_ONCE(p->shared->ended);
		counts->steal_attempts += READ_ONCE(p->steal_attempts);
		counts->steals += READ_ONCE(p->steals);
		counts->handoffs += READ_ONCE(p->handoffs);
		counts->preemptions += READ_ONCE(p->preemptions);
	}
}

u64 kgo_stats_sum_latency_bucket(struct kgo_sched *sched, unsigned int bucket)
{
	u64 count = 0;

	for (u32 id = 0; id < kgo_sched_get_nr_allocated(sched); id++)
		count += READ_ONCE(sched->ps[id]->shared->latency[bucket]);
	return count;
}

/* Adds the resident size of the stack of @g to @report->stack_bytes. */
static int kgo_stats_add_stack_size(struct mm_struct *mm, struct kgo_g *g,
				    struct kgo_report *report)
{
	/*
	 * The limit on the total bounds the run time if many corrupt entries refer to the same
	 * large stack.
	 */
	if (!(READ_ONCE(g->flags) & KGO_G_WARM) ||
	    report->stack_bytes >> PAGE_SHIFT > totalram_pages())
		return 0;
	if (mmap_read_lock_killable(mm))
		return -EINTR;
	report->stack_bytes += kgo_stack_get_resident_size(mm, READ_ONCE(g->stack));
	mmap_read_unlock(mm);
	return 0;
}

/* Counts the Gs in each state and, unless @mm is NULL, measures their stacks. */
static int kgo_stats_scan_g_table(struct kgo_sched *sched, struct mm_struct *mm,
				  struct kgo_report *report)
{
	struct kgo_g *g;

	for (u32 index = 1; (g = kgo_g_find_next(sched, &index)); index++) {
		u8 state = READ_ONCE(g->state);

		if (kgo_g_state_is_live(state))
			report->tasks[array_index_nospec(state, KGO_G_DEAD)]++;
		if (fatal_signal_pending(current) ||
		    (mm && kgo_stats_add_stack_size(mm, g, report)))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

/* Fills in @report, in which every field other than @report->flags must be zero. */
int kgo_stats_fill_report(struct kgo_sched *sched, struct kgo_report *report)
{
	struct mm_struct *mm = NULL;
	int err;

	if (report->flags & ~KGO_REPORT_STACKS)
		return -EINVAL;
	report->procs = kgo_sched_get_procs(sched);
	report->threads = kgo_sched_count_ms(sched);
	report->idle_threads = READ_ONCE(sched->nr_ms[KGO_M_IDLE]);
	report->compacted_stacks = READ_ONCE(sched->stack_store->compacted_count);
	report->compacted_bytes = READ_ONCE(sched->stack_store->memory_size);
	kgo_stats_add_counts(sched, &report->counts);
	for (unsigned int bucket = 0; bucket < KGO_LATENCY_BUCKETS; bucket++)
		report->latency[bucket] = kgo_stats_sum_latency_bucket(sched, bucket);

	if ((report->flags & KGO_REPORT_STACKS) && mmget_not_zero(sched->mm))
		mm = sched->mm;
	err = kgo_stats_scan_g_table(sched, mm, report);
	if (mm)
		mmput(mm);
	return err;
}
