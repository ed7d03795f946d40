// SPDX-License-Identifier: MIT
/*
 * Address space for stacks. An arena is a mapping of equal slots, each a guard region with a stack
 * above it. Each slot is created together with a G, so the G table grows with the arenas.
 */

#include <stdcountof.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/stack.h"
#include "base/compiler.h"
#include "base/error.h"
#include "base/executable_stack.h"
#include "base/syscall.h"
#include "core/device.h"
#include "core/g_table.h"
#include "core/log.h"
#include "core/runtime_state.h"

constexpr int MIN_ARENA_SLOTS = 16;
constexpr size_t MAX_ARENA_BYTES = 32UL << 30;
/*
 * Stack colouring: stack tops at the same page offset would all map to the same cache sets, so each
 * is lowered by one of COLOURS multiples of COLOUR_STEP bytes.
 */
constexpr int COLOURS = 16;
constexpr int COLOUR_STEP = 64;
/* The frames of a task that starts and waits take at least this many bytes. */
constexpr int MIN_FRAMES_SIZE = 512;

static size_t page_size;
static size_t first_use_size; /* the pages that any task touches, at the top of its stack */
static size_t reserve_per_slot; /* see stacks_release_reserve_page() */
static size_t slot_sizes[STACK_CLASSES];
static uint32_t nr_slots[STACK_CLASSES];

/* All arenas. The address space or the G table is exhausted before this array is. */
static struct arena {
	char *start;
	size_t size; /* of the slots and of what remains of the reserve */
	size_t slots_size;
} arenas[1 << 15];
static size_t nr_arenas;
static bool is_executable;

size_t stack_class_to_size(unsigned int size_class)
{
	return size_class ? 1UL << (size_class - 1 + MIN_STACK_SHIFT) : runtime.config.stack_size;
}

/*
 * Returns the class of the smallest stacks with at least @size bytes, preferring the default class.
 * @size is at most MAX_STACK_SIZE, and 0 selects the default.
 */
unsigned int stack_size_to_class(size_t size)
{
	unsigned int size_class = 1;

	if (!size)
		return 0;
	while (stack_class_to_size(size_class) < size)
		size_class++;
	return size <= stack_class_to_size(0) &&
			       stack_class_to_size(0) <= stack_class_to_size(size_class) ?
		       0 :
		       size_class;
}

/* Each stack gets @tcb_size bytes beyond the size of its class. */
void stacks_init(size_t tcb_size)
{
	page_size = getpagesize();
	reserve_per_slot = tcb_size ? page_size : 0;
	first_use_size = min(roundup(sizeof(struct task) + tcb_size + MIN_FRAMES_SIZE, page_size),
			     KGO_MAX_POPULATE_SIZE);
	nr_arenas = 0;
	is_executable = executable_stack_is_requested();
	for (unsigned int size_class = 0; size_class < STACK_CLASSES; size_class++) {
		/*
		 * Add a page for the library's own frames. An odd page count spreads the stack tops
		 * over the TLB's sets.
		 */
		size_t pages = howmany(KGO_STACK_GUARD + stack_class_to_size(size_class) + tcb_size,
				       page_size) +
			       1;

		slot_sizes[size_class] = (pages | 1) * page_size;
		nr_slots[size_class] = 0;
	}
}

void stacks_unmap(void)
{
	for (size_t i = kgo_xchg(nr_arenas, 0); i-- > 0;)
		munmap(arenas[i].start, arenas[i].size);
}

/* It fails if /dev is mounted with noexec, or a security module denies it. */
static bool make_executable(void *start, size_t size)
{
	return !call_libc(mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC));
}

/*
 * Handles a failed instruction fetch at @address. When dlopen() loads a library that needs an
 * executable stack, libc changes only the stacks that it has allocated. Returns whether @address is
 * in a stack, and is now executable.
 */
bool stacks_handle_execution_fault(const char *address)
{
	for (size_t i = kgo_load_acquire(nr_arenas); i-- > 0;) {
		if (address >= arenas[i].start && address < arenas[i].start + arenas[i].slots_size)
			return executable_stack_is_requested() &&
			       make_executable(arenas[i].start, arenas[i].slots_size);
	}
	return false;
}

struct stack_bounds stack_get_bounds(const struct g *g)
{
	char *top = (char *)(((uintptr_t)g_get_task(g) | (page_size - 1)) + 1);
	char *guard = top - slot_sizes[g_get_stack_class(g)];

	return (struct stack_bounds){ guard, guard + KGO_STACK_GUARD, top };
}

/*
 * Allocates the pages that a task needs in order to start, in the cold stacks of the @count Gs in
 * @gs. After a failure, page faults allocate the rest.
 */
void stacks_populate(struct g *const *gs, uint32_t count)
{
	struct kgo_populate request = { .count = count, .size = first_use_size };

	for (uint32_t i = 0; i < count; i++)
		request.tops[i] = (uintptr_t)stack_get_bounds(gs[i]).top;
	(void)device_ioctl(KGO_IOC_POPULATE, (uintptr_t)&request);
}

/*
 * Maps *@count slots at a new address, which it stores in *@start. It halves *@count until the
 * mapping succeeds. Returns 0 or a negative errno.
 */
