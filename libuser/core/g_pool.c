// SPDX-License-Identifier: MIT
/*
 * The allocator of Gs and their stacks. For each stack size class, each P caches magazines of free
 * Gs in front of a shared depot.
 *
 * The first use of a cold stack costs a page fault, so a G that is about to start exchanges a cold
 * stack for a warm one. A million queued tasks can thus run on a few resident stacks. The manager
 * frees the pages of warm stacks that stay in the depot for a whole trim period.
 */

#include <sys/syscall.h>

#include "core/g_pool.h"
#include "base/clock.h"
#include "base/spinlock.h"
#include "core/device.h"
#include "core/stack.h"

constexpr int COLD_MAGAZINE_SIZE = 64;
constexpr int WARM_MAGAZINE_SIZE = 8;
/* A P's cache is never reclaimed, so a warm magazine is also limited in bytes. */
constexpr int WARM_MAGAZINE_BYTES = 64 << 20;
/* The number of newly freed warm stacks in a depot that ends the trim period early. */
constexpr uint32_t MAX_DEPOT_WARM_STACKS = 16384;
/* The manager is woken after this many cold starts, to detect a burst. */
constexpr uint32_t COLD_STARTS_PER_KICK = 4096;
/* While the manager is this many cold starts behind, each further one waits. */
constexpr uint32_t MAX_UNTHROTTLED_COLD_STARTS = 65536;
constexpr kgo_time COLD_START_DELAY = 125 * KGO_US;
/* The delay grows with the excess, so that the starts slow to any rate of compaction. */
constexpr uint32_t COLD_STARTS_PER_DELAY = 16384;

/* A P populates stacks in advance only after this many cold starts, which a small program lacks. */
constexpr int MAX_UNBATCHED_STARTS = 16;

static_assert(WARM_MAGAZINE_SIZE <= KGO_MAX_POPULATE_STACKS, "one ioctl must populate a magazine");

/*
 * The depot's lists, after STACK_COLD and STACK_WARM. g_pools_age() moves warm stacks along them.
 */
enum {
	STACK_STALE = STACK_WARM + 1, /* warm, and unused since the start of this trim period */
	STACK_RECLAIMABLE, /* warm, and unused for a whole trim period */
	STACK_RETIRED, /* warm, and not to be used again before it is reclaimed */
	DEPOT_LIST_COUNT
};

struct depot {
	alignas(64) struct kgo__lock lock;
	uint32_t lists[DEPOT_LIST_COUNT]; /* the first G of the first magazine in each list */
	uint32_t warm_count; /* of the Gs in lists[STACK_WARM] */
};

static struct depot depots[STACK_CLASSES];
static uint32_t magazine_size[STACK_CLASSES][2];
static struct kgo__lock grow_lock;
static bool trim_requested;
alignas(64) static uint32_t cold_start_count;

void g_pools_init(void)
{
	grow_lock = (struct kgo__lock){};
	trim_requested = false;
	cold_start_count = 0;
	for (unsigned int size_class = 0; size_class < STACK_CLASSES; size_class++) {
		depots[size_class] = (struct depot){};
		magazine_size[size_class][STACK_COLD] = COLD_MAGAZINE_SIZE;
		magazine_size[size_class][STACK_WARM] = min(
			WARM_MAGAZINE_SIZE, WARM_MAGAZINE_BYTES / stack_class_to_size(size_class));
	}
}

static void magazine_push(struct magazine *magazine, uint32_t index)
{
	g_lookup(index)->shared.next = magazine->first;
	magazine->first = index;
	magazine->count++;
}

/*
 * Wakes the manager to start a trim period. The fence pairs with that in g_pools_age(): either it
 * sees the new warm stack, or this sees that trim_requested is clear.
 */
static void request_trim(void)
{
	arch_fence();
	if (!kgo_load(trim_requested) && !kgo_xchg(trim_requested, true))
		device_command(KGO_IOC_KICK, 0);
}

/* Returns whether a depot may contain warm stacks. */
bool g_pools_need_trim(void)
{
	return kgo_load(trim_requested);
}

/* Returns whether so many stacks have been freed that the trim period should end now. */
bool g_pools_have_excess(void)
{
	for (struct depot *depot = depots; depot < depots + STACK_CLASSES; depot++) {
		if (kgo_load(depot->warm_count) >= MAX_DEPOT_WARM_STACKS)
			return true;
	}
	return false;
}

/* Returns the number of cold stacks that were populated, less those that were subtracted. */
uint32_t g_pools_count_cold_starts(void)
{
	return kgo_load(cold_start_count);
}

/* Only the manager calls this, so @count, which it has read, does not exceed the total. */
void g_pools_subtract_cold_starts(uint32_t count)
{
	__atomic_fetch_sub(&cold_start_count, count, __ATOMIC_RELAXED);
}

