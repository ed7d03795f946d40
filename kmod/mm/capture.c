// SPDX-License-Identifier: GPL-2.0
/*
 * Takes references to the mapped pages of a slot, which is about to be unmapped. A module cannot
 * flush the TLB, so threads may write to those pages until then; the raw record sees such writes. A
 * write through another reference, such as DMA, could come later, so a page that has one is refused.
 *
 * The caller holds the write locks of the address space and of the VMA. They exclude page faults,
 * and keep the page tables from being freed. No page table walker is exported by all kernels.
 */

#include "kmod/core/compat.h"
#include "kmod/mm/capture.h"

struct kgo_walk {
	struct mm_struct *mm;
	/* Called under the PTE lock for each entry that is not empty. Nonzero ends the walk. */
	int (*visit)(struct kgo_walk *walk, unsigned long address, pte_t *ptep);
	unsigned long slot_start;
	unsigned long first_address; /* of the anonymous pages */
	u32 page_count; /* likewise */
	struct kgo_record *raw;
};

/* Returns the PMD entry for @address, or NULL if it has no page table. */
static pmd_t *kgo_find_pmd(struct mm_struct *mm, unsigned long address)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d = pgd_none(READ_ONCE(*pgd)) ? NULL : p4d_offset(pgd, address);
	pud_t *pud = !p4d || p4d_none(READ_ONCE(*p4d)) ? NULL : pud_offset(p4d, address);
	pmd_t *pmd = !pud || pud_none(READ_ONCE(*pud)) ? NULL : pmd_offset(pud, address);

	/* An arena has no ->huge_fault() and no page cache, so it has no huge pages. */
	return !pmd || pmd_none(READ_ONCE(*pmd)) ? NULL : pmd;
}

static int kgo_walk_page_table(struct kgo_walk *walk, pmd_t *pmd, unsigned long address,
			       unsigned long end)
{
	spinlock_t *lock = pte_lockptr(walk->mm, pmd);
	pte_t *ptep = pte_offset_kernel(pmd, address);
	int err = 0;

	spin_lock(lock);
	for (; !err && address < end; address += PAGE_SIZE, ptep++) {
		if (!pte_none(ptep_get(ptep)))
			err = walk->visit(walk, address, ptep);
	}
	spin_unlock(lock);
	return err;
}

static int kgo_walk_range(struct kgo_walk *walk, unsigned long address, unsigned long end)
{
	int err = 0;

	mmap_assert_write_locked(walk->mm);
	while (!err && address < end) {
		unsigned long table_end = pmd_addr_end(address, end);
		pmd_t *pmd = kgo_find_pmd(walk->mm, address);

		if (pmd) {
			err = kgo_walk_page_table(walk, pmd, address, table_end);
			cond_resched();
		}
		address = table_end;
	}
	return err;
}

static int kgo_refuse_entry(struct kgo_walk *walk, unsigned long address, pte_t *ptep)
{
	return -EBUSY;
}

bool kgo_range_is_unmapped(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct kgo_walk walk = { .mm = mm, .visit = kgo_refuse_entry };

	return !kgo_walk_range(&walk, start, end);
}

/* Returns an ERR_PTR() if @pte cannot be captured, or NULL if it need not be. */
static struct page *kgo_get_capturable_page(pte_t pte)
{
	struct page *page;

	/* A swap or migration entry. */
	if (!pte_present(pte))
		return ERR_PTR(-EBUSY);
	/* The zero page, and a page that a read fault has restored, equal the existing record. */
	if (pte_special(pte) || !PageAnon(pte_page(pte)))
		return NULL;
	page = pte_page(pte);
	if (PageCompound(page))
		return ERR_PTR(-EBUSY);
	if (page_ref_count(page) != kgo_page_get_map_count(page))
		return ERR_PTR(PageLRU(page) ? -EBUSY : -EAGAIN);
	return page;
}

static int kgo_count_page(struct kgo_walk *walk, unsigned long address, pte_t *ptep)
{
	struct page *page = kgo_get_capturable_page(ptep_get(ptep));

	if (!IS_ERR_OR_NULL(page) && !walk->page_count++)
		walk->first_address = address;
	return PTR_ERR_OR_ZERO(page);
}

static int kgo_capture_page(struct kgo_walk *walk, unsigned long address, pte_t *ptep)
{
	struct page *page;

	if (pte_present(ptep_get(ptep)) && pte_write(ptep_get(ptep)))
		ptep_set_wrprotect(walk->mm, address, ptep);
	/*
	 * Pairs with the atomic increment in GUP-fast, which then rereads the PTE: either the count
	 * below includes its reference, or it falls back to the slow path and waits for the mmap lock.
	 */
	smp_mb();
	page = kgo_get_capturable_page(ptep_get(ptep));
	if (IS_ERR_OR_NULL(page))
		return PTR_ERR_OR_ZERO(page);
	if (walk->raw->page_count == walk->page_count)
		return -EBUSY;
	get_page(page);
	kgo_record_add_page(walk->raw, (address - walk->slot_start) >> PAGE_SHIFT, page);
	return 0;
}

