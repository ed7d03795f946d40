// SPDX-License-Identifier: MIT
/*
 * Read-write locks. libc initializes them, and implements those that are process-shared. The state is a
 * single word, so an unlock does not access a lock that another thread may have destroyed.
 */

#include <pthread.h>

#include "posix/futex_table.h"
#include "posix/wrapper.h"

constexpr uint64_t WRITE_LOCKED = 1U << 31;
/* An unlock reserves the lock for the waiters of one kind, so that its caller cannot starve them. */
constexpr uint64_t RESERVED_FOR_WRITER = 1U << 30;
constexpr uint64_t RESERVED_FOR_READERS = 1U << 29;
constexpr uint64_t READERS_WAITING = 1U << 28;
constexpr uint64_t READER_COUNT_MASK = READERS_WAITING - 1;
/* The upper half, which is outside the futex word, counts the waiting writers. */
constexpr uint64_t ONE_WAITING_WRITER = 1ULL << 32;

/* Also the futex bitsets. */
enum lock_mode {
	MODE_READ = 0x1,
	MODE_WRITE = 0x2
};

static uint32_t *rwlock_get_word(pthread_rwlock_t *lock)
{
	return &lock->__data.__readers;
}

static uint64_t *rwlock_get_state(pthread_rwlock_t *lock)
{
	return (uint64_t *)lock;
}

static bool rwlock_is_shared(pthread_rwlock_t *lock)
{
	return unlikely(lock->__data.__shared);
}

static bool rwlock_prefers_writer(pthread_rwlock_t *lock)
{
	return lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
}

static bool rwlock_admits(pthread_rwlock_t *lock, enum lock_mode mode, uint64_t state)
{
	if (mode == MODE_WRITE)
		return !(state & (WRITE_LOCKED | READER_COUNT_MASK | RESERVED_FOR_READERS));
	if (state & (WRITE_LOCKED | RESERVED_FOR_WRITER))
		return false;
	return state < ONE_WAITING_WRITER || (state & RESERVED_FOR_READERS) ||
	       !rwlock_prefers_writer(lock);
}

/* Also subtracts @waiter_count. Returns 0, EAGAIN, or EBUSY and the state in *@state. */
static __always_inline int rwlock_try_acquire(pthread_rwlock_t *lock, enum lock_mode mode,
					      uint64_t waiter_count, uint64_t *state)
{
	uint64_t new_state;

	do {
		*state = kgo_load(*rwlock_get_state(lock));
		if (!rwlock_admits(lock, mode, *state))
			return EBUSY;
		if ((*state & READER_COUNT_MASK) == READER_COUNT_MASK)
			return EAGAIN;
		new_state = *state & ~(RESERVED_FOR_WRITER | RESERVED_FOR_READERS);
		new_state += (mode == MODE_WRITE ? WRITE_LOCKED : 1) - waiter_count;
	} while (!kgo_cas(*rwlock_get_state(lock), *state, new_state));
	if (mode == MODE_WRITE)
		kgo_store(lock->__data.__cur_writer, get_owner_id());
	return 0;
}

/* The lock may be reserved for the caller, so after a timeout all other waiters start again. */
static void rwlock_give_up(pthread_rwlock_t *lock, uint64_t waiter_count)
{
	__atomic_fetch_sub(rwlock_get_state(lock), waiter_count, __ATOMIC_SEQ_CST);
	__atomic_fetch_and(rwlock_get_state(lock),
			   ~(RESERVED_FOR_WRITER | RESERVED_FOR_READERS | READERS_WAITING),
			   __ATOMIC_SEQ_CST);
	futex_wake_all(rwlock_get_word(lock));
}

[[gnu::noinline]] static int rwlock_wait(pthread_rwlock_t *lock, enum lock_mode mode,
					 struct deadline deadline)
{
	struct futex_request request = {
		.word = rwlock_get_word(lock),
		.bitset = mode,
		.deadline = deadline,
		.reason = mode == MODE_WRITE ? KGO_WAIT_WRITE_LOCK : KGO_WAIT_READ_LOCK,
	};
	uint64_t waiter_count = mode == MODE_WRITE ? ONE_WAITING_WRITER : 0, state;
	uint64_t flag = mode == MODE_READ ? READERS_WAITING : 0;
	int err;

