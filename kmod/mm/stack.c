// SPDX-License-Identifier: GPL-2.0
/*
 * Stack arenas. An arena is a private mapping of the device, divided into equal slots. The first
 * KGO_STACK_GUARD bytes of each slot are a guard region in which page faults fail, so any number
 * of guarded stacks need only one VMA.
 *
 * The mmap offset encodes the slot size (see KGO_OFF_STACKS), so the stacks remain usable in a forked
 * child. Once written, a page is ordinary anonymous memory. A missing page is filled from the record
 * of its slot, if that has been compacted, and otherwise with zeros.
 */

#include <linux/file.h>
#include <linux/memcontrol.h>

#include "kmod/mm/compact.h"
#include "kmod/mm/lru_drain.h"
#include "kmod/mm/restore_limit.h"
#include "kmod/mm/source_page.h"
#include "kmod/mm/stack.h"
#include "kmod/mm/stack_store.h"

static const struct vm_operations_struct kgo_inherited_stack_ops;

/* Only the scheduler's own process and those that have inherited @vma from it see any records. */
static struct kgo_view kgo_stack_get_view(struct vm_area_struct *vma)
{
	struct kgo_sched *sched = kgo_file_get_sched(vma->vm_file);
	struct kgo_snapshot *snapshot = vma->vm_private_data;

	if (!sched || (!snapshot && vma->vm_mm != sched->mm))
		return (struct kgo_view){};
	return (struct kgo_view){ .store = sched->stack_store, .snapshot = snapshot };
}

/* kgo_view_read_page() for @address in the arena @vma, which the caller has locked. */
static bool kgo_stack_read_recorded_page(struct vm_area_struct *vma, unsigned long address,
					 void *page)
{
	return kgo_view_read_page(kgo_stack_get_view(vma), kgo_arena_get_slot(vma, address),
				  address, page);
}

/* kgo_view_find_page() for the slot that contains @address in the arena @vma. */
unsigned long kgo_stack_find_recorded_page(struct vm_area_struct *vma, unsigned long address)
{
	return kgo_view_find_page(kgo_stack_get_view(vma), kgo_arena_get_slot(vma, address),
				  address);
}

static void kgo_stack_fill_page(struct vm_fault *vmf)
{
	struct kgo_slot slot = kgo_arena_get_slot(vmf->vma, vmf->address);
	struct kgo_view view = kgo_stack_get_view(vmf->vma);
	void *page = page_address(vmf->page);

	if (!kgo_view_restore_page(view, slot, vmf->address, page))
		clear_page(page);
	else if (!view.snapshot)
		kgo_restore_limit_report_page(kgo_file_get_sched(vmf->vma->vm_file));
}

static vm_fault_t kgo_stack_handle_write(struct vm_fault *vmf)
{
	vmf->page = kgo_source_page_get();
	if (!vmf->page)
		return VM_FAULT_OOM;
	kgo_stack_fill_page(vmf);
	return VM_FAULT_LOCKED;
}

/*
 * Returns true for a read by ptrace() or through /proc/PID/mem, which calls ->access() if the fault
 * fails. process_vm_readv() does not, and differs in that it allows a retry.
 */
static bool kgo_fault_is_from_debugger(struct vm_fault *vmf)
{
	return (vmf->flags & (FAULT_FLAG_REMOTE | FAULT_FLAG_ALLOW_RETRY)) == FAULT_FLAG_REMOTE &&
	       current->mm && current->mm != vmf->vma->vm_mm;
}

/*
 * A write nearly always follows the read that restores a page, and its copy-on-write would flush the
 * TLB of every CPU that runs the process. So this handles the read as a write. It returns 0 if the
 * mapping or a protection key forbids that.
 */
static vm_fault_t kgo_stack_restore_writable(struct vm_fault *vmf)
{
	unsigned int flags = (vmf->flags & ~FAULT_FLAG_USER) | FAULT_FLAG_WRITE;
	vm_fault_t ret;

	if (!(vmf->flags & FAULT_FLAG_USER) || !(vmf->vma->vm_flags & VM_WRITE))
		return 0;
	ret = handle_mm_fault(vmf->vma, vmf->address, flags, NULL);
	if (ret & VM_FAULT_SIGSEGV)
		return 0;
	return ret & (VM_FAULT_ERROR | VM_FAULT_RETRY) ?: VM_FAULT_NOPAGE;
}

