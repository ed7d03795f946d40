/* SPDX-License-Identifier: GPL-2.0 */
/* Stack arenas with guard regions. */
#ifndef _KGO_MM_STACK_H
#define _KGO_MM_STACK_H

#include <linux/mm_types.h>

int kgo_stacks_init(void);
void kgo_stacks_exit(void);
unsigned long kgo_stack_find_recorded_page(struct vm_area_struct *vma, unsigned long address);
unsigned long kgo_stack_get_resident_size(struct mm_struct *mm, unsigned long top);
bool kgo_vma_is_arena(struct vm_area_struct *vma);
int kgo_stack_mmap(struct vm_area_struct *vma);

#endif
