/* SPDX-License-Identifier: MIT */
/* Compacts the stacks of this process's tasks at once, instead of waiting for the manager. */
#ifndef KGO_TEST_COMPACTION_H
#define KGO_TEST_COMPACTION_H

#include <stdint.h>

/*
 * Calls KGO_IOC_COMPACT with @flags for each task whose state has its bit set in @state_mask, among
 * the first KGO_G_CHUNK Gs. Returns the number of stacks that the module did not refuse.
 */
long compact_stacks(unsigned int state_mask, uint32_t flags);

/* Calls compact_stacks() for the tasks that wait. */
long compact_waiting_stacks(void);

/* Calls compact_waiting_stacks() until it returns @count. */
void wait_until_compacted(long count);

/* Returns whether this process has a page table entry for @address. */
bool is_page_mapped(const volatile void *address);

#endif
