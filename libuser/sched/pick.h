/* SPDX-License-Identifier: MIT */
#ifndef KGO_SCHED_PICK_H
#define KGO_SCHED_PICK_H

#include "core/g_table.h"
#include "sched/run_queue.h"

uint32_t pick_or_spin_for_timer(struct machine *m, uint32_t throttled);
uint32_t pick_next_g_slow(struct machine *m);

/*
 * The policy's order while no queue is throttled, and no global queue precedes the local ones. A
 * run-next G is charged to the same queue as its predecessor.
 */
static __always_inline uint32_t pick_in_default_order(struct machine *m,
						      struct kgo_p_shared *shared)
{
	uint32_t index = run_queue_pop_next(shared);

	if (index)
		return index;
	index = kgo_run_queue_pop(&shared->woken_queue);
	if (index) {
		kgo_store(m->shared->queue, KGO_QUEUE_WOKEN);
		return index;
	}
	index = kgo_run_queue_pop(&shared->run_queue);
	if (!index)
		return pick_or_spin_for_timer(m, 0);
	kgo_store(m->shared->queue, KGO_QUEUE_BACKLOG);
	return index;
}

/*
 * Dequeues the next G for @m to run, and returns its index. Returns 0 if @m must call
 * KGO_IOC_FIND_WORK instead, because there is no work or because another M needs the P.
 */
static __always_inline uint32_t pick_next_g(struct machine *m)
{
	struct kgo_p_shared *shared = m->p_shared;
	struct proc *p = m->p;

	kgo_store(shared->switches, shared->switches + 1);
	if (unlikely(!--p->picks_until_fairness_check ||
		     (kgo_load(shared->pending.any) | p->needs_slow_pick)))
		return pick_next_g_slow(m);
	return pick_in_default_order(m, shared);
}

#endif
