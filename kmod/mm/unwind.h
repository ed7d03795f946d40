/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the bytes of a captured stack that its task no longer needs. */
#ifndef _KGO_MM_UNWIND_H
#define _KGO_MM_UNWIND_H

#include <linux/rbtree.h>

#include "kmod/mm/arena.h"
#include "kmod/mm/record.h"

/* It starts as zeros. The owner serializes all calls. */
struct kgo_unwinder {
	struct rb_root rules; /* by return address */
	u32 rule_count;
};

void kgo_unwinder_clear(struct kgo_unwinder *unwinder);
int kgo_unwinder_add_rule(struct kgo_unwinder *unwinder, const struct kgo_unwind_rule *rule);
unsigned long kgo_unwinder_find_live_offset(struct kgo_unwinder *unwinder,
					    const struct kgo_record *raw, struct kgo_slot slot,
					    unsigned long top, u64 *unknown_pc);

#endif
