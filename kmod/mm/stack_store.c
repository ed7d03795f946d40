// SPDX-License-Identifier: GPL-2.0
/*
 * Stores the records of compacted stacks, by slot. A record is what a slot contains wherever no page
 * is mapped, as a file is for a private mapping. A fault never removes it, since that fault can still
 * fail, and a parallel one would then map zeros.
 *
 * A forked child must see the records as they were at the fork. So each record has a generation, a
 * fork takes a snapshot of the current one, and a replaced record stays on the ->older list of its
 * successor for as long as a snapshot can see it.
 */

#include <linux/slab.h>

#include "kmod/mm/stack_store.h"

/* A page has been restored, and kgo_store_take_restored() has not reported that yet. */
#define KGO_MARK_RESTORED XA_MARK_0
#define KGO_MARK_HAS_OLDER XA_MARK_1

/* A user address has at most 56 bits, and a slot is larger than KGO_STACK_GUARD. */
#define KGO_SLOT_NUMBER_BITS 40

struct kgo_snapshot {
	struct list_head node; /* in store->snapshots */
	u64 generation; /* it sees the records up to this one */
	unsigned long vma_count;
};

/* Adjacent slots have consecutive keys, which keeps the xarray dense. */
static unsigned long kgo_slot_to_key(struct kgo_slot slot)
{
	return slot.size / KGO_STACK_SLOT_UNIT << KGO_SLOT_NUMBER_BITS |
	       slot.start / slot.size % BIT(KGO_SLOT_NUMBER_BITS);
}

void kgo_store_init(struct kgo_store *store)
{
	*store = (struct kgo_store){};
	xa_init_flags(&store->records, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&store->snapshots);
}

static void kgo_free_record_list(struct kgo_record *record)
{
	while (record) {
		struct kgo_record *older = record->older;

		kgo_record_free(record);
		record = older;
		cond_resched();
	}
}

void kgo_store_destroy(struct kgo_store *store)
{
	struct kgo_snapshot *snapshot, *next;
	struct kgo_record *record;
	unsigned long key;

	/*
	 * If the scheduler is created during a fork, only some of the child's VMAs get a snapshot.
	 * Linux 6.1 can merge one of those into another, without calling its ->close().
	 */
	list_for_each_entry_safe(snapshot, next, &store->snapshots, node)
		kfree(snapshot);
	xa_for_each(&store->records, key, record)
		kgo_free_record_list(record);
	xa_destroy(&store->records);
}

static bool kgo_record_is_compacted(const struct kgo_record *record)
{
	return record && record->page_count && !record->is_restored;
}

static void kgo_store_set_restored_mark(struct kgo_store *store, unsigned long key, bool value)
{
	lockdep_assert_held(&store->records.xa_lock);
	if (xa_get_mark(&store->records, key, KGO_MARK_RESTORED) == value)
		return;
	if (value)
		__xa_set_mark(&store->records, key, KGO_MARK_RESTORED);
	else
		__xa_clear_mark(&store->records, key, KGO_MARK_RESTORED);
	WRITE_ONCE(store->restored_count, store->restored_count + (value ? 1 : -1));
}

/* @record is the newest at @key. */
static void kgo_store_set_restored(struct kgo_store *store, unsigned long key,
				   struct kgo_record *record, bool is_restored)
{
	if (record->is_restored == is_restored)
		return;
	store->compacted_count -= kgo_record_is_compacted(record);
	record->is_restored = is_restored;
	store->compacted_count += kgo_record_is_compacted(record);
	kgo_store_set_restored_mark(store, key, is_restored);
}

/* Moves the unlinked @record to the list *@garbage, which is freed after the unlock. */
static void kgo_store_drop(struct kgo_store *store, struct kgo_record *record,
			   struct kgo_record **garbage)
{
	store->memory_size -= kgo_record_get_memory_size(record);
	record->older = *garbage;
	*garbage = record;
}

