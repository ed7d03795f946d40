// SPDX-License-Identifier: MIT
/*
 * An allocator that a signal handler can use, unlike malloc(). Its memory is never unmapped and keeps
 * its type, so a stale pointer to an object is still safe to follow.
 */

#include <sys/mman.h>

#include "posix/pool.h"
#include "base/spinlock.h"
#include "base/syscall.h"

constexpr size_t CHUNK_SIZE = 256 << 10;

struct pool_chunk {
	struct pool_chunk *older;
	size_t used_size; /* of @objects */

	alignas(64) char objects[];
};

static void *pool_extend(struct pool *pool)
{
	struct pool_chunk *chunk = pool->newest_chunk;

	if (!chunk || sizeof(*chunk) + chunk->used_size + pool->object_size > CHUNK_SIZE) {
		chunk = call_allocator(mmap(nullptr, CHUNK_SIZE, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
		if (chunk == MAP_FAILED)
			return nullptr;
		chunk->older = pool->newest_chunk;
		kgo_store_release(pool->newest_chunk, chunk);
	}
	kgo_store(chunk->used_size, chunk->used_size + pool->object_size);
	return chunk->objects + chunk->used_size - pool->object_size;
}

/* Returns an object that is zeroed or as its last user left it, or NULL if memory is exhausted. */
void *pool_get(struct pool *pool)
{
	struct pool_link *link;
	void *object;

	spin_lock(&pool->lock);
	link = pool->first_free;
	if (link)
		pool->first_free = link->next_free;
	object = link ? (char *)(link + 1) - pool->object_size : pool_extend(pool);
	spin_unlock(&pool->lock);
	return object;
}

void pool_put(struct pool *pool, void *object)
{
	struct pool_link *link = (struct pool_link *)((char *)object + pool->object_size) - 1;

	spin_lock(&pool->lock);
	link->next_free = pool->first_free;
	pool->first_free = link;
	spin_unlock(&pool->lock);
}

/* Returns the first object, in use or free, for which @matches is true, or NULL. It takes no lock. */
void *pool_find(struct pool *pool, bool (*matches)(void *object, void *arg), void *arg)
{
	for (auto chunk = kgo_load_acquire(pool->newest_chunk); chunk; chunk = chunk->older) {
		for (size_t at = 0; at < kgo_load(chunk->used_size); at += pool->object_size) {
			if (matches(chunk->objects + at, arg))
				return chunk->objects + at;
		}
	}
	return nullptr;
}

/* Abandons all objects in a forked child. The one that the caller uses stays valid. */
void pool_reset_after_fork(struct pool *pool)
{
	*pool = (struct pool){ .object_size = pool->object_size };
}
