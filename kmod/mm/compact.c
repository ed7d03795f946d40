// SPDX-License-Identifier: GPL-2.0
/*
 * Compacts and discards stacks. Mapping a run of adjacent slots again, with the same file and
 * offsets, frees their pages and page tables, and the new VMA merges with its neighbours. The pages
 * must be saved under the same hold of the mmap lock, or a write in between would be lost. Two
 * hooks run there before the unmapping, and can cancel it:
 *
 *	kgo_run_remap()
 *	  vm_mmap(MAP_FIXED)			takes the mmap write lock
 *	    kgo_compact_get_unmapped_area()
 *	      kgo_run_prepare()			stores a raw record of each slot
 *	    kgo_compact_may_split()		shuts out pins, after the checks that can fail
 *	    unmaps, and flushes the TLB		the pages no longer change
 *	  kgo_run_encode()			replaces each raw record
 *
 * So compacting a running task is safe, and merely wasteful.
 */

#include <linux/mman.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "kmod/core/g_table.h"
#include "kmod/mm/capture.h"
#include "kmod/mm/compact.h"
#include "kmod/mm/lru_drain.h"
#include "kmod/mm/stack_store.h"
#include "kmod/mm/unwind.h"

#define KGO_ARENA_MAP_FLAGS (MAP_PRIVATE | MAP_NORESERVE)
/* A mapping with other flags, from mlock() or mprotect() for example, would not be reproduced. */
#define KGO_ARENA_VM_FLAGS (VM_READ | VM_WRITE | VM_MAYREAD | VM_MAYWRITE | VM_NORESERVE)
#define KGO_ARENA_OPTIONAL_VM_FLAGS (VM_EXEC | VM_MAYEXEC | VM_SOFTDIRTY)

/* A run ends once it has decoded about this many pages of earlier records. */
#define KGO_MAX_INHERITED_PAGES 256

struct kgo_stack {
	unsigned long top; /* the address of its struct kgo_stack_top */
	struct kgo_wait_id wait;
	struct kgo_record *raw; /* from kgo_run_prepare() until kgo_run_encode() */
};

/* Stacks in adjacent slots of one VMA, which one mmap() replaces. */
struct kgo_run {
	struct kgo_stack *stacks;
	u32 count;
	struct kgo_slot first_slot;
	/* The range to map. It includes adjacent empty pages, so that it covers whole page tables. */
	unsigned long start, end;
	u64 offset_bias; /* the mmap offset of an address, minus that address */
	bool is_executable;
	bool is_prepared; /* kgo_run_prepare() has let mmap() proceed */
	bool is_sealed; /* so has kgo_compact_may_split() */
	bool has_shrunk; /* kgo_run_prepare() has cancelled mmap(), and removed the cause */
};

struct kgo_compactor {
	struct kgo_store store;
	struct mutex lock; /* protects the fields below, and serializes changes to @store */
	struct kgo_unwinder unwinder;
	struct file *file;
	u32 flags; /* KGO_COMPACT_* */
	u64 unknown_pc; /* ends the batch; see KGO_COMPACT_QUERY_RULES */
	struct task_struct *mapper; /* the thread that is in vm_mmap() for @run, or NULL */
	struct kgo_run run;
	u32 stack_count;
	struct kgo_stack stacks[KGO_COMPACT_BATCH];
};

static struct kgo_compactor *kgo_sched_get_compactor(struct kgo_sched *sched)
{
	return container_of(sched->stack_store, struct kgo_compactor, store);
}

int kgo_compactor_create(struct kgo_sched *sched)
{
	struct kgo_compactor *compactor = kzalloc(sizeof(*compactor), GFP_KERNEL_ACCOUNT);

	if (!compactor)
		return -ENOMEM;
	mutex_init(&compactor->lock);
	kgo_store_init(&compactor->store);
	sched->stack_store = &compactor->store;
	return 0;
}

void kgo_compactor_destroy(struct kgo_sched *sched)
{
	if (!sched->stack_store)
		return;
	kgo_store_destroy(sched->stack_store);
	kgo_unwinder_clear(&kgo_sched_get_compactor(sched)->unwinder);
	kfree(kgo_sched_get_compactor(sched));
}

