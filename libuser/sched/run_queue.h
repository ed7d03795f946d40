/* SPDX-License-Identifier: MIT */
/* Enqueueing of runnable Gs on the caller's P. uapi/run_queue.h implements the queues. */
#ifndef KGO_SCHED_RUN_QUEUE_H
#define KGO_SCHED_RUN_QUEUE_H

#include "base/compiler.h"
#include "core/device.h"
#include "core/external_thread.h"
#include "core/g_table.h"
#include "core/latency.h"
#include "core/runtime_state.h"
#include "uapi/policy.h"

void global_queue_push(struct machine *m, enum kgo_queue_kind kind, uint32_t index);
void run_queue_overflow(struct machine *m, enum kgo_queue_kind kind, uint32_t index);

/*
 * Appends G @index, of the normal class, to the local queue of @kind, or to the global queue if
 * that is full. The fence orders the push before the load of the hints in wake_idle_p().
 */
static __always_inline void run_queue_push_tail(struct machine *m, enum kgo_queue_kind kind,
						uint32_t index)
{
	if (likely(kgo_run_queue_push(kgo_p_get_local_queue(m->p_shared, kind), index)))
		arch_fence();
	else
		run_queue_overflow(m, kind, index);
}

static __always_inline void g_mark_runnable(struct proc *p, struct g *g, uint32_t index)
{
	kgo_store(g->shared.state, KGO_G_RUNNABLE);
	if (unlikely(--p->sampler.countdown < 0))
		latency_begin_sample(p, index);
}

/*
 * Marks @g, which is G @index, runnable and puts it in the run-next slot if that is empty, or else
 * in a queue of @kind. The caller must then call wake_idle_p().
 */
static __always_inline void g_enqueue(struct machine *m, struct g *g, uint32_t index,
				      enum kgo_queue_kind kind)
{
	g_mark_runnable(m->p, g, index);
	if (unlikely(m == &external_m || (g->shared.flags & G_PRIORITY_FLAGS)))
		global_queue_push(m, kind, index);
	else if (!kgo_load(m->p_shared->run_next))
		kgo_xchg(m->p_shared->run_next, index);
	else
		run_queue_push_tail(m, kind, index);
}

/* g_enqueue() for a G whose wait has ended. */
static __always_inline void g_make_runnable(struct machine *m, struct g *g, uint32_t index)
{
	g_enqueue(m, g, index, KGO_KIND_WOKEN);
}

/*
 * Asks the module to wake an idle P to steal the Gs that @m has queued, if the hints request it;
 * Go's wakep. A full fence must separate it from the push. kmod/sched/wakeup.c draws the race.
 */
static __always_inline void wake_idle_p(struct machine *m)
{
	uint32_t hints = __atomic_load_n(&runtime.shared->hints, __ATOMIC_SEQ_CST);
	struct kgo_p_shared *shared = m->p_shared;

	if (!(hints & KGO_HINT_WAKE))
		return;
	if (unlikely(kgo_run_queue_is_stealable(shared) ||
		     !kgo_global_queue_is_empty(&runtime.shared->global[KGO_QUEUE_BACKLOG]) ||
		     ((hints & KGO_HINT_STEAL_TIMER) && kgo_p_has_runnable(shared))))
		device_command(KGO_IOC_WAKE, 0);
}

/* Takes the G in the run-next slot of @shared. Returns 0 if the slot is empty. */
static inline uint32_t run_queue_pop_next(struct kgo_p_shared *shared)
{
	return kgo_load(shared->run_next) ? kgo_xchg(shared->run_next, 0) : 0;
}

static inline uint32_t run_queue_pop_woken(struct kgo_p_shared *shared)
{
	return run_queue_pop_next(shared) ?: kgo_run_queue_pop(&shared->woken_queue);
}

#endif
