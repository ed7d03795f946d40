// SPDX-License-Identifier: GPL-2.0
/*
 * Reschedule IPIs, which make the tick of a running M expire earlier. tick.c has the IPI handler,
 * which rearms the timer on the M's own CPU.
 */

#include <linux/nospec.h>

#include "kmod/core/g_table.h"
#include "kmod/sched/policy.h"
#include "kmod/sched/preempt.h"
#include "kmod/sched/resched.h"

/* The maximum number of Ps with an owner that kgo_resched_from() examines. */
#define KGO_RESCHED_SCAN_LIMIT 8

/*
 * Advances the next tick of the owner of @p, because a wakeup is pending or @p is retiring. If the
 * owner is migrating and misses the IPI, kgo_tick_resume() reads the new expiry under sched->lock.
 */
void kgo_resched_p(struct kgo_p *p)
{
	struct kgo_m *m = p->m;
	ktime_t now, next;

	lockdep_assert_held(&p->sched->lock);
	/* If the tick is not enabled yet, kgo_tick_start() computes the expiry under this lock. */
	if (!m || !READ_ONCE(m->tick_enabled))
		return;
	now = ktime_get();
	kgo_preempt_sample_switches(m, now);
	kgo_policy_update(m, true);
	next = max(kgo_preempt_get_next_tick(m, now), now);
	if (next >= READ_ONCE(m->tick_expires))
		return;
	WRITE_ONCE(m->tick_expires, next);
	smp_call_function_single_async(task_cpu(m->task), &m->resched_csd);
}

/*
 * For work that any P can run: reschedules a P that runs the lowest class, the first such P at or
 * after the untrusted index @id. Without priorities, the scan ends at the first P with an owner.
 */
void kgo_resched_from(struct kgo_sched *sched, u32 id)
{
	int lowest = READ_ONCE(sched->shared->uses_low_class) ? KGO_CLASS_LOW : KGO_CLASS_NORMAL;
	u32 remaining = min_t(u32, sched->nr_held, KGO_RESCHED_SCAN_LIMIT);
	struct kgo_p *target = NULL;
	int target_class = -1;

	id %= sched->procs;
	for (u32 i = 0; i < sched->procs && remaining && target_class < lowest; i++) {
		struct kgo_p *p =
			sched->ps[array_index_nospec((id + i) % sched->procs, KGO_MAX_PROCS)];
		int class = p->m ? (int)kgo_queue_get_class(kgo_m_get_queue(p->m)) : -1;

		remaining -= class >= 0;
		if (class > target_class) {
			target = p;
			target_class = class;
		}
	}
	if (target)
		kgo_resched_p(target);
}
