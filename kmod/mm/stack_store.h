/* SPDX-License-Identifier: GPL-2.0 */
/* The records of a scheduler's compacted stacks, and the snapshots that forked children see. */
#ifndef _KGO_MM_STACK_STORE_H
#define _KGO_MM_STACK_STORE_H

#include <linux/xarray.h>

#include "kmod/mm/arena.h"
#include "kmod/mm/record.h"

struct kgo_store {
	struct xarray records; /* the newest of each slot; xa_lock() protects the whole store */
	struct list_head snapshots; /* the newest first */
	u64 generation;
	unsigned long compacted_count; /* slots that have a record, and no restored page */
	unsigned long memory_size; /* of all records, in bytes */
	unsigned long restored_count; /* entries with KGO_MARK_RESTORED */
	unsigned long restore_total; /* pages that have ever been restored */
	unsigned long restored_cursor; /* the key at which kgo_store_take_restored() continues */
};

/* The state of a store at a fork. */
struct kgo_snapshot;

/* What one mapping sees: @snapshot, or with NULL the newest records. With no @store, nothing. */
struct kgo_view {
	struct kgo_store *store;
	struct kgo_snapshot *snapshot;
};

void kgo_store_init(struct kgo_store *store);
void kgo_store_destroy(struct kgo_store *store);

/* Callers of these must be serialized. */
const struct kgo_record *kgo_store_get_newest(struct kgo_store *store, struct kgo_slot slot);
int kgo_store_add(struct kgo_store *store, struct kgo_slot slot, struct kgo_record *record);
void kgo_store_replace(struct kgo_store *store, struct kgo_slot slot, struct kgo_record *record);
void kgo_store_remove(struct kgo_store *store, struct kgo_slot slot);
void kgo_store_remove_all(struct kgo_store *store);
void kgo_store_set_compacted(struct kgo_store *store, struct kgo_slot slot,
			     struct kgo_wait_id wait);
void kgo_store_requeue_restored(struct kgo_store *store, struct kgo_slot slot);
u32 kgo_store_take_restored(struct kgo_store *store, struct kgo_wait_id *waits, u32 max_count);

struct kgo_snapshot *kgo_snapshot_get(struct kgo_view view);
void kgo_snapshot_put(struct kgo_view view);

bool kgo_view_read_page(struct kgo_view view, struct kgo_slot slot, unsigned long address,
			void *page);
bool kgo_view_restore_page(struct kgo_view view, struct kgo_slot slot, unsigned long address,
			   void *page);
unsigned long kgo_view_find_page(struct kgo_view view, struct kgo_slot slot, unsigned long address);

#endif
