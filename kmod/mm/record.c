// SPDX-License-Identifier: GPL-2.0
/*
 * Allocates, encodes and reads records. A record starts raw, with references to the stack's own
 * pages, because those can change until they are unmapped. An encoded copy then replaces it.
 */

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/vmalloc.h>

#include "kmod/mm/codec.h"
#include "kmod/mm/record.h"
#include "uapi/abi.h"

/* kmalloc() would round a record up to a power of two, and so waste a quarter on average. */
#define KGO_SIZE_STEP 64
#define KGO_CACHE_COUNT 32
/* One page for the TCB, and one for the frames. */
#define KGO_TYPICAL_PAGE_COUNT 2

static struct kmem_cache *kgo_record_caches[KGO_CACHE_COUNT];

void kgo_records_exit(void)
{
	for (unsigned int i = 0; i < KGO_CACHE_COUNT; i++)
		kmem_cache_destroy(kgo_record_caches[i]);
}

int kgo_records_init(void)
{
	for (unsigned int i = 0; i < KGO_CACHE_COUNT; i++) {
		unsigned int size = (i + 1) * KGO_SIZE_STEP;
		char name[32];

		snprintf(name, sizeof(name), "kgo_record-%u", size);
		kgo_record_caches[i] = kmem_cache_create(name, size, 0, SLAB_ACCOUNT, NULL);
		if (!kgo_record_caches[i]) {
			kgo_records_exit();
			return -ENOMEM;
		}
	}
	return 0;
}

/* Returns NULL if a record of @size bytes is too large for the caches. */
static struct kmem_cache *kgo_record_get_cache(size_t size)
{
	size_t index = (size - 1) / KGO_SIZE_STEP;

	return index < KGO_CACHE_COUNT ? kgo_record_caches[index] : NULL;
}

/* Returns the bytes that kgo_record_alloc() takes for @size. */
static size_t kgo_get_allocated_size(size_t size)
{
	if (kgo_record_get_cache(size))
		return round_up(size, KGO_SIZE_STEP);
	return size <= PAGE_SIZE ? roundup_pow_of_two(size) : PAGE_ALIGN(size);
}

static struct kgo_record *kgo_record_alloc(size_t size, gfp_t flags)
{
	struct kmem_cache *cache = kgo_record_get_cache(size);
	struct kgo_record *record;

	if (size > INT_MAX)
		return NULL;
	if (cache)
		record = kmem_cache_alloc(cache, flags);
	else
		record = size <= PAGE_SIZE ? kmalloc(size, flags) : __vmalloc(size, flags);
	if (record)
		*record = (struct kgo_record){ .size = size };
	return record;
}

/* Returns an empty raw record for up to @capacity pages, or NULL. */
struct kgo_record *kgo_record_alloc_raw(u32 capacity, gfp_t flags)
{
	struct kgo_record *raw = kgo_record_alloc(struct_size(raw, pages, capacity), flags);

	if (raw)
		raw->is_raw = true;
	return raw;
}

static struct page *kgo_record_get_raw_page(const struct kgo_record *raw, u32 position)
{
	return pfn_to_page((unsigned long)raw->pages[position].location);
}

void kgo_record_free(struct kgo_record *record)
{
	struct kmem_cache *cache;

	if (!record)
		return;
	for (u32 i = 0; record->is_raw && i < record->page_count; i++) {
		put_page(kgo_record_get_raw_page(record, i));
		cond_resched();
	}
	cache = kgo_record_get_cache(record->size);
	if (cache)
		kmem_cache_free(cache, record);
	else
		kvfree(record);
}

size_t kgo_record_get_memory_size(const struct kgo_record *record)
{
	return kgo_get_allocated_size(record->size) +
	       (record->is_raw ? record->page_count * PAGE_SIZE : 0);
}

/* Appends @page to @raw, which takes over the caller's reference. */
void kgo_record_add_page(struct kgo_record *raw, u32 index, struct page *page)
{
	raw->pages[raw->page_count++] =
		(struct kgo_record_page){ .index = index, .location = page_to_pfn(page) };
}

