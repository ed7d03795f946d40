// SPDX-License-Identifier: GPL-2.0
/* Tells the library whether another process could wake a futex, which no system call does. */

#include <linux/mm.h>

#include "kmod/mm/sharing.h"

/* Implements KGO_IOC_IS_PRIVATE. Returns 1 if @address is in a private mapping, 0 or -EINTR. */
int kgo_address_is_private(unsigned long address)
{
	struct vm_area_struct *vma;
	bool is_private;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	vma = vma_lookup(current->mm, address);
	is_private = vma && !(vma->vm_flags & VM_MAYSHARE);
	mmap_read_unlock(current->mm);
	return is_private;
}
