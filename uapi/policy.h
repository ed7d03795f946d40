/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The queues among which the scheduling policy divides a P's time; see kmod/sched/policy.c. A set
 * of queues is a bit mask, and a lower index runs first.
 */
#ifndef _UAPI_KGO_POLICY_H
#define _UAPI_KGO_POLICY_H

#include "run_queue.h"

#define KGO_WOKEN_QUEUES \
	(1U << KGO_QUEUE(KGO_CLASS_HIGH, KGO_KIND_WOKEN) | 1U << KGO_QUEUE_WOKEN | \
	 1U << KGO_QUEUE(KGO_CLASS_LOW, KGO_KIND_WOKEN))

static inline enum kgo_class kgo_g_get_class(const struct kgo_g *g)
{
	__u8 flags = kgo_load(g->flags);

	if (flags & KGO_G_HIGH)
		return KGO_CLASS_HIGH;
	return flags & KGO_G_LOW ? KGO_CLASS_LOW : KGO_CLASS_NORMAL;
}

static inline enum kgo_class kgo_queue_get_class(unsigned int queue)
{
	return queue < KGO_NR_RUN_QUEUES ? queue / KGO_NR_KINDS : queue - KGO_NR_RUN_QUEUES;
}

/*
 * Returns the queue to which expired timers and ready files count. The class of their Gs is not
 * known yet, so it is the highest that the process has used.
 */
static inline unsigned int kgo_get_event_queue(struct kgo_shared *shared)
{
	return kgo_load(shared->uses_high_class) ? KGO_QUEUE(KGO_CLASS_HIGH, KGO_KIND_WOKEN) :
						   KGO_QUEUE_WOKEN;
}

/* Returns the set of queues that have a G in @shared->global. */
static inline __u32 kgo_get_global_queues(struct kgo_shared *shared)
{
	__u32 queues = 0;

#pragma GCC unroll 8
	for (unsigned int queue = 0; queue < KGO_NR_RUN_QUEUES; queue++)
		queues |= !kgo_global_queue_is_empty(&shared->global[queue]) << queue;
	return queues;
}

/* Returns true if a G is queued that belongs to no P. */
static inline bool kgo_has_global_work(struct kgo_shared *shared)
{
	return kgo_get_global_queues(shared) || !kgo_global_queue_is_empty(&shared->demoted);
}

#endif
