/* SPDX-License-Identifier: GPL-2.0 */
/* Time slice accounting and preemption. */
#ifndef _KGO_SCHED_PREEMPT_H
#define _KGO_SCHED_PREEMPT_H

#include "kmod/core/types.h"

void kgo_preempt_sample_switches(struct kgo_m *m, ktime_t now);
void kgo_preempt_start_slice(struct kgo_m *m, ktime_t now, bool new_g);
ktime_t kgo_preempt_get_next_tick(struct kgo_m *m, ktime_t now);
void kgo_preempt_check_m(struct kgo_m *m, ktime_t now, bool preempt_disabled);

#endif