static struct kgo_slot kgo_run_get_slot(const struct kgo_run *run, u32 index)
{
	struct kgo_slot slot = run->first_slot;

	slot.start += index * slot.size;
	return slot;
}

static unsigned long kgo_run_get_slots_end(const struct kgo_run *run)
{
	return kgo_run_get_slot(run, run->count).start;
}

static u64 kgo_vma_get_offset_bias(struct vm_area_struct *vma)
{
	return ((u64)vma->vm_pgoff << PAGE_SHIFT) - vma->vm_start;
}

/* Returns the VMA at @address if it maps an arena of @file, or else NULL. */
static struct vm_area_struct *kgo_find_arena(struct file *file, unsigned long address)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);

	if (!vma || vma->vm_file != file || !kgo_arena_get_slot_size(vma->vm_pgoff))
		return NULL;
	/* mremap() can grow a VMA into offsets that encode another slot size. */
	if (!PAGE_ALIGNED(kgo_arena_get_slot_size(vma->vm_pgoff)) ||
	    kgo_arena_get_offset(vma->vm_pgoff) + vma->vm_end - vma->vm_start > KGO_ARENA_MAX_SIZE)
		return NULL;
	return kgo_arena_get_slot_size(vma->vm_pgoff) >> PAGE_SHIFT >> KGO_PAGE_INDEX_BITS ? NULL :
											     vma;
}

/* Returns true if mapping the range of @run again would change nothing about @vma. */
static bool kgo_run_can_remap(const struct kgo_run *run, struct vm_area_struct *vma)
{
	return vma && vma->vm_start <= run->start && run->end <= vma->vm_end &&
	       kgo_vma_get_offset_bias(vma) == run->offset_bias &&
	       (vma->vm_flags & ~KGO_ARENA_OPTIONAL_VM_FLAGS) == KGO_ARENA_VM_FLAGS &&
	       !!(vma->vm_flags & VM_EXEC) == run->is_executable && !kgo_vma_has_policy(vma) &&
	       !(vma->vm_mm->def_flags & VM_LOCKED);
}

static bool kgo_run_covers_vma(const struct kgo_run *run, struct vm_area_struct *vma)
{
	return run->start == vma->vm_start && run->end == vma->vm_end;
}

/*
 * Sets up the longest run that starts with @stacks[0], of at most @max_count stacks. Returns 0,
 * -EFAULT if that stack is in no arena, or -EBUSY if @run has only its slot and cannot be remapped.
 */
static int kgo_run_init(struct kgo_run *run, struct file *file, struct kgo_stack *stacks,
			u32 max_count)
{
	struct vm_area_struct *vma = kgo_find_arena(file, stacks->top);

	*run = (struct kgo_run){ .stacks = stacks, .count = 1 };
	if (!vma)
		return -EFAULT;
	run->first_slot = kgo_arena_get_slot(vma, stacks->top);
	run->start = run->first_slot.start;
	run->end = kgo_run_get_slots_end(run);
	run->offset_bias = kgo_vma_get_offset_bias(vma);
	run->is_executable = vma->vm_flags & VM_EXEC;
	if (run->start > stacks->top || !kgo_run_can_remap(run, vma))
		return -EBUSY;

	while (run->count < max_count && stacks[run->count].top - run->end < run->first_slot.size &&
	       run->end + run->first_slot.size <= vma->vm_end) {
		run->count++;
		run->end += run->first_slot.size;
	}
	/* The first page table of a large slot is the last one of its neighbour, which frees it. */
	if (run->first_slot.size < 2 * PMD_SIZE)
		run->start = max(round_down(run->start, PMD_SIZE), vma->vm_start);
	run->end = min(round_up(run->end, PMD_SIZE), vma->vm_end);
	/* Linux must split the VMA, so leave its first page, which is a guard or a neighbour's. */
	if (kgo_run_covers_vma(run, vma))
		run->start += PAGE_SIZE;
	return 0;
}