/* Drops the older records at @key that no snapshot sees, and @newest if it is alone and empty. */
static void kgo_store_prune(struct kgo_store *store, unsigned long key, struct kgo_record *newest,
			    struct kgo_record **garbage)
{
	struct kgo_snapshot *snapshot =
		list_first_entry(&store->snapshots, typeof(*snapshot), node);
	struct kgo_record *newer = newest, *record;

	lockdep_assert_held(&store->records.xa_lock);
	while ((record = newer->older)) {
		list_for_each_entry_from(snapshot, &store->snapshots, node) {
			if (snapshot->generation < newer->generation)
				break;
		}
		if (!list_entry_is_head(snapshot, &store->snapshots, node) &&
		    snapshot->generation >= record->generation) {
			newer = record;
		} else {
			newer->older = record->older;
			kgo_store_drop(store, record, garbage);
		}
	}
	if (newest->older) {
		__xa_set_mark(&store->records, key, KGO_MARK_HAS_OLDER);
	} else if (newest->page_count) {
		__xa_clear_mark(&store->records, key, KGO_MARK_HAS_OLDER);
	} else {
		kgo_store_set_restored_mark(store, key, false);
		__xa_erase(&store->records, key);
		kgo_store_drop(store, newest, garbage);
	}
}

/* Updates the totals after @record has become the newest of its slot in place of @old, or of NULL. */
static void kgo_store_count_newest(struct kgo_store *store, const struct kgo_record *record,
				   const struct kgo_record *old)
{
	store->memory_size += kgo_record_get_memory_size(record);
	store->compacted_count += kgo_record_is_compacted(record) - kgo_record_is_compacted(old);
}

/* Returns the snapshot of the current generation, or NULL. */
static struct kgo_snapshot *kgo_store_get_current_snapshot(struct kgo_store *store)
{
	struct kgo_snapshot *snapshot =
		list_first_entry_or_null(&store->snapshots, typeof(*snapshot), node);

	return snapshot && snapshot->generation == store->generation ? snapshot : NULL;
}

static const struct kgo_record *kgo_store_get_at(struct kgo_store *store, unsigned long key)
{
	struct kgo_record *record;

	xa_lock(&store->records);
	record = xa_load(&store->records, key);
	/* An empty record is freed with the last snapshot that sees an older one. */
	if (record && !record->page_count)
		record = NULL;
	xa_unlock(&store->records);
	return record;
}

/* Returns the record of @slot, or NULL. It stays valid until the caller changes that slot. */
const struct kgo_record *kgo_store_get_newest(struct kgo_store *store, struct kgo_slot slot)
{
	return kgo_store_get_at(store, kgo_slot_to_key(slot));
}

static int kgo_store_add_at(struct kgo_store *store, unsigned long key, struct kgo_record *record)
{
	struct kgo_record *old, *garbage = NULL;

	xa_lock(&store->records);
	/* This drops the lock only if the entry is missing, and no other thread can add it. */
	old = __xa_store(&store->records, key, record, KGO_GFP_OPTIONAL);
	if (xa_is_err(old)) {
		xa_unlock(&store->records);
		return -ENOMEM;
	}
	if (kgo_store_get_current_snapshot(store))
		store->generation++;
	record->generation = store->generation;
	record->older = old;
	kgo_store_count_newest(store, record, old);
	kgo_store_set_restored_mark(store, key, false);
	kgo_store_prune(store, key, record, &garbage);
	xa_unlock(&store->records);
	kgo_free_record_list(garbage);
	return 0;
}

/* Makes @record the content of @slot, and takes it over. Returns 0 or -ENOMEM. */
int kgo_store_add(struct kgo_store *store, struct kgo_slot slot, struct kgo_record *record)
{
	return kgo_store_add_at(store, kgo_slot_to_key(slot), record);
}

