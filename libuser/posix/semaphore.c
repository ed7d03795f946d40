// SPDX-License-Identifier: MIT
/* Semaphores. libc implements those that are named or process-shared. */

#include <semaphore.h>

#include "posix/futex_table.h"
#include "posix/wrapper.h"

constexpr uint64_t ONE_WAITER = 1ULL << 32;

struct semaphore {
	/* One word, so that a post does not access a semaphore that a waiter may have destroyed. */
	union {
		uint64_t state;
		struct {
			uint32_t value, waiter_count;
		};
	};
	uint64_t unused[2];
	/* &private_magic unless the semaphore is libc's, which has no field here */
	const void *magic;
} __attribute__((may_alias));

static_assert(sizeof(struct semaphore) == sizeof(sem_t), "struct semaphore must overlay sem_t");

static const char private_magic;

/* Returns NULL if @public_semaphore is libc's. */
static struct semaphore *get_private_semaphore(sem_t *public_semaphore)
{
	struct semaphore *semaphore = (struct semaphore *)public_semaphore;

	return likely(semaphore->magic == &private_magic) ? semaphore : nullptr;
}

WRAPPER int wrap_sem_init(sem_t *public_semaphore, int is_shared, unsigned int value)
{
	struct semaphore *semaphore = (struct semaphore *)public_semaphore;

	if (sem_init(public_semaphore, is_shared, value))
		return -1;
	if (is_shared)
		semaphore->magic = nullptr;
	else
		*semaphore = (struct semaphore){ .state = value, .magic = &private_magic };
	return 0;
}

static bool semaphore_try_decrement(struct semaphore *semaphore)
{
	uint64_t state;

	do {
		state = kgo_load(semaphore->state);
		if (!(uint32_t)state)
			return false;
	} while (!kgo_cas(semaphore->state, state, state - 1));
	return true;
}

/* A waiter that leaves without a unit may have consumed the wake of another. */
static void semaphore_remove_waiter(struct semaphore **semaphore)
{
	uint64_t state = __atomic_sub_fetch(&(*semaphore)->state, ONE_WAITER, __ATOMIC_SEQ_CST);

	if (unlikely((uint32_t)state && state >= ONE_WAITER))
		futex_wake_one(&(*semaphore)->value);
}

[[gnu::noinline]] static int semaphore_wait_slow(struct semaphore *waited, struct deadline deadline)
{
	[[gnu::cleanup(semaphore_remove_waiter)]] struct semaphore *semaphore = waited;
	struct futex_request request = {
		.word = &semaphore->value,
		.deadline = deadline,
		.flags = WAIT_IS_CANCELLATION_POINT |
			 (deadline.time == KGO_FOREVER ? WAIT_FAILS_WITHOUT_RESTART :
							 WAIT_FAILS_AFTER_HANDLER),
		.reason = KGO_WAIT_SEMAPHORE,
	};

	__atomic_fetch_add(&semaphore->state, ONE_WAITER, __ATOMIC_SEQ_CST);
	kgo_store(get_self()->interruption, NOT_INTERRUPTED);
	while (!semaphore_try_decrement(semaphore)) {
		int result = futex_park_or_block(&request);

		if (result == -ETIMEDOUT || result == -EINTR)
			return result;
	}
	return 0;
}

static int semaphore_wait(struct semaphore *semaphore, clockid_t clock, const struct timespec *time)
{
	struct deadline deadline;

	if (!deadline_init(&deadline, clock, time))
		return set_errno_from_result(-EINVAL);
	pthread_testcancel();
	if (semaphore_try_decrement(semaphore))
		return 0;
	return set_errno_from_result(semaphore_wait_slow(semaphore, deadline));
}

WRAPPER int wrap_sem_wait(sem_t *public_semaphore)
{
	struct semaphore *semaphore = get_private_semaphore(public_semaphore);

	return semaphore ? semaphore_wait(semaphore, CLOCK_REALTIME, nullptr) :
			   sem_wait(public_semaphore);
}

WRAPPER int wrap_sem_clockwait(sem_t *public_semaphore, clockid_t clock,
			       const struct timespec *time)
{
	struct semaphore *semaphore = get_private_semaphore(public_semaphore);

	return semaphore ? semaphore_wait(semaphore, clock, time) :
			   sem_clockwait(public_semaphore, clock, time);
}

WRAPPER int wrap_sem_timedwait(sem_t *public_semaphore, const struct timespec *time)
{
	struct semaphore *semaphore = get_private_semaphore(public_semaphore);

	return semaphore ? semaphore_wait(semaphore, CLOCK_REALTIME, time) :
			   sem_timedwait(public_semaphore, time);
}

WRAPPER int wrap_sem_trywait(sem_t *public_semaphore)
{
	struct semaphore *semaphore = get_private_semaphore(public_semaphore);

	if (!semaphore)
		return sem_trywait(public_semaphore);
	return semaphore_try_decrement(semaphore) ? 0 : set_errno_from_result(-EAGAIN);
}

WRAPPER int wrap_sem_post(sem_t *public_semaphore)
{
	struct semaphore *semaphore = get_private_semaphore(public_semaphore);
	uint64_t state;

	if (!semaphore)
		return sem_post(public_semaphore);
	do {
		state = kgo_load(semaphore->state);
		if ((uint32_t)state == SEM_VALUE_MAX)
			return set_errno_from_result(-EOVERFLOW);
	} while (!kgo_cas(semaphore->state, state, state + 1));
	if (state >= ONE_WAITER)
		futex_wake_one(&semaphore->value);
	return 0;
}

WRAPPER int wrap_sem_getvalue(sem_t *public_semaphore, int *value)
{
	struct semaphore *semaphore = get_private_semaphore(public_semaphore);

	if (!semaphore)
		return sem_getvalue(public_semaphore, value);
	*value = (uint32_t)kgo_load(semaphore->state);
	return 0;
}
