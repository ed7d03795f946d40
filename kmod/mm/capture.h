/* SPDX-License-Identifier: GPL-2.0 */
/* Takes references to the mapped pages of a slot, which is about to be unmapped. */
#ifndef _KGO_MM_CAPTURE_H
#define _KGO_MM_CAPTURE_H

#include "kmod/mm/arena.h"
#include "kmod/mm/record.h"

bool kgo_range_is_unmapped(struct mm_struct *mm, unsigned long start, unsigned long end);
struct kgo_record *kgo_capture_slot(struct mm_struct *mm, struct kgo_slot slot,
				    const struct kgo_record *old);
int kgo_seal_slot(struct mm_struct *mm, struct kgo_slot slot, struct kgo_record *raw);
void kgo_unseal_slot(struct mm_struct *mm, struct kgo_slot slot, struct kgo_record *raw);

#endif
