/* SPDX-License-Identifier: GPL-2.0 */
/* Creating and stopping the scheduler of a process. */
#ifndef _KGO_REGISTRY_H
#define _KGO_REGISTRY_H

#include "kmod/core/types.h"
#include "kmod/debugfs_show.h"

struct kgo_sched *kgo_sched_create(const struct kgo_create *args);
void kgo_sched_stop(struct kgo_sched *sched);
void kgo_report_process_change(enum kgo_thread_change change);
void kgo_registry_get_totals(struct kgo_totals *totals);

#endif