static void count_cold_starts(uint32_t count)
{
	uint32_t total = __atomic_add_fetch(&cold_start_count, count, __ATOMIC_RELAXED);

	if (total % COLD_STARTS_PER_KICK < count)
		device_command(KGO_IOC_KICK, 0);
	if (total > MAX_UNTHROTTLED_COLD_STARTS) {
		uint32_t steps = 1 + (total - MAX_UNTHROTTLED_COLD_STARTS) / COLD_STARTS_PER_DELAY;
		struct timespec delay = time_to_timespec(count * steps * COLD_START_DELAY);

		arch_syscall(SYS_nanosleep, (long)&delay, 0, 0, 0);
	}
}

/* Moves the Gs of @magazine to @list of the depot, leaving @magazine empty. */
[[gnu::noinline]] static void depot_put(unsigned int size_class, int list,
					struct magazine *magazine)
{
	struct depot *depot = &depots[size_class];
	bool reaches_excess = false;
	struct g *first;

	if (!magazine->count)
		return;
	first = g_lookup(magazine->first);
	first->magazine.count = magazine->count;
	spin_lock(&depot->lock);
	first->magazine.next = depot->lists[list];
	kgo_store(depot->lists[list], magazine->first);
	if (list == STACK_WARM) {
		reaches_excess = depot->warm_count < MAX_DEPOT_WARM_STACKS &&
				 depot->warm_count + magazine->count >= MAX_DEPOT_WARM_STACKS;
		kgo_store(depot->warm_count, depot->warm_count + magazine->count);
	}
	spin_unlock(&depot->lock);
	*magazine = (struct magazine){};
	if (reaches_excess)
		device_command(KGO_IOC_KICK, 0);
	if (list == STACK_WARM)
		request_trim();
}

/* Fills the empty @magazine from @list of the depot. Returns false if that list is empty. */
static bool depot_get(unsigned int size_class, int list, struct magazine *magazine)
{
	struct depot *depot = &depots[size_class];

	if (!kgo_load(depot->lists[list]))
		return false;
	spin_lock(&depot->lock);
	magazine->first = depot->lists[list];
	if (magazine->first) {
		magazine->count = g_lookup(magazine->first)->magazine.count;
		kgo_store(depot->lists[list], g_lookup(magazine->first)->magazine.next);
		if (list == STACK_WARM)
			kgo_store(depot->warm_count, depot->warm_count - magazine->count);
	}
	spin_unlock(&depot->lock);
	return magazine->count;
}

/*
 * Takes a G of @residency from the cache of @p, or else from the depot. Returns 0 if there is none.
 */
static uint32_t cache_take(struct proc *p, unsigned int size_class, int residency)
{
	struct g_cache *cache = &p->caches[size_class][residency];
	int last_list = residency == STACK_WARM ? STACK_RECLAIMABLE : STACK_COLD;

	if (!cache->loaded.count) {
		cache->loaded = cache->full;
		cache->full = (struct magazine){};
	}
	for (int list = residency; !cache->loaded.count && list <= last_list; list++)
		depot_get(size_class, list, &cache->loaded);
	return cache->loaded.count ? magazine_pop(&cache->loaded) : 0;
}

/* Frees G @index to the cache of @p. No thread may be running on its stack. */
__always_inline void g_pool_put(struct proc *p, uint32_t index)
{
	struct g *g = g_lookup(index);
	int residency = g->shared.flags & KGO_G_WARM ? STACK_WARM : STACK_COLD;
	struct g_cache *cache = &p->caches[g_get_stack_class(g)][residency];
	uint32_t size = magazine_size[g_get_stack_class(g)][residency];

	if (unlikely(cache->loaded.count >= size)) {
		depot_put(g_get_stack_class(g), residency, &cache->full);
		cache->full = cache->loaded;
		cache->loaded = (struct magazine){};
	}
	magazine_push(&cache->loaded, index);
	if (unlikely(!size))
		depot_put(g_get_stack_class(g), residency, &cache->loaded);
}

/* Adds new Gs to the cold list of the depot, under grow_lock. Returns 0 or a negative errno. */
static int g_pool_grow(unsigned int size_class)
{
	struct magazine magazine = {};
	uint32_t first = 0;
	int count = stacks_grow(size_class, &first);

	/* Push in reverse, so that the Gs are allocated in ascending order. */
	for (int i = count; i-- > 0;) {
		magazine_push(&magazine, first + i);
		if (i % COLD_MAGAZINE_SIZE == 0)
			depot_put(size_class, STACK_COLD, &magazine);
	}
	return min(count, 0);
}

int g_pool_get_slow(struct proc *p, unsigned int size_class)
{
	for (;;) {
		int result = cache_take(p, size_class, STACK_COLD) ?:
				     cache_take(p, size_class, STACK_WARM);

		if (result)
			return result;
		spin_lock(&grow_lock);
		result = kgo_load(depots[size_class].lists[STACK_COLD]) ? 0 :
									  g_pool_grow(size_class);
		spin_unlock(&grow_lock);
		if (result)
			return result;
	}
}