/* Removes the pages of neighbouring slots from the range of @run, unless they are all unmapped. */
static void kgo_run_exclude_neighbours(struct kgo_run *run)
{
	if (!kgo_range_is_unmapped(current->mm, run->start, run->first_slot.start)) {
		run->start = run->first_slot.start;
		run->has_shrunk = true;
	}
	if (!kgo_range_is_unmapped(current->mm, kgo_run_get_slots_end(run), run->end)) {
		run->end = kgo_run_get_slots_end(run);
		run->has_shrunk = true;
	}
}

/* Returns -ENODATA, and sets *@unknown_pc, if the library must first add a rule. */
static int kgo_stack_capture(struct kgo_compactor *compactor, struct kgo_stack *stack,
			     struct kgo_slot slot, const struct kgo_record *old, u64 *unknown_pc)
{
	struct kgo_record *raw = kgo_capture_slot(current->mm, slot, old);
	unsigned long live_offset;

	if (IS_ERR_OR_NULL(raw))
		return PTR_ERR_OR_ZERO(raw);
	stack->raw = raw;
	raw->wait = stack->wait;
	live_offset = kgo_unwinder_find_live_offset(&compactor->unwinder, raw, slot, stack->top,
						    unknown_pc);
	if (*unknown_pc && (compactor->flags & KGO_COMPACT_QUERY_RULES))
		return -ENODATA;
	return kgo_record_is_worth_encoding(raw, slot.start, live_offset) ? 0 : -E2BIG;
}

/* Frees the raw records, which are not in the store, of the stacks of @run from index @first. */
static void kgo_run_release(struct kgo_run *run, u32 first)
{
	for (struct kgo_stack *stack = run->stacks + first; stack < run->stacks + run->count;
	     stack++) {
		kgo_record_free(stack->raw);
		stack->raw = NULL;
	}
}

/* Captures all stacks of the run, or none. If one is refused, the run shrinks to end before or at it. */
static int kgo_run_capture(struct kgo_compactor *compactor)
{
	struct kgo_run *run = &compactor->run;
	u32 inherited_count = 0;

	for (u32 i = 0; i < run->count; i++) {
		struct kgo_slot slot = kgo_run_get_slot(run, i);
		const struct kgo_record *old = kgo_store_get_newest(&compactor->store, slot);
		u64 unknown_pc = 0;
		int err = -E2BIG;

		if (inherited_count < KGO_MAX_INHERITED_PAGES)
			err = kgo_stack_capture(compactor, &run->stacks[i], slot, old, &unknown_pc);
		if (err == -ENODATA && !i)
			compactor->unknown_pc = unknown_pc;
		if (err) {
			kgo_run_release(run, 0);
			run->has_shrunk = i;
			run->count = max(i, 1U);
			run->end = min(run->end, round_up(kgo_run_get_slots_end(run), PMD_SIZE));
			return err;
		}
		inherited_count += old && run->stacks[i].raw ? old->page_count : 0;
	}
	return 0;
}

static int kgo_run_publish(struct kgo_run *run, struct kgo_store *store)
{
	for (u32 i = 0; i < run->count; i++) {
		struct kgo_stack *stack = &run->stacks[i];

		if (!stack->raw) {
			kgo_store_set_compacted(store, kgo_run_get_slot(run, i), stack->wait);
		} else if (kgo_store_add(store, kgo_run_get_slot(run, i), stack->raw)) {
			kgo_run_release(run, i);
			return -ENOMEM;
		}
	}
	return 0;
}

/* mmap() then fails although it adds no page, on Linux 6.12 only after kgo_compact_may_split(). */
static bool kgo_current_exceeds_mapping_limits(void)
{
	return current->mm->total_vm > rlimit(RLIMIT_AS) >> PAGE_SHIFT ||
	       current->mm->data_vm > rlimit(RLIMIT_DATA) >> PAGE_SHIFT;
}

