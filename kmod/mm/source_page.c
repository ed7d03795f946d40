// SPDX-License-Identifier: GPL-2.0
/*
 * A write fault in a private mapping copies the handler's page to an anonymous one, and then unlocks
 * and releases it. That page is never mapped, so each CPU reuses one instead of allocating it.
 */

#include <linux/pagemap.h>

#include "kmod/mm/source_page.h"

static DEFINE_PER_CPU(struct page *, kgo_source_pages);

void kgo_source_pages_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		if (per_cpu(kgo_source_pages, cpu))
			put_page(per_cpu(kgo_source_pages, cpu));
	}
}

int kgo_source_pages_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct page *page = alloc_pages_node(cpu_to_node(cpu), GFP_KERNEL, 0);

		if (!page) {
			kgo_source_pages_exit();
			return -ENOMEM;
		}
		per_cpu(kgo_source_pages, cpu) = page;
	}
	return 0;
}

/*
 * Returns a locked page with a reference, or NULL if memory is exhausted. It may hold the data of
 * another process, so the caller must overwrite all of it.
 */
struct page *kgo_source_page_get(void)
{
	struct page *page = this_cpu_read(kgo_source_pages);

	if (trylock_page(page)) {
		get_page(page);
		return page;
	}
	/* The lock's holder has been preempted, and may belong to another process. */
	page = alloc_page(GFP_KERNEL_ACCOUNT);
	if (page)
		lock_page(page);
	return page;
}
