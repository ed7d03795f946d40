/* SPDX-License-Identifier: GPL-2.0 */
/* The geometry of a stack arena, which the mmap offset encodes; see KGO_OFF_STACKS(). */
#ifndef _KGO_MM_ARENA_H
#define _KGO_MM_ARENA_H

#include <linux/pagemap.h>

#include "uapi/abi.h"

#define KGO_ARENA_MAX_SIZE BIT_ULL(KGO_STACK_ARENA_BITS)

/* A guard region with a stack above it, by user address. */
struct kgo_slot {
	unsigned long start;
	unsigned long size;
};

/* Returns 0 if the page @pgoff is not in an arena. */
static inline u64 kgo_arena_get_slot_size(pgoff_t pgoff)
{
	return (pgoff >> (KGO_STACK_ARENA_BITS - PAGE_SHIFT)) * KGO_STACK_SLOT_UNIT;
}

/* Returns the byte offset of the page @pgoff from the start of its arena. */
static inline u64 kgo_arena_get_offset(pgoff_t pgoff)
{
	return ((u64)pgoff << PAGE_SHIFT) % KGO_ARENA_MAX_SIZE;
}

static inline bool kgo_arena_is_guard(pgoff_t pgoff)
{
	return kgo_arena_get_offset(pgoff) % kgo_arena_get_slot_size(pgoff) < KGO_STACK_GUARD;
}

/* Returns the slot that contains @address. It may extend beyond @vma, which maps an arena. */
static inline struct kgo_slot kgo_arena_get_slot(struct vm_area_struct *vma, unsigned long address)
{
	pgoff_t pgoff = linear_page_index(vma, address);
	u64 size = kgo_arena_get_slot_size(pgoff);

	return (struct kgo_slot){
		.start = (address & PAGE_MASK) - kgo_arena_get_offset(pgoff) % size,
		.size = size,
	};
}

#endif