/* Called under the mmap write lock. Returns 0 if the range of the run may be unmapped. */
static int kgo_run_prepare(struct kgo_compactor *compactor)
{
	struct kgo_run *run = &compactor->run;
	struct vm_area_struct *vma = kgo_find_arena(compactor->file, run->start);

	if (!kgo_run_can_remap(run, vma) || kgo_run_covers_vma(run, vma))
		return -EBUSY;
	if (kgo_current_exceeds_mapping_limits())
		return -ENOMEM;
	kgo_vma_exclude_faults(vma);
	kgo_run_exclude_neighbours(run);
	if (run->has_shrunk)
		return -EBUSY;
	if (compactor->flags & KGO_COMPACT_DISCARD)
		return 0;
	return kgo_run_capture(compactor) ?: kgo_run_publish(run, &compactor->store);
}

/* Returns the compactor of @file if the current thread is in its kgo_run_remap(), or else NULL. */
static struct kgo_compactor *kgo_get_mapping_compactor(struct file *file)
{
	struct kgo_sched *sched = kgo_file_get_sched(file);
	struct kgo_compactor *compactor = sched ? kgo_sched_get_compactor(sched) : NULL;

	return compactor && READ_ONCE(compactor->mapper) == current ? compactor : NULL;
}

/* The device's ->get_unmapped_area(). It differs from the default only within kgo_run_remap(). */
unsigned long kgo_compact_get_unmapped_area(struct file *file, unsigned long address,
					    unsigned long size, unsigned long pgoff,
					    unsigned long flags)
{
	struct kgo_compactor *compactor = kgo_get_mapping_compactor(file);
	int err;

	if (!compactor)
		return kgo_get_default_unmapped_area(file, address, size, pgoff, flags);
	err = kgo_run_prepare(compactor);
	compactor->run.is_prepared = !err;
	return err ?: address;
}

/* Seals all captured stacks of @run, or none. */
static int kgo_run_seal(struct kgo_run *run)
{
	int err = 0;
	u32 i;

	for (i = 0; i < run->count && !err; i++) {
		if (run->stacks[i].raw)
			err = kgo_seal_slot(current->mm, kgo_run_get_slot(run, i),
					    run->stacks[i].raw);
	}
	while (err && i--) {
		if (run->stacks[i].raw)
			kgo_unseal_slot(current->mm, kgo_run_get_slot(run, i), run->stacks[i].raw);
	}
	return err;
}

/*
 * The ->may_split() of an arena. Within kgo_run_remap(), the limits of the process have been checked
 * by now, so mmap() can fail only in a small allocation, which takes an OOM kill.
 */
int kgo_compact_may_split(struct vm_area_struct *vma, unsigned long address)
{
	struct kgo_compactor *compactor = kgo_get_mapping_compactor(vma->vm_file);

	if (!compactor || compactor->run.is_sealed)
		return 0;
	compactor->run.is_sealed = true;
	return kgo_run_seal(&compactor->run);
}

static int kgo_run_map(const struct kgo_run *run, struct file *file, unsigned long flags)
{
	unsigned long protection = PROT_READ | PROT_WRITE | (run->is_executable ? PROT_EXEC : 0);
	unsigned long result = vm_mmap(file, run->start, run->end - run->start, protection,
				       KGO_ARENA_MAP_FLAGS | flags, run->offset_bias + run->start);

	return IS_ERR_VALUE(result) ? result : 0;
}

/* An mmap() that runs out of memory may already have unmapped the range of @run. */
static void kgo_run_repair(const struct kgo_run *run, struct file *file)
{
	bool is_mapped;

	kgo_run_map(run, file, MAP_FIXED_NOREPLACE);
	if (mmap_read_lock_killable(current->mm))
		return;
	is_mapped = kgo_find_arena(file, run->start);
	mmap_read_unlock(current->mm);
	if (!is_mapped) {
		pr_warn_ratelimited("kgo: killing process %d: out of memory to map its stacks\n",
				    task_tgid_nr(current));
		send_sig(SIGKILL, current, 1);
	}
}

/*
 * Encodes the raw records of the run. Unless @is_unmapped, the tasks may still be using those pages. A
 * record that cannot be encoded stays raw.
 */