/* The current thread may belong to another process, in another cgroup. */
static struct page *kgo_alloc_page_for(struct mm_struct *mm)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(mm);
	struct mem_cgroup *old_memcg = set_active_memcg(memcg);
	struct page *page = alloc_page(GFP_KERNEL_ACCOUNT);

	set_active_memcg(old_memcg);
	mem_cgroup_put(memcg);
	return page;
}

static vm_fault_t kgo_stack_handle_read(struct vm_fault *vmf)
{
	vm_fault_t ret;

	/* A core dump then calls ->access(), or writes a hole. */
	if (current->flags & PF_DUMPCORE)
		return VM_FAULT_SIGBUS;
	/* An allocated page stays pinned by the mapping, so zeros come from the zero page. */
	if (!kgo_stack_read_recorded_page(vmf->vma, vmf->address, NULL))
		return kgo_map_zero_page(vmf);
	if (kgo_fault_is_from_debugger(vmf))
		return VM_FAULT_SIGBUS;
	ret = kgo_stack_restore_writable(vmf);
	if (ret)
		return ret;
	vmf->page = kgo_alloc_page_for(vmf->vma->vm_mm);
	if (!vmf->page)
		return VM_FAULT_OOM;
	kgo_stack_fill_page(vmf);
	return 0;
}

/* The reference to the file keeps the scheduler and the module alive after the unlock. */
static vm_fault_t kgo_stack_recompact_and_retry(struct vm_fault *vmf)
{
	struct file *file = get_file(vmf->vma->vm_file);

	release_fault_lock(vmf);
	kgo_recompact_stacks(kgo_file_get_sched(file), file);
	fput(file);
	return VM_FAULT_RETRY;
}

static vm_fault_t kgo_stack_fault(struct vm_fault *vmf)
{
	struct kgo_sched *sched = kgo_file_get_sched(vmf->vma->vm_file);

	if (kgo_arena_is_guard(vmf->pgoff))
		return VM_FAULT_SIGSEGV;
	if (sched && sched->mm == vmf->vma->vm_mm && kgo_restore_limit_is_reached(sched)) {
		/* A fault from user mode holds no lock but the one that it may release. */
		if ((vmf->flags & FAULT_FLAG_USER) && fault_flag_allow_retry_first(vmf->flags))
			return kgo_stack_recompact_and_retry(vmf);
		kgo_restore_limit_report_excess(sched);
	}
	return vmf->flags & FAULT_FLAG_WRITE ? kgo_stack_handle_write(vmf) :
					       kgo_stack_handle_read(vmf);
}

/* Defining ->map_pages lets faults run under the per-VMA lock instead of mmap_lock. */
static vm_fault_t kgo_stack_map_pages(struct vm_fault *vmf, pgoff_t first, pgoff_t last)
{
	return 0;
}

/* Copies @len bytes within one page from the record. Returns @len or a negative errno. */
static int kgo_stack_read_record(struct vm_area_struct *vma, unsigned long addr, void *buf, int len)
{
	void *page = (void *)__get_free_page(GFP_KERNEL);
	bool found;

	if (!page)
		return -ENOMEM;
	found = kgo_stack_read_recorded_page(vma, addr, page);
	if (found)
		memcpy(buf, page + offset_in_page(addr), len);
	free_page((unsigned long)page);
	return found ? len : -EFAULT;
}

/*
 * Called when a debugger's access has faulted. It reads a compacted stack without restoring it.
 *
 * gcore copies a VMA up to the first read error, so a guard region reads as zeros, unless that would
 * make it copy gigabytes of untouched stack.
 */
