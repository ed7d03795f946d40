/* SPDX-License-Identifier: GPL-2.0 */
/* Compacts and discards stacks. */
#ifndef _KGO_MM_COMPACT_H
#define _KGO_MM_COMPACT_H

#include "kmod/core/types.h"

int kgo_compactor_create(struct kgo_sched *sched);
void kgo_compactor_destroy(struct kgo_sched *sched);
int kgo_compact_stacks(struct kgo_sched *sched, struct file *file, struct kgo_compact *request);
int kgo_compactor_change_rules(struct kgo_sched *sched, const struct kgo_unwind_rule *rule);
void kgo_compactor_flush(struct kgo_sched *sched, struct file *file, bool has_exited);
int kgo_recompact_stacks(struct kgo_sched *sched, struct file *file);
int kgo_compact_may_split(struct vm_area_struct *vma, unsigned long address);
unsigned long kgo_compact_get_unmapped_area(struct file *file, unsigned long address,
					    unsigned long size, unsigned long pgoff,
					    unsigned long flags);

#endif
