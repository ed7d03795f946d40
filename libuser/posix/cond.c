// SPDX-License-Identifier: MIT
/* Condition variables. libc initializes them, and implements those that are process-shared. */

#include "posix/cond.h"
#include "posix/mutex.h"
#include "posix/user_count.h"

/* The bits that pthread_cond_init() sets, in the only word that it does not clear. */
constexpr uint32_t COND_IS_SHARED = 0x1;
constexpr uint32_t COND_IS_MONOTONIC = 0x2;

union cond {
	struct {
		uint32_t sequence; /* incremented by each signal that may find a waiter */
		uint32_t waiter_count;
	};
	uint32_t words[sizeof(pthread_cond_t) / sizeof(uint32_t)];
} __attribute__((may_alias));

/* Stands in for a mutex of mutex.c, which libc could not unlock, in a wait on a shared variable. */
static pthread_mutex_t substitute_mutex = PTHREAD_MUTEX_INITIALIZER;

void cond_reset_after_fork(void)
{
	substitute_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* The word's index differs between versions of glibc. */
[[gnu::noinline]] static size_t find_flags_index(void)
{
	pthread_condattr_t attr;
	pthread_cond_t probe;
	size_t index = 0;

	pthread_condattr_init(&attr);
	pthread_condattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_cond_init(&probe, &attr);
	while (((union cond *)&probe)->words[index] != COND_IS_SHARED)
		index++;
	return index;
}

static uint32_t cond_get_flags(pthread_cond_t *cond)
{
	static size_t flags_index;

	if (unlikely(!kgo_load(flags_index)))
		kgo_store(flags_index, find_flags_index());
	return kgo_load(((union cond *)cond)->words[kgo_load(flags_index)]);
}

static bool cond_is_shared(pthread_cond_t *cond)
{
	return unlikely(cond_get_flags(cond) & COND_IS_SHARED);
}

/* Finishes a wait on a shared variable, also if it is cancelled. */
static void swap_substitute_back(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(&substitute_mutex);
	wrap_pthread_mutex_lock(*mutex);
}

static int call_libc_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
			  const struct timespec *time)
{
	return time ? pthread_cond_clockwait(cond, mutex, clock, time) :
		      pthread_cond_wait(cond, mutex);
}

[[gnu::noinline]] static int shared_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex,
					      clockid_t clock, const struct timespec *time)
{
	int err;

	if (mutex_is_left_to_libc(mutex))
		return call_libc_wait(cond, mutex, clock, time);
	pthread_mutex_lock(&substitute_mutex);
	err = wrap_pthread_mutex_unlock(mutex);
	if (!err) {
		[[gnu::cleanup(swap_substitute_back)]] pthread_mutex_t *released = mutex;

		return call_libc_wait(cond, &substitute_mutex, clock, time);
	}
	pthread_mutex_unlock(&substitute_mutex);
	return err;
}

/* Waits until each thread that has released its own mutex for the substitute is waiting in libc. */
[[gnu::noinline]] static void synchronize_with_substitute(void)
{
	pthread_mutex_lock(&substitute_mutex);
	pthread_mutex_unlock(&substitute_mutex);
}

struct cond_wait {
	union cond *cond; /* NULL once the wait has ended normally */
	pthread_mutex_t *mutex;
};

/* A cancelled thread must not consume a signal, and holds the mutex in its cleanup handlers. */
static void cond_wait_clean_up(struct cond_wait *wait)
{
	if (likely(!wait->cond))
		return;
	wrap_pthread_cond_broadcast((pthread_cond_t *)wait->cond);
	user_count_decrement(&wait->cond->waiter_count);
	wrap_pthread_mutex_lock(wait->mutex);
}

static int cond_wait(pthread_cond_t *public_cond, pthread_mutex_t *mutex, clockid_t clock,
		     const struct timespec *time)
{
	[[gnu::cleanup(cond_wait_clean_up)]] struct cond_wait wait = { .mutex = mutex };
	union cond *cond = (union cond *)public_cond;
	struct futex_request request = {
		.word = &cond->sequence,
		.flags = WAIT_IS_CANCELLATION_POINT,
		.reason = KGO_WAIT_COND,
	};
	int err, result = 0;

	if (!deadline_init(&request.deadline, clock, time))
		return EINVAL;
	if (cond_is_shared(public_cond))
		return shared_cond_wait(public_cond, mutex, clock, time);
	user_count_increment(&cond->waiter_count);
	request.expected = kgo_load(cond->sequence);
	err = wrap_pthread_mutex_unlock(mutex);
	if (likely(!err)) {
		wait.cond = cond;
		result = futex_park_or_block(&request);
		wait.cond = nullptr;
	}
	user_count_decrement(&cond->waiter_count);
	return err ?: wrap_pthread_mutex_lock(mutex) ?: result == -ETIMEDOUT ? ETIMEDOUT : 0;
}

int wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	return cond_wait(cond, mutex, CLOCK_REALTIME, nullptr);
}

int wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
				const struct timespec *time)
{
	bool is_monotonic = cond_get_flags(cond) & COND_IS_MONOTONIC;

	return cond_wait(cond, mutex, is_monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME, time);
}

WRAPPER int wrap_pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
					clockid_t clock, const struct timespec *time)
{
	return cond_wait(cond, mutex, clock, time);
}

static __always_inline int cond_wake(pthread_cond_t *public_cond, int count)
{
	union cond *cond = (union cond *)public_cond;

	if (cond_is_shared(public_cond)) {
		synchronize_with_substitute();
		return count == 1 ? pthread_cond_signal(public_cond) :
				    pthread_cond_broadcast(public_cond);
	}
	if (kgo_load(cond->waiter_count)) {
		__atomic_fetch_add(&cond->sequence, 1, __ATOMIC_SEQ_CST);
		futex_wake_bitset(&cond->sequence, count, FUTEX_BITSET_MATCH_ANY);
	}
	return 0;
}

int wrap_pthread_cond_signal(pthread_cond_t *cond)
{
	return cond_wake(cond, 1);
}

int wrap_pthread_cond_broadcast(pthread_cond_t *cond)
{
	return cond_wake(cond, INT_MAX);
}

int wrap_pthread_cond_destroy(pthread_cond_t *cond)
{
	if (cond_is_shared(cond))
		return pthread_cond_destroy(cond);
	user_count_drain(&((union cond *)cond)->waiter_count);
	return 0;
}
