/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the pages of the current process's stack arenas that have been written. */
#ifndef _KGO_MM_USED_PAGES_H
#define _KGO_MM_USED_PAGES_H

#include <linux/types.h>

/* The pages at the addresses [@start, @end). */
struct kgo_page_run {
	unsigned long start, end;
};

bool kgo_address_is_in_arena(unsigned long address);
bool kgo_find_used_pages(unsigned long start, unsigned long end, struct kgo_page_run *run);

#endif