/*
 * Makes up to a magazine of free cold stacks warm, and takes one of them for @g. If none is free,
 * it populates the stack of @g itself, and returns 0.
 */
[[gnu::noinline]] static uint32_t cache_populate(struct proc *p, struct g *g)
{
	unsigned int size_class = g_get_stack_class(g);
	struct g *gs[WARM_MAGAZINE_SIZE] = { g };
	uint32_t indexes[WARM_MAGAZINE_SIZE], count = 0;

	if (p->unbatched_start_count < MAX_UNBATCHED_STARTS) {
		p->unbatched_start_count++;
		return 0;
	}
	for (; count < magazine_size[size_class][STACK_WARM]; count++) {
		indexes[count] = cache_take(p, size_class, STACK_COLD);
		if (!indexes[count])
			break;
		gs[count] = g_lookup(indexes[count]);
	}
	stacks_populate(gs, count ?: 1);
	count_cold_starts(count ?: 1);
	for (uint32_t i = 0; i < count; i++) {
		gs[i]->shared.flags |= KGO_G_WARM;
		g_pool_put(p, indexes[i]);
	}
	return cache_take(p, size_class, STACK_WARM);
}

/*
 * Replaces the cold stack of @g, which has not started, with that of a free warm G if one exists.
 */
void g_pool_swap_for_warm_stack(struct proc *p, struct g *g)
{
	uint32_t donor = cache_take(p, g_get_stack_class(g), STACK_WARM) ?: cache_populate(p, g);

	if (donor) {
		g_swap_stacks(g, g_lookup(donor));
		g_pool_put(p, donor);
	}
}

/* Moves all cached Gs of @p, a retired P, to the depots. */
void g_pools_flush_caches(struct proc *p)
{
	for (unsigned int size_class = 0; size_class < STACK_CLASSES; size_class++) {
		for (int residency = STACK_COLD; residency <= STACK_WARM; residency++) {
			depot_put(size_class, residency, &p->caches[size_class][residency].loaded);
			depot_put(size_class, residency, &p->caches[size_class][residency].full);
		}
	}
}

/*
 * Ends a trim period: stale stacks become reclaimable, and warm ones stale. The reclaimable lists
 * must be empty. Returns whether any depot has a stale or reclaimable stack.
 */
bool g_pools_age(void)
{
	bool has_warm_stacks = false;

	kgo_store(trim_requested, false);
	arch_fence();
	for (struct depot *depot = depots; depot < depots + STACK_CLASSES; depot++) {
		spin_lock(&depot->lock);
		kgo_store(depot->lists[STACK_RECLAIMABLE], depot->lists[STACK_STALE]);
		kgo_store(depot->lists[STACK_STALE], depot->lists[STACK_WARM]);
		kgo_store(depot->lists[STACK_WARM], 0);
		kgo_store(depot->warm_count, 0);
		has_warm_stacks |= depot->lists[STACK_RECLAIMABLE] || depot->lists[STACK_STALE];
		spin_unlock(&depot->lock);
	}
	if (has_warm_stacks)
		kgo_store(trim_requested, true);
	return has_warm_stacks;
}

/* Frees G @index, whose stack no later task may inherit. */
void g_pool_retire(uint32_t index)
{
	struct magazine magazine = {};

	magazine_push(&magazine, index);
	depot_put(g_get_stack_class(g_lookup(index)), STACK_RETIRED, &magazine);
}

/* Fills @batch with retired and reclaimable Gs. Returns false if there are none. */
bool g_pools_take_batch(struct g_batch *batch)
{
	struct magazine magazine = {};

	batch->count = 0;
	for (batch->size_class = 0; batch->size_class < STACK_CLASSES; batch->size_class++) {
		while (batch->count + WARM_MAGAZINE_SIZE <= G_BATCH_SIZE &&
		       (depot_get(batch->size_class, STACK_RETIRED, &magazine) ||
			depot_get(batch->size_class, STACK_RECLAIMABLE, &magazine))) {
			while (magazine.count)
				batch->indexes[batch->count++] = magazine_pop(&magazine);
		}
		if (batch->count)
			return true;
	}
	return false;
}

/* Frees the pages of the stacks in @batch, and returns its Gs to the depot as cold ones. */
void g_pools_release_batch(struct g_batch *batch)
{
	struct magazine magazine = {};

	stacks_sort(batch->indexes, batch->count);
	stacks_discard(batch->indexes, batch->count);
	for (size_t i = 0; i < batch->count; i++) {
		g_lookup(batch->indexes[i])->shared.flags = 0;
		magazine_push(&magazine, batch->indexes[i]);
		if (magazine.count == COLD_MAGAZINE_SIZE || i == batch->count - 1)
			depot_put(batch->size_class, STACK_COLD, &magazine);
	}
}