/* Replaces the record of @slot, for the snapshots too, with @record, which has the same content. */
void kgo_store_replace(struct kgo_store *store, struct kgo_slot slot, struct kgo_record *record)
{
	unsigned long key = kgo_slot_to_key(slot);
	struct kgo_record *old, *garbage = NULL;

	xa_lock(&store->records);
	/* The entry exists, so this does not allocate. */
	old = __xa_store(&store->records, key, record, GFP_NOWAIT);
	record->older = old->older;
	record->generation = old->generation;
	record->wait = old->wait;
	record->is_restored = old->is_restored;
	kgo_store_count_newest(store, record, old);
	kgo_store_drop(store, old, &garbage);
	if (!record->page_count)
		kgo_store_prune(store, key, record, &garbage);
	xa_unlock(&store->records);
	kgo_free_record_list(garbage);
}

static void kgo_store_remove_at(struct kgo_store *store, unsigned long key)
{
	/* An empty record hides the older ones. The entry exists, so adding it cannot fail. */
	if (kgo_store_get_at(store, key))
		kgo_store_add_at(store, key,
				 kgo_record_alloc_raw(0, GFP_KERNEL_ACCOUNT | __GFP_NOFAIL));
}

/* Makes @slot read as zeros wherever no page is mapped. */
void kgo_store_remove(struct kgo_store *store, struct kgo_slot slot)
{
	kgo_store_remove_at(store, kgo_slot_to_key(slot));
}

/* Frees every record that no snapshot sees. */
void kgo_store_remove_all(struct kgo_store *store)
{
	unsigned long key;
	void *entry;

	xa_for_each(&store->records, key, entry) {
		kgo_store_remove_at(store, key);
		cond_resched();
	}
}

/* Notes that @slot, whose record is unchanged, has had its pages unmapped during @wait. */
void kgo_store_set_compacted(struct kgo_store *store, struct kgo_slot slot, struct kgo_wait_id wait)
{
	unsigned long key = kgo_slot_to_key(slot);
	struct kgo_record *record;

	xa_lock(&store->records);
	record = xa_load(&store->records, key);
	if (record) {
		record->wait = wait;
		kgo_store_set_restored(store, key, record, false);
	}
	xa_unlock(&store->records);
}

/* Notes that @slot still has pages, and makes kgo_store_take_restored() report it. */
void kgo_store_requeue_restored(struct kgo_store *store, struct kgo_slot slot)
{
	unsigned long key = kgo_slot_to_key(slot);
	struct kgo_record *record;

	xa_lock(&store->records);
	record = xa_load(&store->records, key);
	if (record) {
		kgo_store_set_restored(store, key, record, true);
		kgo_store_set_restored_mark(store, key, true);
	}
	xa_unlock(&store->records);
}

/*
 * Reports up to @max_count slots that have been restored, once each, by storing the waits of their
 * records in @waits. Successive calls cycle through the addresses. Returns the count.
 */
u32 kgo_store_take_restored(struct kgo_store *store, struct kgo_wait_id *waits, u32 max_count)
{
	u32 count = 0;

	xa_lock(&store->records);
	while (count < max_count) {
		struct kgo_record *record = xa_find(&store->records, &store->restored_cursor,
						    ULONG_MAX, KGO_MARK_RESTORED);

		if (record) {
			waits[count++] = record->wait;
			kgo_store_set_restored_mark(store, store->restored_cursor, false);
		} else if (store->restored_cursor) {
			store->restored_cursor = 0;
		} else {
			break;
		}
	}
	xa_unlock(&store->records);
	return count;
}

/* Returns a snapshot of what @view sees now, with a new reference. */
struct kgo_snapshot *kgo_snapshot_get(struct kgo_view view)
{
	/* The caller, vm_ops->open(), cannot fail. */
	struct kgo_snapshot *spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT | __GFP_NOFAIL);
	struct kgo_store *store = view.store;
	struct kgo_snapshot *snapshot;

	xa_lock(&store->records);
	snapshot = view.snapshot ?: kgo_store_get_current_snapshot(store);
	if (!snapshot) {
		swap(snapshot, spare);
		snapshot->generation = store->generation;
		list_add(&snapshot->node, &store->snapshots);
	}
	snapshot->vma_count++;
	xa_unlock(&store->records);
	kfree(spare);
	return snapshot;
}

