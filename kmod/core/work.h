/* SPDX-License-Identifier: GPL-2.0 */
/* Lock-free tests for work that a P could run. A result may be stale as soon as it is returned. */
#ifndef _KGO_CORE_WORK_H
#define _KGO_CORE_WORK_H

#include "kmod/core/g_table.h"
#include "kmod/core/types.h"

static inline bool kgo_p_has_expired_timers(struct kgo_p *p)
{
	return READ_ONCE(p->shared->pending.timers_due);
}

static inline bool kgo_sched_has_ready_polls(struct kgo_sched *sched)
{
	return !list_empty(&sched->ready_polls);
}

/*
 * Returns true if the library would find a G for @p without a system call: in the run-next slot, in
 * a local or global run queue, or by running an expired timer.
 */
static inline bool kgo_p_has_library_work(struct kgo_p *p)
{
	return kgo_p_has_runnable(p->shared) || kgo_p_has_expired_timers(p) ||
	       kgo_has_global_work(p->sched->shared);
}

/* The work that a P could run without stealing. Each member is a set of queues. */
struct kgo_work {
	u32 waiting; /* have a parked M */
	u32 queued; /* have a G, an expired timer or a ready file, which needs an M without a G */
	u32 wakeups; /* are woken queues, with work that has not come from a G on the P */
};

static inline struct kgo_work kgo_p_get_work(struct kgo_p *p)
{
	struct kgo_sched *sched = p->sched;
	struct kgo_work work = { .queued = kgo_get_global_queues(sched->shared) };

	if (kgo_sched_count_waiting_ms(sched)) {
		for (unsigned int queue = 0; queue < KGO_NR_QUEUES; queue++)
			work.waiting |= !list_empty(&sched->waiting_ms[queue]) << queue;
	}
	if (kgo_p_has_expired_timers(p) || kgo_sched_has_ready_polls(sched))
		work.queued |= BIT(kgo_get_event_queue(sched->shared));
	work.wakeups = (work.waiting | work.queued) & KGO_WOKEN_QUEUES;
	if (kgo_p_has_woken(p->shared) || !kgo_global_queue_is_empty(&sched->shared->demoted))
		work.queued |= BIT(KGO_QUEUE_WOKEN);
	if (!kgo_run_queue_is_empty(&p->shared->run_queue))
		work.queued |= BIT(KGO_QUEUE_BACKLOG);
	return work;
}

#endif
