// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the pages of stack arenas that have been written, in time proportional to the slots and
 * the page tables that exist. Linux exports no walker of page tables.
 */

#include <linux/mm.h>
#include <linux/sched.h>

#include "kmod/mm/arena.h"
#include "kmod/mm/stack.h"
#include "kmod/mm/used_pages.h"

/* Returns the first address in [@address, @end) whose entry under @pmd is used, or else @end. */
static unsigned long kgo_find_used_pte(pmd_t *pmd, unsigned long address, unsigned long end)
{
	pmd_t table;

	/* madvise() can free an empty table without mmap_lock, after a grace period. */
	rcu_read_lock();
	table = READ_ONCE(*pmd);
	if (!pmd_present(table) || pmd_bad(table))
		address = end;
	for (; address < end; address += PAGE_SIZE) {
		pte_t pte = READ_ONCE(*pte_offset_kernel(&table, address));

		/* The zero page is special. A page that is swapped out is used. */
		if (pte_present(pte) ? !pte_special(pte) : !pte_none(pte))
			break;
	}
	rcu_read_unlock();
	return address;
}

/* Returns the PMD entry of @address, or NULL. Sets *@next to the end of what that result covers. */
static pmd_t *kgo_find_pmd(struct mm_struct *mm, unsigned long address, unsigned long end,
			   unsigned long *next)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d;
	pud_t *pud;

	*next = pgd_addr_end(address, end);
	if (pgd_none(READ_ONCE(*pgd)))
		return NULL;
	p4d = p4d_offset(pgd, address);
	*next = p4d_addr_end(address, *next);
	if (p4d_none(READ_ONCE(*p4d)))
		return NULL;
	pud = pud_offset(p4d, address);
	*next = pud_addr_end(address, *next);
	if (pud_none(READ_ONCE(*pud)))
		return NULL;
	*next = pmd_addr_end(address, *next);
	return pmd_offset(pud, address);
}

/* Returns the first page of @vma in [@address, @end) whose entry is used, or else @end. */
static unsigned long kgo_find_mapped_page(struct vm_area_struct *vma, unsigned long address,
					  unsigned long end)
{
	while (address < end) {
		unsigned long next;
		pmd_t *pmd = kgo_find_pmd(vma->vm_mm, address, end, &next);

		address = pmd ? kgo_find_used_pte(pmd, address, next) : next;
		if (address < next)
			break;
		cond_resched();
	}
	return address;
}

/* Returns the first mapped or compacted page of @vma in [@address, @end), or else @end. */
static unsigned long kgo_find_used_page(struct vm_area_struct *vma, unsigned long address,
					unsigned long end)
{
	while (address < end) {
		struct kgo_slot slot = kgo_arena_get_slot(vma, address);
		unsigned long next = min(PAGE_ALIGN(slot.start + slot.size), end);
		unsigned long recorded = PAGE_ALIGN(kgo_stack_find_recorded_page(vma, address));

		address = kgo_find_mapped_page(vma, address, clamp(recorded, address, next));
		if (address < next)
			break;
	}
	return address;
}

static struct vm_area_struct *kgo_lookup_arena(unsigned long address)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);

	return vma && kgo_vma_is_arena(vma) ? vma : NULL;
}

bool kgo_address_is_in_arena(unsigned long address)
{
	bool found;

	mmap_read_lock(current->mm);
	found = kgo_lookup_arena(address);
	mmap_read_unlock(current->mm);
	return found;
}

/*
 * Sets *@run to the first run of used pages in [@start, @end), within the arena at @start. Returns
 * false if there is none.
 */
bool kgo_find_used_pages(unsigned long start, unsigned long end, struct kgo_page_run *run)
{
	struct vm_area_struct *vma;

	mmap_read_lock(current->mm);
	vma = kgo_lookup_arena(start);
	end = vma ? min(end, vma->vm_end) : start;
	run->start = kgo_find_used_page(vma, start, end);
	run->end = run->start;
	while (run->end < end &&
	       kgo_find_used_page(vma, run->end, run->end + PAGE_SIZE) == run->end)
		run->end += PAGE_SIZE;
	mmap_read_unlock(current->mm);
	return run->start < run->end;
}