	if (kgo_load(lock->__data.__cur_writer) == get_owner_id())
		return EDEADLK;
	__atomic_fetch_add(rwlock_get_state(lock), waiter_count, __ATOMIC_SEQ_CST);
	while ((err = rwlock_try_acquire(lock, mode, waiter_count, &state)) == EBUSY) {
		request.expected = state | flag;
		if (kgo_cas(*rwlock_get_state(lock), state, state | flag) &&
		    futex_park_or_block(&request) == -ETIMEDOUT) {
			rwlock_give_up(lock, waiter_count);
			return ETIMEDOUT;
		}
	}
	return err;
}

static __always_inline int rwlock_lock(pthread_rwlock_t *lock, enum lock_mode mode, clockid_t clock,
				       const struct timespec *time)
{
	struct deadline deadline;
	uint64_t state;
	int err;

	if (!deadline_init(&deadline, clock, time))
		return EINVAL;
	err = rwlock_try_acquire(lock, mode, 0, &state);
	return likely(err != EBUSY) ? err : rwlock_wait(lock, mode, deadline);
}

/* Defines the four ways to lock in @mode, whose functions have @infix in their names. */
#define DEFINE_LOCK_WRAPPERS(infix, mode) \
	WRAPPER int wrap_pthread_rwlock_##infix##lock(pthread_rwlock_t *lock) \
	{ \
		return rwlock_is_shared(lock) ? pthread_rwlock_##infix##lock(lock) : \
						rwlock_lock(lock, mode, CLOCK_REALTIME, nullptr); \
	} \
\
	WRAPPER int wrap_pthread_rwlock_clock##infix##lock( \
		pthread_rwlock_t *lock, clockid_t clock, const struct timespec *time) \
	{ \
		return rwlock_is_shared(lock) ? \
			       pthread_rwlock_clock##infix##lock(lock, clock, time) : \
			       rwlock_lock(lock, mode, clock, time); \
	} \
\
	WRAPPER int wrap_pthread_rwlock_timed##infix##lock(pthread_rwlock_t *lock, \
							   const struct timespec *time) \
	{ \
		return wrap_pthread_rwlock_clock##infix##lock(lock, CLOCK_REALTIME, time); \
	} \
\
	WRAPPER int wrap_pthread_rwlock_try##infix##lock(pthread_rwlock_t *lock) \
	{ \
		uint64_t state; \
\
		return rwlock_is_shared(lock) ? pthread_rwlock_try##infix##lock(lock) : \
						rwlock_try_acquire(lock, mode, 0, &state); \
	} \
	static_assert(true)

DEFINE_LOCK_WRAPPERS(rd, MODE_READ);
DEFINE_LOCK_WRAPPERS(wr, MODE_WRITE);

static uint64_t get_state_after_unlock(uint64_t state, bool prefers_writer)
{
	bool has_writers = state >= ONE_WAITING_WRITER;
	bool readers_are_next = !has_writers || ((state & WRITE_LOCKED) && !prefers_writer);

	if ((state & READER_COUNT_MASK) > 1)
		return state - 1;
	state &= ~(WRITE_LOCKED | READER_COUNT_MASK);
	if ((state & READERS_WAITING) && readers_are_next)
		return (state & ~READERS_WAITING) | RESERVED_FOR_READERS;
	return has_writers ? state | RESERVED_FOR_WRITER : state;
}

WRAPPER int wrap_pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
	uint64_t state, new_state;

	if (rwlock_is_shared(lock))
		return pthread_rwlock_unlock(lock);
	if (kgo_load(*rwlock_get_state(lock)) & WRITE_LOCKED)
		kgo_store(lock->__data.__cur_writer, 0);
	do {
		state = kgo_load(*rwlock_get_state(lock));
		new_state = get_state_after_unlock(state, rwlock_prefers_writer(lock));
	} while (!kgo_cas(*rwlock_get_state(lock), state, new_state));
	if (unlikely(new_state & RESERVED_FOR_READERS))
		futex_wake_bitset(rwlock_get_word(lock), INT_MAX, MODE_READ);
	else if (unlikely(new_state & RESERVED_FOR_WRITER))
		futex_wake_bitset(rwlock_get_word(lock), 1, MODE_WRITE);
	return 0;
}
