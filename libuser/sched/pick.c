// SPDX-License-Identifier: MIT
/*
 * The slow paths of pick_next_g(). kmod/sched/policy.c divides a P's time among the queues. This
 * serves the first queue that it has not throttled, and keeps the parts of each queue moving.
 * Each exported function ends with wake_idle_p(), for the Gs that it has queued but not picked.
 */

#include "sched/pick.h"
#include "base/clock.h"
#include "base/random.h"
#include "sched/depth_first.h"
#include "sched/timer.h"

/* The number of picks between fairness checks, unless a tick requests one. */
constexpr int FAIRNESS_CHECK_INTERVAL = 31;
/* The set of queues that have a local part. */
constexpr uint32_t LOCAL_QUEUES = 1U << KGO_QUEUE_WOKEN | 1U << KGO_QUEUE_BACKLOG;

/* Appends G @index, unless it is 0, to the local queue of @kind. */
static void requeue_g(struct machine *m, enum kgo_queue_kind kind, uint32_t index)
{
	if (index)
		run_queue_push_tail(m, kind, index);
}

/* Returns the first G of @global, or 0. A batch of further Gs goes to the empty @local, if any. */
static uint32_t pick_from_global_queue(struct kgo_global_queue *global, struct kgo_run_queue *local)
{
	uint32_t batch[KGO_RUN_QUEUE_HALF], count = 0;
	unsigned int attempts = 0;

	/*
	 * The pop fails during a concurrent push or pop, whose thread may need this CPU to finish.
	 */
	while (!kgo_global_queue_is_empty(global) &&
	       !(count = kgo_global_queue_pop(global, &g_table, batch,
					      local ? KGO_RUN_QUEUE_HALF : 1)))
		backoff_wait(&attempts);
	if (count > 1) {
		kgo_run_queue_push_batch(local, batch + 1, count - 1);
		arch_fence();
	}
	return count ? batch[0] : 0;
}

static uint32_t pick_from_queue(struct machine *m, unsigned int queue)
{
	struct kgo_global_queue *global = &runtime.shared->global[queue];
	struct kgo_p_shared *shared = m->p_shared;

	switch (queue) {
	case KGO_QUEUE_WOKEN:
		return run_queue_pop_woken(shared)				    ?:
			       pick_from_global_queue(global, &shared->woken_queue) ?:
			       pick_from_global_queue(&runtime.shared->demoted, nullptr);
	case KGO_QUEUE_BACKLOG:
		return kgo_run_queue_pop(&shared->run_queue) ?:
			       pick_from_global_queue(global, &shared->run_queue);
	default:
		return pick_from_global_queue(global, nullptr);
	}
}

/* Returns a G from the first run queue that is not in the set @throttled, or 0. */
static uint32_t pick_unthrottled(struct machine *m, uint32_t throttled)
{
	uint32_t global = kgo_get_global_queues(runtime.shared);

	for (uint32_t queues = (global | LOCAL_QUEUES) & ~throttled; queues; queues &= queues - 1) {
		unsigned int queue = __builtin_ctz(queues);
		uint32_t index = pick_from_queue(m, queue);

		if (index) {
			kgo_store(m->shared->queue, queue);
			/* A run-next G must not inherit the queue of another class. */
			m->p->global_queue_is_next =
				kgo_queue_get_class(queue) != KGO_CLASS_NORMAL ||
				(global & ((1U << KGO_QUEUE_BACKLOG) - 1));
			return index;
		}
	}
	return 0;
}

/* Fires the expired timers of @from. The first G that they wake replaces the run-next G of @m. */
static void fire_timers(struct machine *m, struct proc *from)
{
	requeue_g(m, KGO_KIND_WOKEN, run_queue_pop_next(m->p_shared));
	timers_fire_expired(m, from);
	timers_publish(from);
}

/* Whether the P of @m has work that is in no run queue. */
static bool module_has_work(struct machine *m)
{
	return kgo_load(m->p_shared->pending.timers_due) ||
	       (kgo_load(runtime.shared->hints) &
		(KGO_HINT_WAKEUPS_PENDING | KGO_HINT_PREEMPTED_MS));
}

