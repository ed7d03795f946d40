// SPDX-License-Identifier: GPL-2.0
/*
 * Evaluates the KGO_EVENT_* conditions for which the library's manager thread waits: too few idle
 * Ms, an explicit kick, activity, or quiescence, which may be a deadlock.
 */

#include "kmod/core/state.h"
#include "kmod/core/wake_queue.h"
#include "kmod/core/work.h"
#include "kmod/sched/manager_events.h"

/* Returns true if every M is idle, or is blocked because the G that is locked to it is waiting. */
static bool kgo_all_ms_are_parked(struct kgo_sched *sched)
{
	u32 active = kgo_sched_count_ms(sched) - sched->nr_ms[KGO_M_IDLE];

	return active == sched->nr_ms[KGO_M_DETACHED] &&
	       active == READ_ONCE(sched->shared->parked_threads);
}

/* Returns true if no P has work, and no timer or event outside the process can wake a G. */
static bool kgo_all_ps_are_quiescent(struct kgo_sched *sched)
{
	u32 timed_waits = READ_ONCE(sched->shared->deferred_spawns), event_waits = 0;
	bool has_timers = false;

	for (u32 id = 0; id < kgo_sched_get_nr_allocated(sched); id++) {
		struct kgo_p *p = sched->ps[id];

		if (kgo_p_get_work(p).queued)
			return false;
		has_timers |= READ_ONCE(p->shared->deadline) != KGO_NO_DEADLINE;
		timed_waits += READ_ONCE(p->shared->timed_waits);
		event_waits += READ_ONCE(p->shared->event_waits);
	}
	return !event_waits && !(timed_waits && has_timers);
}

/*
 * Returns the subset of @request->events that is pending, in constant time. The Ps are not scanned,
 * so KGO_EVENT_QUIESCENT may be a false positive.
 */
static u32 kgo_manager_check_events_fast(struct kgo_sched *sched, const struct kgo_manage *request)
{
	u32 starting_workers = request->started - sched->nr_started_workers;
	u32 events = 0;

	if (sched->kicked)
		events |= KGO_EVENT_KICKED;
	if ((u64)sched->nr_ms[KGO_M_IDLE] + starting_workers < KGO_MIN_IDLE_MS)
		events |= KGO_EVENT_NEED_M;
	if (!sched->nr_ms[KGO_M_IDLE])
		events |= KGO_EVENT_NO_M;
	if (sched->nr_held)
		events |= KGO_EVENT_ACTIVE;
	if ((request->events & KGO_EVENT_QUIESCENT) && kgo_all_ms_are_parked(sched))
		events |= KGO_EVENT_QUIESCENT;
	return events & request->events;
}

/* Returns the subset of @request->events that is pending. */
u32 kgo_manager_check_events(struct kgo_sched *sched, const struct kgo_manage *request)
{
	u32 events = kgo_manager_check_events_fast(sched, request);

	if ((events & KGO_EVENT_QUIESCENT) && !kgo_all_ps_are_quiescent(sched))
		events &= ~KGO_EVENT_QUIESCENT;
	return events;
}

/*
 * Scans the Ps at most once for each change of an M's state. After that, a possible
 * KGO_EVENT_QUIESCENT wakes the manager, which scans in process context. Otherwise one timer
 * interrupt could scan all Ps once for each P's timer.
 */
static bool kgo_manager_should_wake(struct kgo_sched *sched)
{
	u32 events = kgo_manager_check_events_fast(sched, &sched->manager_request);

	if (events != KGO_EVENT_QUIESCENT || sched->quiescence_scanned)
		return events;
	sched->quiescence_scanned = true;
	return kgo_all_ps_are_quiescent(sched);
}

/* Queues a wakeup of the manager if its wait is over. Called at each release of @sched->lock. */
void kgo_manager_notify(struct kgo_sched *sched)
{
	lockdep_assert_held(&sched->lock);
	if (sched->manager && (sched->stopped || kgo_manager_should_wake(sched))) {
		struct kgo_m *manager = sched->manager;

		WRITE_ONCE(sched->manager, NULL);
		kgo_wake_queue_add(manager);
	}
}
