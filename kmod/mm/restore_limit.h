/* SPDX-License-Identifier: GPL-2.0 */
/* Limits the stacks that something other than their own tasks has restored. */
#ifndef _KGO_MM_RESTORE_LIMIT_H
#define _KGO_MM_RESTORE_LIMIT_H

#include "kmod/core/types.h"

bool kgo_restore_limit_is_reached(struct kgo_sched *sched);
void kgo_restore_limit_report_page(struct kgo_sched *sched);
void kgo_restore_limit_report_excess(struct kgo_sched *sched);

#endif
