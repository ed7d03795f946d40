// SPDX-License-Identifier: MIT
/* Actions that create valid and invalid mappings of the device, and move, split and access them. */
#include <kgo.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "tests/support/units.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define STACKS_SIZE (STACK_SLOTS * STACK_SLOT)

static bool map_fixed(char *at, size_t size, int protection, int flags, uint64_t offset)
{
	void *result;

	injection_begin();
	result = mmap(at, size, protection, flags | MAP_FIXED | MAP_NORESERVE, DEVICE_FD, offset);
	injection_end();
	return result != MAP_FAILED;
}

static void map_mirror(uint64_t offset, size_t size)
{
	map_fixed(ARENA + offset, size, READ_WRITE, MAP_SHARED, offset);
}

void map_shared_memory(void)
{
	map_mirror(KGO_OFF_SHARED, KGO_OFF_GS);
	map_mirror(KGO_OFF_GS, G_COUNT * KGO_G_SIZE);
	map_mirror(KGO_OFF_NAMES, G_COUNT * KGO_NAME_SIZE);
	map_fixed(STACKS, STACKS_SIZE, READ_WRITE, MAP_PRIVATE, KGO_OFF_STACKS(STACK_SLOT));
}

void map_private_memory(void)
{
	map_fixed(BUFFERS, BUFFERS_SIZE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	map_fixed(BUFFERS + BUFFERS_SIZE, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, 0);
}

char *pick_address(void)
{
	switch (random_uniform(8)) {
	case 0:
		return (char *)shared + random_uniform(sizeof(*shared));
	case 1:
	case 2:
		return (char *)get_p(random_log_uniform(1, 4) - 1) +
		       random_uniform(sizeof(struct kgo_p_shared));
	case 3:
		return (char *)get_m(0) +
		       random_log_uniform(1, MAX_THREADS * sizeof(struct kgo_m_shared));
	case 4:
		return get_name(pick_g()) + random_uniform(KGO_NAME_SIZE);
	case 5:
		return (char *)kgo_g_lookup(nullptr, pick_g()) + random_uniform(KGO_G_SIZE);
	case 6:
		return pick_stack_top() - random_log_uniform(64, STACK_SLOT);
	default:
		return BUFFERS + BUFFERS_SIZE - random_log_uniform(1, BUFFERS_SIZE);
	}
}

static char *pick_page(void)
{
	return (char *)((uintptr_t)pick_address() & -PAGE);
}

static uint64_t pick_offset(void)
{
	uint64_t slot =
		ONE_OF(STACK_SLOT, KGO_STACK_GUARD, PAGE, random_log_uniform(PAGE, 1ULL << 39));
	uint64_t edge = ONE_OF(KGO_OFF_SHARED, KGO_OFF_FORK, KGO_OFF_PS, KGO_OFF_MS, KGO_OFF_GS,
			       KGO_OFF_NAMES, KGO_OFF_END, random_uniform(KGO_OFF_END),
			       KGO_OFF_STACKS(slot), KGO_OFF_STACKS(slot), random_boundary(0));

	return (edge + ONE_OF(0, 0, PAGE, -PAGE, -random_log_uniform(PAGE, GIB))) & -PAGE;
}

static void map_random_range(void)
{
	size_t size = ONE_OF(PAGE, random_log_uniform(1, MIB),
			     KGO_G_CHUNK * KGO_G_SIZE + random_uniform(2),
			     (1ULL << KGO_STACK_ARENA_BITS) + random_uniform(2));
	int flags = ONE_OF(MAP_SHARED, MAP_PRIVATE);

	if (size < MIB)
		flags |= ONE_OF(0, 0, MAP_POPULATE, MAP_LOCKED);
	if (map_fixed(SCRATCH_AREA, size, one_in(4) ? (int)random_uniform(8) : READ_WRITE, flags,
		      pick_offset()))
		kgo_store(SCRATCH_AREA[random_uniform(size)], kgo_load(SCRATCH_AREA[size - 1]) + 1);
}

static void touch_address(void)
{
	char *at = one_in(4) ? ARENA + random_uniform(KGO_OFF_GS) : pick_address();

	injection_begin();
	if (one_in(2))
		kgo_store(*at, kgo_load(*at));
	else
		__atomic_fetch_or(at, 0, __ATOMIC_RELAXED);
	injection_end();
}

/* No action maps other memory over the stacks, so an access to a guard must always fault. */
static void touch_guard(void)
{
	char *guard =
		STACKS + random_uniform(STACK_SLOTS) * STACK_SLOT + random_uniform(KGO_STACK_GUARD);

	if (one_in(2))
		kgo_store(*guard, 1);
	else
		(void)*(volatile char *)guard;
	report_failure("an access to the guard at %p did not fault\n", guard);
}

static void call_madvise(void)
{
	madvise(pick_page(), random_log_uniform(PAGE, 32 * PAGE),
		ONE_OF(MADV_DONTNEED, MADV_DONTNEED, MADV_FREE, MADV_REMOVE, MADV_WILLNEED,
		       MADV_DOFORK, MADV_DODUMP, MADV_HUGEPAGE, MADV_PAGEOUT, MADV_POPULATE_READ,
		       MADV_POPULATE_WRITE));
}

static void remap_all(void)
{
	map_private_memory();
	map_shared_memory();
}

static void alter_mapping(void)
{
	size_t size = random_log_uniform(PAGE, 8 * PAGE) & -PAGE;
	char *page = pick_page();

	switch (random_uniform(5)) {
	case 0:
		munmap(page, size);
		break;
	case 1:
		mprotect(page, size, random_uniform(8));
		break;
	case 2:
		mlock(page, size);
		break;
	case 3:
		/* An old size of 0 requests a second mapping of the same shared pages. */
		mremap(page, ONE_OF(0, size), ONE_OF(size, 2 * size), MREMAP_MAYMOVE | MREMAP_FIXED,
		       SCRATCH_AREA);
		break;
	default:
		syscall(SYS_remap_file_pages, SCRATCH_AREA, PAGE, 0, pick_offset() / PAGE, 0);
	}
	sleep_randomly(KGO_MS);
	remap_all();
}

struct action mapping_actions[] = {
	{ map_random_range, 10 },
	{ touch_address, 10 },
	{ touch_guard, 3 },
	{ call_madvise, 5 },
	{ alter_mapping, 3 },
	{ remap_all, 1 },
	{},
};