/**
 * kgo_capture_slot() - make a raw record of a slot
 * @mm: the address space
 * @slot: the slot, which lies within one VMA
 * @old: the slot's existing record, or NULL
 *
 * Return: the record; NULL if the slot equals @old; or an ERR_PTR(). The error is -EAGAIN if a page
 * is not on an LRU list yet, so that a per-CPU batch has a reference to it.
 */
struct kgo_record *kgo_capture_slot(struct mm_struct *mm, struct kgo_slot slot,
				    const struct kgo_record *old)
{
	struct kgo_walk walk = { .mm = mm, .visit = kgo_count_page, .slot_start = slot.start };
	int err = kgo_walk_range(&walk, slot.start + KGO_STACK_GUARD, slot.start + slot.size);

	if (err || !walk.page_count)
		return ERR_PTR(err);
	walk.raw = kgo_record_alloc_raw(walk.page_count + (old ? old->page_count : 0),
					KGO_GFP_OPTIONAL);
	if (!walk.raw)
		return ERR_PTR(-ENOMEM);
	walk.visit = kgo_capture_page;
	err = kgo_walk_range(&walk, walk.first_address, slot.start + slot.size);
	if (!err && walk.raw->page_count != walk.page_count)
		err = -EBUSY;
	if (!err && old)
		err = kgo_record_inherit_pages(walk.raw, old, slot.start);
	if (err) {
		kgo_record_free(walk.raw);
		return ERR_PTR(err);
	}
	return walk.raw;
}

/* Returns the entry of the raw record for the page that *@ptep maps, or NULL. */
static struct kgo_record_page *kgo_find_captured_page(struct kgo_walk *walk, unsigned long address,
						      pte_t *ptep)
{
	u32 position = kgo_record_find_page(walk->raw, (address - walk->slot_start) >> PAGE_SHIFT);
	struct kgo_record_page *entry = &walk->raw->pages[position];
	pte_t pte = ptep_get(ptep);

	if (position == walk->raw->page_count || !pte_present(pte))
		return NULL;
	return entry->location == pte_pfn(pte) ? entry : NULL;
}

static int kgo_seal_page(struct kgo_walk *walk, unsigned long address, pte_t *ptep)
{
	struct kgo_record_page *entry = kgo_find_captured_page(walk, address, ptep);
	struct page *page = entry ? pte_page(ptep_get(ptep)) : NULL;
	/* The mapping's and the record's. While the count is frozen, GUP-fast gets no other. */
	const int reference_count = 2;

	if (!page || !PageAnonExclusive(page))
		return 0;
	if (!page_ref_freeze(page, reference_count))
		return -EBUSY;
	ClearPageAnonExclusive(page);
	page_ref_unfreeze(page, reference_count);
	entry->was_exclusive = true;
	return 0;
}

static int kgo_unseal_page(struct kgo_walk *walk, unsigned long address, pte_t *ptep)
{
	struct kgo_record_page *entry = kgo_find_captured_page(walk, address, ptep);

	if (entry && entry->was_exclusive)
		SetPageAnonExclusive(pte_page(ptep_get(ptep)));
	return 0;
}

static int kgo_walk_captured_pages(struct kgo_walk *walk, struct kgo_slot slot)
{
	walk->slot_start = slot.start;
	return kgo_walk_range(walk,
			      slot.start + (unsigned long)walk->raw->pages[0].index * PAGE_SIZE,
			      slot.start + slot.size);
}

/*
 * GUP-fast can still pin a write-protected page for reading, and a device with a long-term pin would
 * then miss all later writes to the stack. It does not pin a page that is marked as possibly shared,
 * so this marks those in @raw, the result of kgo_capture_slot(). Returns 0 or -EBUSY.
 *
 * A write fault would copy such a page, and lose a write through a stale TLB entry. So before it
 * releases the mmap lock, the caller must unmap @slot or call kgo_unseal_slot().
 */
int kgo_seal_slot(struct mm_struct *mm, struct kgo_slot slot, struct kgo_record *raw)
{
	struct kgo_walk walk = { .mm = mm, .visit = kgo_seal_page, .raw = raw };

	return kgo_walk_captured_pages(&walk, slot);
}

void kgo_unseal_slot(struct mm_struct *mm, struct kgo_slot slot, struct kgo_record *raw)
{
	struct kgo_walk walk = { .mm = mm, .visit = kgo_unseal_page, .raw = raw };

	kgo_walk_captured_pages(&walk, slot);
}
