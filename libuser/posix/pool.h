/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_POOL_H
#define KGO_POSIX_POOL_H

#include "base/compiler.h"

/* The last member of each object of a pool. */
struct pool_link {
	struct pool_link *next_free;
};

/* Objects of one size. The functions are called inside the critical section. */
struct pool {
	size_t object_size;
	struct kgo__lock lock;
	struct pool_link *first_free;
	struct pool_chunk *newest_chunk;
};

void *pool_get(struct pool *pool);
void pool_put(struct pool *pool, void *object);
void *pool_find(struct pool *pool, bool (*matches)(void *object, void *arg), void *arg);
void pool_reset_after_fork(struct pool *pool);

#endif
