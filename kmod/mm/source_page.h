/* SPDX-License-Identifier: GPL-2.0 */
/* The pages from which write faults in stack arenas copy. */
#ifndef _KGO_MM_SOURCE_PAGE_H
#define _KGO_MM_SOURCE_PAGE_H

struct page;

int kgo_source_pages_init(void);
void kgo_source_pages_exit(void);
struct page *kgo_source_page_get(void);

#endif
