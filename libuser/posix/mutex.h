/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_MUTEX_H
#define KGO_POSIX_MUTEX_H

#include <pthread.h>

#include "posix/wrapper.h"

/* Bits of glibc's pthread_mutex_t.__data.__kind. */
constexpr int MUTEX_TYPE_MASK = 0x3;
/* Robust, priority-inheriting, priority-protected and process-shared. All are set once destroyed. */
constexpr int MUTEX_KERNEL_FLAGS = 0xf0;

/* Whether Linux or another process takes part in the protocol of @mutex, which is then libc's. */
static inline bool mutex_is_left_to_libc(pthread_mutex_t *mutex)
{
	return unlikely(kgo_load(mutex->__data.__kind) & MUTEX_KERNEL_FLAGS);
}

WRAPPER int wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
WRAPPER int wrap_pthread_mutex_trylock(pthread_mutex_t *mutex);
WRAPPER int wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time);
WRAPPER int wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);

#endif
