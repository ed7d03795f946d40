/* SPDX-License-Identifier: GPL-2.0 */
/* A record: the content that a slot had when it was compacted. */
#ifndef _KGO_MM_RECORD_H
#define _KGO_MM_RECORD_H

#include <linux/gfp.h>
#include <linux/mm_types.h>

/* Compaction is optional, so its allocations fail rather than invoke the OOM killer. */
#define KGO_GFP_OPTIONAL (GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* The wait during which a stack was compacted. The values come from the untrusted G table. */
struct kgo_wait_id {
	u32 g;
	u32 since;
};

#define KGO_PAGE_INDEX_BITS 23

struct kgo_record_page {
	u64 index : KGO_PAGE_INDEX_BITS; /* of the page in its slot */
	u64 was_exclusive : 1; /* see kgo_seal_slot() */
	u64 location : 40; /* a PFN in a raw record, and otherwise a byte offset in the record */
};

/* A page that the record does not list consists of zeros. */
struct kgo_record {
	/* Protected by the lock of the store; see stack_store.c. */
	struct kgo_record *older;
	u64 generation;
	struct kgo_wait_id wait;
	bool is_restored; /* at least one page, since it was last compacted */

	/* Constant once the record is in a store. */
	bool is_raw; /* it holds a reference to each page, instead of an encoding */
	u32 size; /* in bytes, with this header */
	u32 page_count;
	struct kgo_record_page pages[]; /* by ascending index; the encodings follow */
};

int kgo_records_init(void);
void kgo_records_exit(void);
struct kgo_record *kgo_record_alloc_raw(u32 capacity, gfp_t flags);
void kgo_record_add_page(struct kgo_record *raw, u32 index, struct page *page);
int kgo_record_inherit_pages(struct kgo_record *raw, const struct kgo_record *old,
			     unsigned long slot_start);
u32 kgo_record_find_page(const struct kgo_record *record, u32 index);
bool kgo_record_read_page(const struct kgo_record *record, unsigned long slot_start, u32 index,
			  void *page);
const u64 *kgo_record_find_word(const struct kgo_record *raw, unsigned long offset);
bool kgo_record_is_worth_encoding(const struct kgo_record *raw, unsigned long slot_start,
				  unsigned long live_offset);
struct kgo_record *kgo_record_encode(const struct kgo_record *raw, unsigned long slot_start,
				     unsigned long live_offset);
size_t kgo_record_get_memory_size(const struct kgo_record *record);
void kgo_record_free(struct kgo_record *record);

#endif