static void kgo_run_encode(struct kgo_compactor *compactor, bool is_unmapped)
{
	struct kgo_store *store = &compactor->store;
	struct kgo_run *run = &compactor->run;

	for (u32 i = 0; i < run->count; i++) {
		struct kgo_stack *stack = &run->stacks[i];
		struct kgo_slot slot = kgo_run_get_slot(run, i);
		unsigned long live_offset = 0;
		struct kgo_record *record;
		u64 unknown_pc;

		if (!stack->raw)
			continue;
		if (is_unmapped)
			live_offset = kgo_unwinder_find_live_offset(
				&compactor->unwinder, stack->raw, slot, stack->top, &unknown_pc);
		record = kgo_record_encode(stack->raw, slot.start, live_offset);
		stack->raw = NULL;
		if (record)
			kgo_store_replace(store, slot, record);
		if (!is_unmapped)
			kgo_store_requeue_restored(store, slot);
	}
}

/* Compacts or discards the stacks of the run, which may shrink. Returns their common result. */
static int kgo_run_remap(struct kgo_compactor *compactor)
{
	struct kgo_run *run = &compactor->run;
	int err;

	WRITE_ONCE(compactor->mapper, current);
	do {
		run->has_shrunk = false;
		err = kgo_run_map(run, compactor->file, MAP_FIXED);
	} while (run->has_shrunk);
	WRITE_ONCE(compactor->mapper, NULL);
	if (err && run->is_prepared)
		kgo_run_repair(run, compactor->file);
	kgo_run_encode(compactor, !err);
	return err;
}

/* Processes the run that starts at @compactor->stacks[@first]. Returns its result. */
static int kgo_process_run(struct kgo_compactor *compactor, u32 first)
{
	bool is_discarding = compactor->flags & KGO_COMPACT_DISCARD;
	struct kgo_run *run = &compactor->run;
	int err;

	mmap_read_lock(current->mm);
	err = kgo_run_init(run, compactor->file, &compactor->stacks[first],
			   compactor->stack_count - first);
	mmap_read_unlock(current->mm);
	if (err == -EFAULT)
		return err;
	for (u32 i = 0; is_discarding && i < run->count; i++)
		kgo_store_remove(&compactor->store, kgo_run_get_slot(run, i));
	err = err ?: kgo_run_remap(compactor);
	/* A batch may also refer to a page that is on an LRU list, in order to activate it. */
	if (!is_discarding && (err == -EAGAIN || err == -EBUSY))
		kgo_lru_request_drain();
	if (err == -EAGAIN)
		kgo_store_requeue_restored(&compactor->store, run->first_slot);
	return err;
}

/*
 * Compacts or discards @compactor->stacks, and sets *@freed_mask to those whose pages it has freed.
 * Returns the number that it has processed.
 */
static u32 kgo_process_batch(struct kgo_compactor *compactor, struct file *file, u32 flags,
			     u64 *freed_mask)
{
	struct kgo_run *run = &compactor->run;
	u32 first;

	lockdep_assert_held(&compactor->lock);
	compactor->file = file;
	compactor->flags = flags;
	compactor->unknown_pc = 0;
	*freed_mask = 0;
	kgo_lru_drain_local();
	for (first = 0; first < compactor->stack_count && !fatal_signal_pending(current);
	     first += run->count) {
		if (!kgo_process_run(compactor, first))
			*freed_mask |= GENMASK_ULL(first + run->count - 1, first);
		if (compactor->unknown_pc)
			break;
	}
	compactor->stack_count = 0;
	return first;
}

/* Appends the stack of @g, which is G @index or NULL, to the batch. */
static void kgo_add_to_batch(struct kgo_compactor *compactor, struct kgo_g *g, u32 index)
{
	compactor->stacks[compactor->stack_count++] = (struct kgo_stack){
		.top = g ? READ_ONCE(g->stack) : 0,
		.wait = { .g = index, .since = g ? READ_ONCE(g->since) : 0 },
	};
}

