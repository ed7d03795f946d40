// SPDX-License-Identifier: GPL-2.0
/*
 * KGO_IOC_POPULATE. It saves an exception, a lock and a VMA lookup for each page. madvise() would
 * need a call for each stack.
 */

#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "kmod/mm/populate.h"
#include "kmod/mm/stack.h"

/* Write-faults the @size bytes below @top. *@vma caches the arena between calls. */
static int kgo_populate_stack(struct vm_area_struct **vma, unsigned long top, unsigned long size)
{
	if (!PAGE_ALIGNED(top))
		return -EINVAL;
	for (unsigned long address = top - size; address != top; address += PAGE_SIZE) {
		vm_fault_t result;

		if (!*vma || address < (*vma)->vm_start || address >= (*vma)->vm_end)
			*vma = vma_lookup(current->mm, address);
		if (!*vma || !kgo_vma_is_arena(*vma) || !((*vma)->vm_flags & VM_WRITE))
			return -EFAULT;
		/* Without FAULT_FLAG_ALLOW_RETRY, this keeps mmap_lock, so *@vma stays valid. */
		result = handle_mm_fault(*vma, address, FAULT_FLAG_WRITE, NULL);
		if (result & VM_FAULT_ERROR)
			return vm_fault_to_errno(result, 0);
	}
	return 0;
}

int kgo_populate_stacks(const struct kgo_populate __user *uargs)
{
	struct vm_area_struct *vma = NULL;
	struct kgo_populate args;
	int err = 0;

	if (copy_from_user(&args, uargs, sizeof(args)))
		return -EFAULT;
	if (args.count > KGO_MAX_POPULATE_STACKS || args.size > KGO_MAX_POPULATE_SIZE ||
	    !PAGE_ALIGNED(args.size))
		return -EINVAL;
	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	for (u32 i = 0; i < args.count && !err; i++)
		err = kgo_populate_stack(&vma, args.tops[i], args.size);
	mmap_read_unlock(current->mm);
	return err;
}
