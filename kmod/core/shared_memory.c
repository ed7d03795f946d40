// SPDX-License-Identifier: GPL-2.0
/*
 * Allocation and mapping of the pages that the module shares with the process. A page is allocated
 * on first use and freed only with its scheduler, so its kernel address stays valid.
 */

#include <linux/fs.h>
#include <linux/sched/signal.h>

#include "kmod/core/compat.h"
#include "kmod/core/shared_memory.h"

/* Returns the page at @index, allocating it if necessary, or NULL if memory is exhausted. */
static struct page *kgo_memory_get_page(struct kgo_sched *sched, pgoff_t index)
{
	struct page *page = xa_load(&sched->memory.pages, index);
	struct page *old;

	if (page)
		return page;
	page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!page)
		return NULL;
	old = xa_cmpxchg(&sched->memory.pages, index, NULL, page, GFP_KERNEL_ACCOUNT);
	if (!old)
		return page;
	__free_page(page);
	return xa_is_err(old) ? NULL : old;
}

/*
 * Returns the kernel address of the mmap offset @offset, allocating its page if necessary, or NULL
 * if memory is exhausted.
 */
void *kgo_memory_get(struct kgo_sched *sched, u64 offset)
{
	struct page *page = kgo_memory_get_page(sched, offset >> PAGE_SHIFT);

	return page ? page_address(page) + offset_in_page(offset) : NULL;
}

void kgo_memory_free(struct kgo_sched *sched)
{
	unsigned long index;
	struct page *page;

	xa_for_each(&sched->memory.pages, index, page) {
		put_page(page);
		cond_resched();
	}
	xa_destroy(&sched->memory.pages);
}

static vm_fault_t kgo_memory_fault(struct vm_fault *vmf)
{
	/* The VMA holds a reference to the file, and the file holds one to the scheduler. */
	struct kgo_sched *sched = vmf->vma->vm_private_data;

	/* During a core dump, SIGBUS writes a hole in place of an unallocated page. */
	if ((current->flags & PF_DUMPCORE) && !xa_load(&sched->memory.pages, vmf->pgoff))
		return VM_FAULT_SIGBUS;
	vmf->page = kgo_memory_get_page(sched, vmf->pgoff);
	if (!vmf->page)
		return VM_FAULT_OOM;
	get_page(vmf->page);
	return 0;
}

/* A named VMA is always included in a core dump, where a debugger needs the shared tables. */
static const char *kgo_memory_get_vma_name(struct vm_area_struct *vma)
{
	return "[kgo]";
}

static const struct vm_operations_struct kgo_memory_ops = {
	.fault = kgo_memory_fault,
	.name = kgo_memory_get_vma_name,
};

/*
 * Allocates the G table pages that @vma covers, so that memory exhaustion makes mmap() fail instead
 * of a later page fault.
 */
static int kgo_memory_map_g_table(struct kgo_sched *sched, struct vm_area_struct *vma)
{
	if (vma_pages(vma) > KGO_G_CHUNK * KGO_G_SIZE / PAGE_SIZE)
		return -EINVAL;
	for (unsigned long i = 0; i < vma_pages(vma); i++) {
		if (!kgo_memory_get_page(sched, vma->vm_pgoff + i))
			return -ENOMEM;
	}
	/* Prefaulting is an optimization: kgo_memory_fault() maps any page that it misses. */
	for (unsigned long i = 0; i < vma_pages(vma); i++) {
		if (vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE,
				   xa_load(&sched->memory.pages, vma->vm_pgoff + i)))
			break;
	}
	return 0;
}

/*
 * Maps shared memory. @vma must lie within one region: the control structures, the G table or the
 * name table. It may be private only at KGO_OFF_FORK.
 */
int kgo_memory_mmap(struct kgo_sched *sched, struct vm_area_struct *vma)
{
	u64 start = (u64)vma->vm_pgoff << PAGE_SHIFT;
	u64 end = start + vma->vm_end - vma->vm_start;
	u64 limit = start < KGO_OFF_GS	  ? KGO_OFF_GS :
		    start < KGO_OFF_NAMES ? KGO_OFF_NAMES :
					    KGO_OFF_END;

	if (!(vma->vm_flags & VM_MAYSHARE) && start >= KGO_OFF_FORK && end <= KGO_OFF_PS)
		vm_flags_set(vma, VM_WIPEONFORK | VM_DONTEXPAND);
	else if ((vma->vm_flags & VM_SHARED) && end <= limit)
		vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND);
	else
		return -EINVAL;
	vma->vm_ops = &kgo_memory_ops;
	vma->vm_private_data = sched;
	return limit == KGO_OFF_NAMES ? kgo_memory_map_g_table(sched, vma) : 0;
}