/* Returns the position in @record->pages of the first page at or above @index, or else the count. */
u32 kgo_record_find_page(const struct kgo_record *record, u32 index)
{
	u32 low = 0, high = record->page_count;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (record->pages[middle].index < index)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Copies page @index of the slot at @slot_start to @page, unless @page is NULL. Returns false, and
 * copies nothing, if @record does not list that page.
 */
bool kgo_record_read_page(const struct kgo_record *record, unsigned long slot_start, u32 index,
			  void *page)
{
	u32 position = kgo_record_find_page(record, index);
	size_t start, end;

	if (position == record->page_count || record->pages[position].index != index)
		return false;
	if (!page)
		return true;
	if (record->is_raw) {
		copy_page(page, page_address(kgo_record_get_raw_page(record, position)));
		return true;
	}
	start = record->pages[position].location;
	end = position + 1 < record->page_count ? record->pages[position + 1].location :
						  record->size;
	kgo_decode_page(page, slot_start + index * PAGE_SIZE, (const u8 *)record + start,
			end - start);
	return true;
}

/* Returns the aligned word that contains the byte at @offset in the slot, or NULL. */
const u64 *kgo_record_find_word(const struct kgo_record *raw, unsigned long offset)
{
	u32 position = kgo_record_find_page(raw, offset >> PAGE_SHIFT);
	const u64 *words;

	if (position == raw->page_count || raw->pages[position].index != offset >> PAGE_SHIFT)
		return NULL;
	words = page_address(kgo_record_get_raw_page(raw, position));
	return &words[offset_in_page(offset) / sizeof(*words)];
}

static int kgo_record_compare_pages(const void *a, const void *b)
{
	const struct kgo_record_page *x = a, *y = b;

	return (int)x->index - (int)y->index;
}

/* Adds to @raw a copy of each page of @old that it lacks. Returns 0 or -ENOMEM. */
int kgo_record_inherit_pages(struct kgo_record *raw, const struct kgo_record *old,
			     unsigned long slot_start)
{
	u32 own_count = raw->page_count, position = 0;

	for (u32 i = 0; i < old->page_count; i++) {
		u32 index = old->pages[i].index;
		struct page *page;

		while (position < own_count && raw->pages[position].index < index)
			position++;
		if (position < own_count && raw->pages[position].index == index)
			continue;
		page = alloc_page(KGO_GFP_OPTIONAL);
		if (!page)
			return -ENOMEM;
		kgo_record_read_page(old, slot_start, index, page_address(page));
		kgo_record_add_page(raw, index, page);
		cond_resched();
	}
	if (raw->page_count > own_count)
		sort(raw->pages, raw->page_count, sizeof(*raw->pages), kgo_record_compare_pages,
		     NULL);
	return 0;
}

/*
 * Encodes the pages of @raw from @live_offset upwards into @record, or with NULL only measures them.
 * Returns the size that the record needs.
 */
static size_t kgo_record_encode_pages(struct kgo_record *record, const struct kgo_record *raw,
				      unsigned long slot_start, unsigned long live_offset)
{
	u32 first = kgo_record_find_page(raw, live_offset >> PAGE_SHIFT);
	size_t size = struct_size(raw, pages, raw->page_count - first);

	for (u32 i = first; i < raw->page_count; i++) {
		u32 index = raw->pages[i].index;
		unsigned long offset = index * PAGE_SIZE;
		size_t capacity = record && size < record->size ? record->size - size : 0;

		if (record)
			record->pages[record->page_count++] =
				(struct kgo_record_page){ .index = index, .location = size };
		size += kgo_encode_page(capacity ? (u8 *)record + size : NULL, capacity,
					page_address(kgo_record_get_raw_page(raw, i)),
					slot_start + offset, max(live_offset, offset) - offset);
		cond_resched();
	}
	return size;
}

/*
 * Unlike pages, a record cannot be swapped out, and it remains once they are restored. So this returns
 * false if encoding @raw from @live_offset would keep many pages, or save less than half.
 */
bool kgo_record_is_worth_encoding(const struct kgo_record *raw, unsigned long slot_start,
				  unsigned long live_offset)
{
	size_t live_count = raw->page_count - kgo_record_find_page(raw, live_offset >> PAGE_SHIFT);
	size_t size;

	/* The caller holds the mmap lock, so a typical stack is not measured. */
	if (live_count <= KGO_TYPICAL_PAGE_COUNT)
		return true;
	if (live_count * PAGE_SIZE > KGO_COMPACT_MAX_LIVE)
		return false;
	size = kgo_record_encode_pages(NULL, raw, slot_start, live_offset);
	return kgo_get_allocated_size(size) <= raw->page_count * PAGE_SIZE / 2;
}

/*
 * Returns an encoded copy of @raw, without the bytes below @live_offset in the slot at @slot_start.
 * Returns NULL if memory is exhausted, if @raw is smaller, or if a page has changed in size meanwhile.
 */
struct kgo_record *kgo_record_encode(const struct kgo_record *raw, unsigned long slot_start,
				     unsigned long live_offset)
{
	size_t size = kgo_record_encode_pages(NULL, raw, slot_start, live_offset);
	struct kgo_record *record;

	if (kgo_get_allocated_size(size) >= kgo_record_get_memory_size(raw))
		return NULL;
	record = kgo_record_alloc(size, KGO_GFP_OPTIONAL);
	if (record && kgo_record_encode_pages(record, raw, slot_start, live_offset) != size) {
		kgo_record_free(record);
		return NULL;
	}
	return record;
}
