/* SPDX-License-Identifier: MIT */
/* The library's part of a P: the right to run Gs, with its caches and timers. */
#ifndef KGO_CORE_P_H
#define KGO_CORE_P_H

#include "base/backoff.h"
#include "base/treap.h"
#include "core/g.h"

/* A list of free Gs, linked by @shared.next, that moves between a P and the depot as a unit. */
struct magazine {
	uint32_t first, count;
};

/* A P's free Gs of one size class and residency. @loaded is in use; @full is full or empty. */
struct g_cache {
	struct magazine loaded, full;
};

/* Selects the Gs whose scheduling latency is measured; see core/latency.c. */
struct sampler {
	int32_t countdown; /* Gs to make runnable before the next sample */
	uint32_t weight; /* the unsampled Gs that the next sample represents */
	uint32_t gap_shift; /* log2 of the mean interval between samples, in Gs */
	uint32_t window_sample_count;
	kgo_time window_start;
};

/* The pending timers of a P, ordered by expiry time. */
struct timer_heap {
	alignas(64) struct kgo__lock lock;
	/* Set in a forked child: the timers never fire, and @treap may be inconsistent. */
	bool orphaned;
	uint64_t fired_count; /* for deadlock detection */
	struct treap treap;
};

/* Only the M that owns the P modifies this, except for @timers, which has its own lock. */
struct proc {
	struct kgo_p_shared *shared; /* the part that the module accesses too */
	uint32_t id;
	uint32_t picks_until_fairness_check;
	union {
		struct {
			/* Gs that the running task has spawned into the local backlog. */
			uint32_t queued_child_count;
			bool global_queue_is_next; /* it may precede the local queues */
		};
		uint64_t needs_slow_pick;
	};
	uint32_t promoted_g; /* see sched/depth_first.c */
	bool promotion_due; /* see sched/depth_first.c */
	kgo_time promoted_at;
	uint32_t random;
	struct sampler sampler;
	struct contention_backoff backoff;
	uint64_t next_id, end_id; /* the range of task ids reserved for this P */
	uint64_t ended_at_last_idle; /* @shared->ended when the P last ran out of work */
	uint32_t unbatched_start_count; /* see core/g_pool.c */
	struct g_cache caches[STACK_CLASSES][2]; /* the second index is STACK_COLD or STACK_WARM */
	struct timer_heap timers;
};

#endif
