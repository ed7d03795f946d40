// SPDX-License-Identifier: MIT
/* Enqueueing on the global queues. */

#include "sched/run_queue.h"

/*
 * Appends G @index to the global queue of its class and of @kind. wake_idle_p() checks only the
 * normal backlog, so for any other queue this asks the module to wake an idle P, or else to preempt
 * a G if the caller's next pick may come too late.
 */
void global_queue_push(struct machine *m, enum kgo_queue_kind kind, uint32_t index)
{
	unsigned int queue = KGO_QUEUE(kgo_g_get_class(&g_lookup(index)->shared), kind);
	bool was_empty = kgo_global_queue_is_empty(&runtime.shared->global[queue]);
	uint32_t hints;

	kgo_global_queue_push(&runtime.shared->global[queue], &g_table, &index, 1);
	if (queue == KGO_QUEUE_BACKLOG)
		return;
	m->p->global_queue_is_next = true;
	hints = __atomic_load_n(&runtime.shared->hints, __ATOMIC_SEQ_CST);
	if ((hints & KGO_HINT_WAKE) ||
	    (was_empty && !(hints & KGO_HINT_IDLE_P) &&
	     (m == &external_m ||
	      kgo_queue_get_class(queue) < kgo_queue_get_class(m->shared->queue))))
		device_command(KGO_IOC_WAKE, 0);
}

/* Moves the older half of the full local queue of @kind, and then G @index, to the global queue. */
void run_queue_overflow(struct machine *m, enum kgo_queue_kind kind, uint32_t index)
{
	uint32_t batch[KGO_RUN_QUEUE_HALF];
	uint32_t count = kgo_run_queue_pop_half(kgo_p_get_local_queue(m->p_shared, kind), batch);

	if (count)
		kgo_global_queue_push(&runtime.shared->global[KGO_QUEUE(KGO_CLASS_NORMAL, kind)],
				      &g_table, batch, count);
	global_queue_push(m, kind, index);
}
