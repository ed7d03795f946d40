/* SPDX-License-Identifier: GPL-2.0 */
/* The scheduling policy: which queue a P serves next, and when that preempts a G. */
#ifndef _KGO_SCHED_POLICY_H
#define _KGO_SCHED_POLICY_H

#include "kmod/core/types.h"

/* The minimum time that a G runs before a wakeup or a higher class may preempt it. */
#define KGO_MIN_GRANULARITY_NS (250 * NSEC_PER_USEC)
#define KGO_MAX_GRANULARITY_SHIFT 4

u32 kgo_policy_get_throttled(struct kgo_p *p, u32 busy);
void kgo_policy_charge_runtime(struct kgo_m *m, ktime_t now);
void kgo_policy_charge_thread(struct kgo_m *m);
void kgo_policy_update(struct kgo_m *m, bool has_g);

#endif
