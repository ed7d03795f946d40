// SPDX-License-Identifier: MIT
/*
 * Mutexes and spin locks. A mutex keeps glibc's fields, so libc's functions still initialize and destroy
 * it, and a debugger can print it.
 */

#include <sys/single_threaded.h>

#include "posix/mutex.h"
#include "base/backoff.h"
#include "posix/futex_table.h"

enum lock_state : uint32_t {
	UNLOCKED,
	LOCKED,
	CONTENDED, /* locked, and a thread may be waiting */
};

static uint32_t *mutex_get_word(pthread_mutex_t *mutex)
{
	return (uint32_t *)&mutex->__data.__lock;
}

static int mutex_get_type(pthread_mutex_t *mutex)
{
	return mutex->__data.__kind & MUTEX_TYPE_MASK;
}

static bool mutex_checks_owner(pthread_mutex_t *mutex)
{
	return mutex_get_type(mutex) == PTHREAD_MUTEX_RECURSIVE ||
	       mutex_get_type(mutex) == PTHREAD_MUTEX_ERRORCHECK;
}

static bool mutex_is_owned_by_caller(pthread_mutex_t *mutex)
{
	return kgo_load(mutex->__data.__owner) == get_owner_id();
}

static __always_inline bool mutex_try_acquire(pthread_mutex_t *mutex)
{
	uint32_t *word = mutex_get_word(mutex);

	if (!__libc_single_threaded || *word)
		return kgo_cas(*word, UNLOCKED, LOCKED);
	*word = LOCKED;
	return true;
}

static __always_inline int mutex_set_owner(pthread_mutex_t *mutex)
{
	kgo_store(mutex->__data.__owner, get_owner_id());
	mutex->__data.__count = mutex_get_type(mutex) == PTHREAD_MUTEX_RECURSIVE;
	mutex->__data.__nusers++;
	return 0;
}

static int mutex_lock_again(pthread_mutex_t *mutex)
{
	if (mutex->__data.__count == UINT_MAX)
		return EAGAIN;
	mutex->__data.__count++;
	return 0;
}

[[gnu::noinline]] static int mutex_lock_slow(pthread_mutex_t *mutex, clockid_t clock,
					     const struct timespec *time)
{
	struct futex_request request = {
		.word = mutex_get_word(mutex),
		.expected = CONTENDED,
		.reason = KGO_WAIT_MUTEX,
	};

	if (mutex_checks_owner(mutex) && mutex_is_owned_by_caller(mutex))
		return mutex_get_type(mutex) == PTHREAD_MUTEX_RECURSIVE ? mutex_lock_again(mutex) :
									  EDEADLK;
	if (!deadline_init(&request.deadline, clock, time))
		return EINVAL;
	while (kgo_xchg(*request.word, CONTENDED) != UNLOCKED) {
		if (futex_park_or_block(&request) == -ETIMEDOUT)
			return ETIMEDOUT;
	}
	return mutex_set_owner(mutex);
}

static __always_inline int mutex_lock(pthread_mutex_t *mutex, clockid_t clock,
				      const struct timespec *time)
{
	return likely(mutex_try_acquire(mutex)) ? mutex_set_owner(mutex) :
						  mutex_lock_slow(mutex, clock, time);
}

int wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (mutex_is_left_to_libc(mutex))
		return pthread_mutex_lock(mutex);
	return mutex_lock(mutex, CLOCK_REALTIME, nullptr);
}

int wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
	if (mutex_is_left_to_libc(mutex))
		return pthread_mutex_timedlock(mutex, time);
	return mutex_lock(mutex, CLOCK_REALTIME, time);
}

WRAPPER int wrap_pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
					 const struct timespec *time)
{
	if (mutex_is_left_to_libc(mutex))
		return pthread_mutex_clocklock(mutex, clock, time);
	if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)
		return EINVAL;
	return mutex_lock(mutex, clock, time);
}

int wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	if (mutex_is_left_to_libc(mutex))
		return pthread_mutex_trylock(mutex);
	if (mutex_try_acquire(mutex))
		return mutex_set_owner(mutex);
	if (mutex_get_type(mutex) == PTHREAD_MUTEX_RECURSIVE && mutex_is_owned_by_caller(mutex))
		return mutex_lock_again(mutex);
	return EBUSY;
}

int wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	uint32_t *word = mutex_get_word(mutex);

	if (mutex_is_left_to_libc(mutex))
		return pthread_mutex_unlock(mutex);
	if (unlikely(mutex_checks_owner(mutex))) {
		if (!mutex_is_owned_by_caller(mutex))
			return EPERM;
		if (mutex->__data.__count && --mutex->__data.__count)
			return 0;
	}
	kgo_store(mutex->__data.__owner, 0);
	mutex->__data.__nusers--;
	if (__libc_single_threaded)
		*word = UNLOCKED;
	else if (unlikely(kgo_xchg(*word, UNLOCKED) == CONTENDED))
		futex_wake_one(word);
	return 0;
}

/* The holder may be a task that waits for the caller's P. */
WRAPPER int wrap_pthread_spin_lock(pthread_spinlock_t *lock)
{
	for (unsigned int attempts = 0; pthread_spin_trylock(lock);) {
		if (!tcb_owner)
			return pthread_spin_lock(lock);
		if (attempts < BACKOFF_SPIN_ATTEMPTS)
			backoff_wait(&attempts);
		else
			park_yield();
	}
	return 0;
}