/* Implements KGO_IOC_COMPACT. The caller is a thread of @sched->mm. */
int kgo_compact_stacks(struct kgo_sched *sched, struct file *file, struct kgo_compact *request)
{
	struct kgo_compactor *compactor = kgo_sched_get_compactor(sched);

	if (request->count > KGO_COMPACT_BATCH ||
	    request->flags & ~(KGO_COMPACT_DISCARD | KGO_COMPACT_QUERY_RULES))
		return -EINVAL;
	if (mutex_lock_killable(&compactor->lock))
		return -EINTR;
	for (u32 i = 0; i < request->count; i++)
		kgo_add_to_batch(compactor, kgo_g_lookup(&sched->memory, request->gs[i]),
				 request->gs[i]);
	request->count = kgo_process_batch(compactor, file, request->flags, &request->freed_mask);
	request->unknown_pc = compactor->unknown_pc;
	mutex_unlock(&compactor->lock);
	return 0;
}

/* Implements KGO_IOC_ADD_UNWIND_RULE, and with a @rule of NULL, KGO_IOC_CLEAR_UNWIND_RULES. */
int kgo_compactor_change_rules(struct kgo_sched *sched, const struct kgo_unwind_rule *rule)
{
	struct kgo_compactor *compactor = kgo_sched_get_compactor(sched);
	int err = 0;

	if (mutex_lock_killable(&compactor->lock))
		return -EINTR;
	if (rule)
		err = kgo_unwinder_add_rule(&compactor->unwinder, rule);
	else
		kgo_unwinder_clear(&compactor->unwinder);
	mutex_unlock(&compactor->lock);
	return err;
}

static bool kgo_current_maps_arenas(struct file *file)
{
	VMA_ITERATOR(iterator, current->mm, 0);
	struct vm_area_struct *vma;

	mmap_read_lock(current->mm);
	for_each_vma(iterator, vma) {
		if (vma->vm_file == file && kgo_arena_get_slot_size(vma->vm_pgoff))
			break;
	}
	mmap_read_unlock(current->mm);
	return vma;
}

/*
 * Called when a descriptor of @file is closed. The arenas of a forked child keep @file open, so this
 * frees the records that only the owner could see, once that @has_exited or has unmapped its arenas.
 */
void kgo_compactor_flush(struct kgo_sched *sched, struct file *file, bool has_exited)
{
	struct kgo_compactor *compactor = kgo_sched_get_compactor(sched);

	if (!has_exited && current->mm != sched->mm)
		return;
	mutex_lock(&compactor->lock);
	if (has_exited || !kgo_current_maps_arenas(file))
		kgo_store_remove_all(&compactor->store);
	mutex_unlock(&compactor->lock);
}

/* @g, which may be NULL, was compacted during @wait, and has been restored. */
static bool kgo_should_recompact(struct kgo_g *g, struct kgo_wait_id wait)
{
	u8 state = g ? READ_ONCE(g->state) : KGO_G_IDLE;

	if (state == KGO_G_RUNNABLE)
		return READ_ONCE(g->flags) & KGO_G_STARTED;
	return state == KGO_G_WAITING && READ_ONCE(g->since) == wait.since;
}

/*
 * Implements KGO_IOC_RECOMPACT. Examines a batch of restored stacks, and compacts those that
 * something other than their own task has restored. Returns the number of stacks left to examine.
 */
int kgo_recompact_stacks(struct kgo_sched *sched, struct file *file)
{
	struct kgo_compactor *compactor = kgo_sched_get_compactor(sched);
	struct kgo_wait_id waits[KGO_COMPACT_BATCH];
	u64 freed_mask;
	u32 count;

	if (mutex_lock_killable(&compactor->lock))
		return -EINTR;
	count = kgo_store_take_restored(&compactor->store, waits, ARRAY_SIZE(waits));
	for (u32 i = 0; i < count; i++) {
		struct kgo_g *g = kgo_g_lookup(&sched->memory, waits[i].g);

		if (kgo_should_recompact(g, waits[i]))
			kgo_add_to_batch(compactor, g, waits[i].g);
	}
	kgo_process_batch(compactor, file, 0, &freed_mask);
	mutex_unlock(&compactor->lock);
	return min_t(unsigned long, READ_ONCE(compactor->store.restored_count), INT_MAX);
}