static int stacks_map_arena(void **start, size_t slot_size, uint32_t *count)
{
	int err = -ENOMEM;

	for (; *count && nr_arenas < countof(arenas); *count /= 2) {
		size_t size = *count * (slot_size + reserve_per_slot);

		err = device_map(start, size, MAP_PRIVATE | MAP_NORESERVE,
				 KGO_OFF_STACKS(slot_size));
		if (!err) {
			arenas[nr_arenas] = (struct arena){ *start, size, *count * slot_size };
			if (is_executable)
				make_executable(*start, *count * slot_size);
			/* Pairs with the acquire of each reader of arenas[]. */
			kgo_store_release(nr_arenas, nr_arenas + 1);
			break;
		}
	}
	return err;
}

/*
 * A TCB needs one block of malloc(), and a task whose spawn succeeded must start even if the address
 * space has since been exhausted. So each arena ends with a reserve of a page for each slot. This
 * unmaps one of those pages, and returns false if none is left.
 */
bool stacks_release_reserve_page(void)
{
	for (size_t i = kgo_load_acquire(nr_arenas); i-- > 0;) {
		struct arena *arena = &arenas[i];
		size_t size;

		while ((size = kgo_load(arena->size)) > arena->slots_size) {
			if (kgo_cas(arena->size, size, size - page_size))
				return !munmap(arena->start + size - page_size, page_size);
		}
	}
	return false;
}

/* Replaces the stack of the free G @g with a new mapping at the same address. */
void stack_remap(const struct g *g)
{
	size_t slot_size = slot_sizes[g_get_stack_class(g)];
	void *start = stack_get_bounds(g).guard;
	uint32_t index = g_get_task(g)->index;
	int err;

	stacks_compact(&index, 1, KGO_COMPACT_DISCARD);
	err = device_map(&start, slot_size, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED,
			 KGO_OFF_STACKS(slot_size));
	if (err)
		panic("cannot remap a stack slot of %zu bytes: %s", slot_size,
		      kgo_strerror(device_set_error(err, "out of memory or mappings")));
	if (is_executable)
		make_executable(start, slot_size);
}

/*
 * Appends Gs with cold stacks of @size_class to the G table, and sets *@first to the index of the
 * first. Returns their number, or a negative errno. Callers must be serialized.
 */
int stacks_grow(unsigned int size_class, uint32_t *first)
{
	uint32_t index = g_table.count, chunk = index / KGO_G_CHUNK;
	size_t slot_size = slot_sizes[size_class];
	uint32_t count = max(nr_slots[size_class], MIN_ARENA_SLOTS);
	void *arena = nullptr;
	int err;

	if (index == KGO_MAX_GS)
		return set_last_error(
			-EAGAIN,
			"cannot spawn a task: the limit of 16,777,215 live tasks is reached");
	count = min(min(count, MAX_ARENA_BYTES / slot_size), KGO_G_CHUNK - index % KGO_G_CHUNK);
	err = g_table_map_entries(chunk) ?: stacks_map_arena(&arena, slot_size, &count);
	if (err)
		return device_set_error(
			err, "cannot spawn a task: out of memory or address space for its stack");

	for (uint32_t i = 0; i < count; i++) {
		struct g *g = g_lookup(index + i);
		char *top =
			(char *)arena + (i + 1) * slot_size - (index + i) % COLOURS * COLOUR_STEP;

		g->shared.stack = (uintptr_t)((struct task *)top - 1);
		g->shared.library = size_class;
	}
	nr_slots[size_class] += count;
	kgo_store_release(g_table.count, index + count);
	*first = index;
	return count;
}

static int stacks_compare(const void *a, const void *b)
{
	uint64_t x = g_lookup(*(const uint32_t *)a)->shared.stack;
	uint64_t y = g_lookup(*(const uint32_t *)b)->shared.stack;

	return (x > y) - (x < y);
}

/* Sorts @count G @indexes by stack address, so that the module can process adjacent slots together. */
void stacks_sort(uint32_t *indexes, size_t count)
{
	qsort(indexes, count, sizeof(*indexes), stacks_compare);
}

/* Calls KGO_IOC_COMPACT with @flags for @count G @indexes, at most KGO_COMPACT_BATCH. */
struct kgo_compact stacks_compact(const uint32_t *indexes, size_t count, uint32_t flags)
{
	struct kgo_compact request = { .count = count, .flags = flags };

	memcpy(request.gs, indexes, count * sizeof(*indexes));
	device_command(KGO_IOC_COMPACT, (uintptr_t)&request);
	return request;
}

/* Frees the pages, page tables and records of the stacks of @count free Gs, which then read as 0. */
void stacks_discard(const uint32_t *indexes, size_t count)
{
	uint64_t freed_mask = 0;

	for (size_t i = 0; i < count; i++, freed_mask >>= 1) {
		struct stack_bounds stack = stack_get_bounds(g_lookup(indexes[i]));

		if (i % KGO_COMPACT_BATCH == 0)
			freed_mask = stacks_compact(indexes + i, min(count - i, KGO_COMPACT_BATCH),
						    KGO_COMPACT_DISCARD)
					     .freed_mask;
		/* The module has dropped the record, but cannot remap a locked stack, for example. */
		if (!(freed_mask & 1))
			madvise(stack.bottom, stack.top - stack.bottom, MADV_DONTNEED_LOCKED);
	}
}