/* Like pick_unthrottled(), but if every queue is empty, spins for a timer that is about to expire. */
uint32_t pick_or_spin_for_timer(struct machine *m, uint32_t throttled)
{
	uint32_t index = pick_unthrottled(m, throttled);

	/* The queue that the module preferred has emptied since its tick. */
	if (!index && (throttled & LOCAL_QUEUES) && !module_has_work(m))
		index = pick_unthrottled(m, throttled & ~LOCAL_QUEUES);
	/*
	 * Do not spin directly after a fairness check, or a task that loops on short sleeps would
	 * never let the M call the module.
	 */
	if (!index && !throttled && m->p->picks_until_fairness_check != FAIRNESS_CHECK_INTERVAL &&
	    spin_until_near_deadline(kgo_load(m->p_shared->deadline))) {
		fire_timers(m, m->p);
		index = pick_unthrottled(m, 0);
	}
	wake_idle_p(m);
	return index;
}

/*
 * Moves one G from each source that a busy P would not reach to the tail of a local queue. Returns
 * false if the module has wakeups for which the caller must call KGO_IOC_FIND_WORK.
 */
static bool run_fairness_check(struct machine *m)
{
	struct proc *other =
		runtime.procs[random_next(&m->p->random) % kgo_load_acquire(runtime.nr_procs)];
	uint32_t hints = kgo_load(runtime.shared->hints);

	m->p->picks_until_fairness_check = FAIRNESS_CHECK_INTERVAL;
	for (enum kgo_queue_kind kind = 0; kind < KGO_NR_KINDS; kind++) {
		uint32_t index = 0;

		kgo_global_queue_pop(&runtime.shared->global[KGO_QUEUE(KGO_CLASS_NORMAL, kind)],
				     &g_table, &index, 1);
		requeue_g(m, kind, index);
	}
	/* While there is no idle M, another P may have no thread, so this M has to run its work. */
	if ((hints & KGO_HINT_NO_IDLE_M) && other != m->p) {
		if (kgo_load(other->shared->pending.timers_due))
			fire_timers(m, other);
		requeue_g(m, KGO_KIND_WOKEN,
			  run_queue_pop_woken(other->shared) ?:
				  kgo_run_queue_pop(&other->shared->run_queue));
	}
	return !(hints & KGO_HINT_WAKEUPS_PENDING);
}

/*
 * Called after a tick. Gs that wake each other share the run-next slot until then, however often
 * they switch. If another woken G waits, the slot is now emptied, and its G goes behind all others
 * that were demoted, unless it had been waiting since before the coarse clock last advanced.
 */
static void demote_run_next(struct machine *m)
{
	struct kgo_global_queue *demoted = &runtime.shared->demoted;
	uint32_t index;

	requeue_g(m, KGO_KIND_WOKEN, pick_from_global_queue(demoted, nullptr));
	if (m->shared->queue != KGO_QUEUE_WOKEN ||
	    kgo_run_queue_is_empty(&m->p_shared->woken_queue))
		return;
	index = run_queue_pop_next(m->p_shared);
	if (!index)
		return;
	if ((g_lookup(index)->shared.flags & KGO_G_STARTED) &&
	    g_lookup(index)->shared.since != kgo_load(m->p_shared->clock)) {
		run_queue_push_tail(m, KGO_KIND_WOKEN, index);
		return;
	}
	kgo_global_queue_push(demoted, &g_table, &index, 1);
	if (__atomic_load_n(&runtime.shared->hints, __ATOMIC_SEQ_CST) & KGO_HINT_WAKE)
		device_command(KGO_IOC_WAKE, 0);
}

uint32_t pick_next_g_slow(struct machine *m)
{
	union kgo_pending_flags flags = { .any = kgo_load(m->p_shared->pending.any) };
	struct proc *p = m->p;
	bool checks_fairness = !p->picks_until_fairness_check || flags.fairness_check_due;
	uint32_t index = 0;

	if (p->queued_child_count)
		depth_first_reorder(m, p->queued_child_count);
	p->queued_child_count = 0;
	if (flags.fairness_check_due) {
		kgo_store(p->shared->pending.fairness_check_due, 0);
		depth_first_check_promotion(p);
		demote_run_next(m);
	}
	if (flags.timers_due && !(flags.throttled & 1U << kgo_get_event_queue(runtime.shared))) {
		fire_timers(m, p);
		/* A continuous series of expired timers would starve the other woken Gs. */
		if (checks_fairness)
			requeue_g(m, KGO_KIND_WOKEN, run_queue_pop_next(p->shared));
	}
	if (!checks_fairness || run_fairness_check(m))
		index = flags.any || p->global_queue_is_next ?
				pick_or_spin_for_timer(m, flags.throttled) :
				pick_in_default_order(m, p->shared);
	wake_idle_p(m);
	if (unlikely(flags.traced))
		device_command(KGO_IOC_SWITCH, index);
	return index;
}