/* Prunes the next entry at or after *@key that has older records. Returns false if there is none. */
static bool kgo_store_prune_next(struct kgo_store *store, unsigned long *key)
{
	struct kgo_record *record, *garbage = NULL;

	xa_lock(&store->records);
	record = xa_find(&store->records, key, ULONG_MAX, KGO_MARK_HAS_OLDER);
	if (record)
		kgo_store_prune(store, *key, record, &garbage);
	xa_unlock(&store->records);
	kgo_free_record_list(garbage);
	return record;
}

/* Drops a reference to @view.snapshot. The last one frees the records that only it could see. */
void kgo_snapshot_put(struct kgo_view view)
{
	bool is_unused;

	xa_lock(&view.store->records);
	is_unused = !--view.snapshot->vma_count;
	if (is_unused)
		list_del(&view.snapshot->node);
	xa_unlock(&view.store->records);
	if (!is_unused)
		return;
	kfree(view.snapshot);
	for (unsigned long key = 0; kgo_store_prune_next(view.store, &key) && ++key;)
		cond_resched();
}

static struct kgo_record *kgo_view_get_record(struct kgo_view view, unsigned long key)
{
	struct kgo_record *record = xa_load(&view.store->records, key);

	lockdep_assert_held(&view.store->records.xa_lock);
	while (record && view.snapshot && record->generation > view.snapshot->generation)
		record = record->older;
	return record;
}

static bool kgo_view_copy_page(struct kgo_view view, struct kgo_slot slot, unsigned long address,
			       void *page, bool is_restoring)
{
	unsigned long key = kgo_slot_to_key(slot);
	struct kgo_record *record;
	bool found;

	/* A first touch takes no lock. The caller's lock on the VMA excludes a new record. */
	if (!view.store || !xa_load(&view.store->records, key))
		return false;
	xa_lock(&view.store->records);
	record = kgo_view_get_record(view, key);
	found = record && kgo_record_read_page(record, slot.start,
					       (address - slot.start) >> PAGE_SHIFT, page);
	if (found && is_restoring) {
		kgo_store_set_restored(view.store, key, record, true);
		WRITE_ONCE(view.store->restore_total, view.store->restore_total + 1);
	}
	xa_unlock(&view.store->records);
	return found;
}

/*
 * Copies the recorded page at @address in @slot to @page, unless @page is NULL. Returns false if no
 * record has it. A page that is mapped at @address is newer than this one.
 */
bool kgo_view_read_page(struct kgo_view view, struct kgo_slot slot, unsigned long address,
			void *page)
{
	return kgo_view_copy_page(view, slot, address, page, false);
}

/* Like kgo_view_read_page(), for a fault that will map the page. */
bool kgo_view_restore_page(struct kgo_view view, struct kgo_slot slot, unsigned long address,
			   void *page)
{
	return kgo_view_copy_page(view, slot, address, page, !view.snapshot);
}

/* Returns the address of the first recorded page of @slot at or after @address, or the slot's end. */
unsigned long kgo_view_find_page(struct kgo_view view, struct kgo_slot slot, unsigned long address)
{
	unsigned long offset = slot.size;
	struct kgo_record *record;

	if (!view.store)
		return slot.start + offset;
	xa_lock(&view.store->records);
	record = kgo_view_get_record(view, kgo_slot_to_key(slot));
	if (record) {
		u32 position = kgo_record_find_page(record, (address - slot.start) >> PAGE_SHIFT);

		if (position < record->page_count)
			offset = (unsigned long)record->pages[position].index << PAGE_SHIFT;
	}
	xa_unlock(&view.store->records);
	return slot.start + offset;
}
