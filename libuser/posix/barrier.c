// SPDX-License-Identifier: MIT
/* Barriers. libc implements those that are process-shared. */

#include <pthread.h>

#include "posix/user_count.h"
#include "posix/wrapper.h"

struct barrier {
	uint64_t arrival_count; /* over all rounds */
	uint32_t completed_round_count;
	uint32_t thread_count;
	uint32_t user_count;
	/* &private_magic unless the barrier is libc's, which has no field here */
	const void *magic;
} __attribute__((may_alias));

static_assert(sizeof(struct barrier) == sizeof(pthread_barrier_t),
	      "struct barrier must overlay pthread_barrier_t");

static const char private_magic;

WRAPPER int wrap_pthread_barrier_init(pthread_barrier_t *public_barrier,
				      const pthread_barrierattr_t *attr, unsigned int count)
{
	struct barrier *barrier = (struct barrier *)public_barrier;
	int sharing = PTHREAD_PROCESS_PRIVATE;
	int err = pthread_barrier_init(public_barrier, attr, count);

	if (err)
		return err;
	if (attr)
		pthread_barrierattr_getpshared(attr, &sharing);
	if (sharing == PTHREAD_PROCESS_PRIVATE)
		*barrier = (struct barrier){ .thread_count = count, .magic = &private_magic };
	else
		barrier->magic = nullptr;
	return 0;
}

WRAPPER int wrap_pthread_barrier_wait(pthread_barrier_t *public_barrier)
{
	struct barrier *barrier = (struct barrier *)public_barrier;
	struct futex_request request = {
		.word = &barrier->completed_round_count,
		.deadline = NO_DEADLINE,
		.reason = KGO_WAIT_WAIT_GROUP,
		.object = barrier,
	};
	uint64_t ticket;
	uint32_t round;
	bool is_last;

	if (barrier->magic != &private_magic)
		return pthread_barrier_wait(public_barrier);
	user_count_increment(&barrier->user_count);
	ticket = __atomic_fetch_add(&barrier->arrival_count, 1, __ATOMIC_ACQ_REL);
	round = ticket / barrier->thread_count;
	is_last = ticket % barrier->thread_count == barrier->thread_count - 1;
	if (is_last) {
		__atomic_fetch_add(request.word, 1, __ATOMIC_SEQ_CST);
		futex_wake_all(request.word);
	}
	while (!is_last &&
	       (int32_t)((request.expected = kgo_load_acquire(*request.word)) - round) <= 0)
		futex_park_or_block(&request);
	user_count_decrement(&barrier->user_count);
	return is_last ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

WRAPPER int wrap_pthread_barrier_destroy(pthread_barrier_t *public_barrier)
{
	struct barrier *barrier = (struct barrier *)public_barrier;

	if (barrier->magic != &private_magic)
		return pthread_barrier_destroy(public_barrier);
	user_count_drain(&barrier->user_count);
	return 0;
}
