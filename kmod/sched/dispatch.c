// SPDX-License-Identifier: GPL-2.0
/*
 * Assigns a P to an M for the queue that policy.c picks. The M's wakeup is only queued here, and
 * takes effect at the next kgo_wake_queue_flush().
 */

#include "kmod/core/state.h"
#include "kmod/core/wake_queue.h"
#include "kmod/core/work.h"
#include "kmod/sched/dispatch.h"
#include "kmod/sched/policy.h"

/* The maximum number of Ms to examine for one that last ran on a given CPU. */
#define KGO_AFFINITY_SCAN_LIMIT 8
/* A preempted M is skipped in favour of one with CPU affinity for at most this many slices. */
#define KGO_AFFINITY_MAX_SLICES 4

/*
 * Returns an M near the head of the non-empty list @ms that last ran on @cpu, or else the first M.
 * On a busy machine, Linux wakes a thread on its previous CPU even if it must wait there while @cpu
 * goes idle.
 */
static struct kgo_m *kgo_dispatch_pick_m_on_cpu(struct list_head *ms, int cpu)
{
	unsigned int scanned = 0;
	struct kgo_m *m;

	list_for_each_entry(m, ms, node) {
		if (task_cpu(m->task) == cpu)
			return m;
		if (++scanned == KGO_AFFINITY_SCAN_LIMIT)
			break;
	}
	return list_first_entry(ms, struct kgo_m, node);
}

/* Assigns @p to an M of the non-empty list @ms of waiting Ms. */
static void kgo_dispatch_to_waiting_m(struct kgo_p *p, struct list_head *ms, int cpu)
{
	struct kgo_m *m = list_first_entry(ms, struct kgo_m, node);

	if (m->state == KGO_M_PREEMPTED && !m->preempted_early &&
	    ktime_get() - m->enqueued_at < KGO_AFFINITY_MAX_SLICES * p->sched->slice)
		m = kgo_dispatch_pick_m_on_cpu(ms, cpu);
	kgo_p_assign(p, m, KGO_M_RUNNING);
	kgo_wake_queue_add(m);
}

/* Assigns @p to an idle M, preferably one that last ran on @cpu. An idle M must exist. */
void kgo_dispatch_to_idle_m(struct kgo_p *p, int cpu)
{
	struct kgo_m *m = kgo_dispatch_pick_m_on_cpu(&p->sched->idle_ms, cpu);

	kgo_p_assign(p, m, KGO_M_SEARCHING);
	kgo_wake_queue_add(m);
}

/*
 * Assigns @p, which has no owner, to the next M, or else marks it retired, starved or idle. An M
 * that last ran on @cpu is preferred.
 */
void kgo_dispatch_p(struct kgo_p *p, int cpu)
{
	struct kgo_sched *sched = p->sched;
	struct kgo_work work = kgo_p_get_work(p);
	u32 queued = sched->nr_ms[KGO_M_IDLE] ? work.queued : 0, busy = work.waiting | queued;
	unsigned int next = work.waiting ? __ffs(busy & ~kgo_policy_get_throttled(p, busy)) : 0;

	lockdep_assert_held(&sched->lock);
	if (!kgo_p_is_enabled(p)) {
		if (p->state != KGO_P_RETIRED)
			kgo_p_set_state(p, KGO_P_RETIRED);
		return;
	}
	/* Within a woken queue, returning Ms alternate with the other work. */
	p->resumed_m_last =
		(work.waiting & BIT(next)) && !(p->resumed_m_last && (queued & BIT(next)));
	if (p->resumed_m_last)
		kgo_dispatch_to_waiting_m(p, &sched->waiting_ms[next], cpu);
	else if (queued)
		kgo_dispatch_to_idle_m(p, cpu);
	else
		kgo_p_set_state(p, work.queued ? KGO_P_STARVED : KGO_P_IDLE);
}

/*
 * Returns true if the searching M @m keeps its P. Otherwise the P was disabled or has been assigned
 * to a waiting M, and @m is now idle.
 */
bool kgo_dispatch_try_keep_p(struct kgo_m *m)
{
	/* As the first idle M, and one on this CPU, @m is the choice for any queued work. */
	if (!kgo_p_is_enabled(m->p) || kgo_sched_count_waiting_ms(m->sched))
		kgo_dispatch_p(kgo_p_release(m, KGO_M_IDLE), smp_processor_id());
	return m->p;
}