static int kgo_stack_access(struct vm_area_struct *vma, unsigned long addr, void *buf, int len,
			    int write)
{
	if (write)
		return -EFAULT;
	len = min_t(int, len, PAGE_SIZE - offset_in_page(addr));
	if (!kgo_arena_is_guard(linear_page_index(vma, addr)))
		return kgo_stack_read_record(vma, addr, buf, len);
	if (vma->vm_end - vma->vm_start > SZ_256M)
		return -EFAULT;
	memset(buf, 0, len);
	return len;
}

/* Records are found by address, so an arena cannot move. */
static int kgo_stack_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

/*
 * Called for the new VMA of a split or a fork. A fork takes a snapshot of the records. Only such an
 * inherited VMA has ->close(), which would prevent the merging that compaction relies on.
 */
static void kgo_stack_open(struct vm_area_struct *vma)
{
	struct kgo_sched *sched = kgo_file_get_sched(vma->vm_file);
	struct kgo_snapshot *snapshot = vma->vm_private_data;

	if (snapshot || (sched && current->mm == sched->mm && vma->vm_mm != sched->mm)) {
		vma->vm_private_data =
			kgo_snapshot_get((struct kgo_view){ sched->stack_store, snapshot });
		vma->vm_ops = &kgo_inherited_stack_ops;
	}
}

static void kgo_stack_close(struct vm_area_struct *vma)
{
	kgo_snapshot_put(kgo_stack_get_view(vma));
}

static const struct vm_operations_struct kgo_stack_ops = {
	.open = kgo_stack_open,
	.may_split = kgo_compact_may_split,
	.mremap = kgo_stack_mremap,
	.fault = kgo_stack_fault,
	.map_pages = kgo_stack_map_pages,
	.access = kgo_stack_access,
};

static const struct vm_operations_struct kgo_inherited_stack_ops = {
	.open = kgo_stack_open,
	.close = kgo_stack_close,
	.mremap = kgo_stack_mremap,
	.fault = kgo_stack_fault,
	.map_pages = kgo_stack_map_pages,
	.access = kgo_stack_access,
};

bool kgo_vma_is_arena(struct vm_area_struct *vma)
{
	return vma->vm_ops == &kgo_stack_ops || vma->vm_ops == &kgo_inherited_stack_ops;
}

/*
 * Returns the size in bytes of the contiguous resident pages from the address @top downwards, or 0
 * if @top is not in a stack arena.
 */
unsigned long kgo_stack_get_resident_size(struct mm_struct *mm, unsigned long top)
{
	struct vm_area_struct *vma = vma_lookup(mm, top);
	unsigned long size = 0;

	if (!vma || !kgo_vma_is_arena(vma))
		return 0;
	while (size <= top - vma->vm_start && kgo_page_is_resident(mm, (top & PAGE_MASK) - size))
		size += PAGE_SIZE;
	return size;
}

/* It sets no flag in the owner's @vma, since a VMA whose flags differ from mmap()'s is not merged. */
int kgo_stack_mmap(struct vm_area_struct *vma)
{
	struct kgo_sched *sched = kgo_file_get_sched(vma->vm_file);
	u64 slot_size = kgo_arena_get_slot_size(vma->vm_pgoff);
	u64 end = kgo_arena_get_offset(vma->vm_pgoff) + vma->vm_end - vma->vm_start;

	if ((vma->vm_flags & VM_MAYSHARE) || slot_size <= KGO_STACK_GUARD ||
	    !PAGE_ALIGNED(slot_size) || end > KGO_ARENA_MAX_SIZE)
		return -EINVAL;
	/* Linux 6.1 could otherwise merge an inherited VMA into this one, and skip its ->close(). */
	if (sched && vma->vm_mm != sched->mm)
		vm_flags_set(vma, VM_DONTEXPAND);
	vma->vm_ops = &kgo_stack_ops;
	return 0;
}

int kgo_stacks_init(void)
{
	int err = kgo_records_init();

	if (err)
		return err;
	kgo_lru_drain_init();
	err = kgo_source_pages_init();
	if (err)
		kgo_records_exit();
	return err;
}

void kgo_stacks_exit(void)
{
	kgo_lru_drain_exit();
	kgo_source_pages_exit();
	kgo_records_exit();
}
