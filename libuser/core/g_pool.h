/* SPDX-License-Identifier: MIT */
#ifndef KGO_CORE_G_POOL_H
#define KGO_CORE_G_POOL_H

#include "base/compiler.h"
#include "core/g_table.h"
#include "core/p.h"

/* The residency of a stack: a warm stack has pages, and a cold stack has none. */
enum {
	STACK_COLD,
	STACK_WARM
};

constexpr size_t G_BATCH_SIZE = 1024;

/* Free Gs of one stack class, whose warm stacks are being reclaimed. */
struct g_batch {
	unsigned int size_class;
	size_t count;
	uint32_t indexes[G_BATCH_SIZE];
};

void g_pools_init(void);
bool g_pools_need_trim(void);
bool g_pools_have_excess(void);
uint32_t g_pools_count_cold_starts(void);
void g_pools_subtract_cold_starts(uint32_t count);
void g_pool_put(struct proc *p, uint32_t index);
int g_pool_get_slow(struct proc *p, unsigned int size_class);
void g_pool_swap_for_warm_stack(struct proc *p, struct g *g);
void g_pools_flush_caches(struct proc *p);
bool g_pools_age(void);
void g_pool_retire(uint32_t index);
bool g_pools_take_batch(struct g_batch *batch);
void g_pools_release_batch(struct g_batch *batch);

static inline uint32_t magazine_pop(struct magazine *magazine)
{
	uint32_t index = magazine->first;

	magazine->first = g_lookup(index)->shared.next;
	magazine->count--;
	return index;
}

/*
 * Allocates a G with a stack of @size_class, preferably warm. Returns its index or a negative
 * errno.
 */
static inline int g_pool_get(struct proc *p, unsigned int size_class)
{
	struct g_cache *caches = p->caches[size_class];

	if (caches[STACK_WARM].loaded.count)
		return magazine_pop(&caches[STACK_WARM].loaded);
	if (likely(caches[STACK_COLD].loaded.count))
		return magazine_pop(&caches[STACK_COLD].loaded);
	return g_pool_get_slow(p, size_class);
}

/*
 * Exchanges the stacks of @a and @b, with their KGO_G_WARM flags. Either neither G has started, or
 * @a has ended and @b is about to start on its stack.
 */
static inline void g_swap_stacks(struct g *a, struct g *b)
{
	uint64_t stack = a->shared.stack;
	uint8_t warm_difference = (a->shared.flags ^ b->shared.flags) & KGO_G_WARM;

	a->shared.stack = b->shared.stack;
	b->shared.stack = stack;
	a->shared.flags ^= warm_difference;
	b->shared.flags ^= warm_difference;
}

#endif
