// SPDX-License-Identifier: MIT
/* Mutexes, condition variables, read-write locks, barriers, semaphores and pthread_once(). */

#include "actor.h"

#include <stdcountof.h>
#include <threads.h>
#include <unistd.h>

#include "tests/support/process.h"

constexpr int ACTOR_COUNT = 6;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static long counter;

/* The main thread takes part, so that tasks and a kernel thread meet on each object. */
static void run_concurrently(long (*function)(void *index))
{
	struct actor *actors[ACTOR_COUNT];

	for (long i = 1; i < ACTOR_COUNT; i++)
		actors[i] = start_actor(function, (void *)i);
	CHECK_EQ(function(0), 0);
	for (long i = 1; i < ACTOR_COUNT; i++)
		CHECK_EQ(join_actor(actors[i]), 0);
}

static long lock_mutex(void *locked)
{
	return pthread_mutex_lock(locked) ?: pthread_mutex_unlock(locked);
}

TEST(a_mutex_wait_parks_and_outlasts_a_handler)
{
	struct actor *actor;

	install_counting_handler(SIGUSR1, 0);
	pthread_mutex_lock(&mutex);
	actor = start_parked_actor(lock_mutex, &mutex);
	interrupt_actor(actor);
	wait_until_parked(1);
	CHECK_EQ(pthread_mutex_destroy(&mutex), EBUSY);
	pthread_mutex_unlock(&mutex);
	CHECK_EQ(join_actor(actor), 0);
	CHECK_EQ(pthread_mutex_destroy(&mutex), 0);
}

static long increment_under_mutex(void *)
{
	for (long i = 0; i < scale_count(500); i++) {
		long value;

		pthread_mutex_lock(&mutex);
		value = counter;
		if (i % 8 == 0)
			sched_yield();
		counter = value + 1;
		pthread_mutex_unlock(&mutex);
	}
	return 0;
}

TEST(a_mutex_excludes)
{
	run_concurrently(increment_under_mutex);
	CHECK_EQ(counter, ACTOR_COUNT * scale_count(500));
}

static long check_mutex_types(void *held)
{
	pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	struct timespec end = get_time_after(CLOCK_REALTIME, SHORT_DELAY);

	CHECK(!pthread_mutex_lock(&recursive) && !pthread_mutex_trylock(&recursive));
	CHECK(!pthread_mutex_unlock(&recursive) && !pthread_mutex_unlock(&recursive));
	CHECK_EQ(pthread_mutex_unlock(&recursive), EPERM);
	CHECK_EQ(pthread_cond_wait(&cond, &checked), EPERM);
	CHECK_EQ(pthread_mutex_lock(&checked), 0);
	CHECK_EQ(pthread_mutex_lock(&checked), EDEADLK);
	CHECK_EQ(pthread_mutex_trylock(&checked), EBUSY);
	CHECK_EQ(pthread_mutex_unlock(held), EPERM);
	CHECK_EQ(pthread_mutex_timedlock(held, &(struct timespec){ .tv_nsec = -1 }), EINVAL);
	CHECK_EQ(pthread_mutex_timedlock(held, &end), ETIMEDOUT);
	check_time_has_passed(CLOCK_REALTIME, end);
	return 0;
}

TEST(mutexes_check_their_owner)
{
	pthread_mutex_t held = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

	pthread_mutex_lock(&held);
	CHECK_EQ(run_actor(check_mutex_types, &held), 0);
}

static long increment_in_order(void *index)
{
	pthread_mutex_lock(&mutex);
	for (long round = 0; round < scale_count(100); round++) {
		while (counter % ACTOR_COUNT != (long)index)
			CHECK_EQ(pthread_cond_wait(&cond, &mutex), 0);
		counter++;
		pthread_cond_broadcast(&cond);
	}
	return pthread_mutex_unlock(&mutex);
}

TEST(a_broadcast_loses_no_waiter)
{
	run_concurrently(increment_in_order);
	CHECK_EQ(counter, ACTOR_COUNT * scale_count(100));
	CHECK_EQ(pthread_cond_destroy(&cond), 0);
}

static long wait_once(void *waited)
{
	pthread_mutex_lock(&mutex);
	CHECK_EQ(pthread_cond_wait(waited, &mutex), 0);
	return pthread_mutex_unlock(&mutex);
}

TEST(a_signal_wakes_one_waiter)
{
	struct actor *first = start_actor(wait_once, &cond),
		     *second = start_actor(wait_once, &cond);

	wait_until_parked(2);
	pthread_cond_signal(&cond);
	wait_until_parked(1);
	pthread_cond_signal(&cond);
	CHECK_EQ(join_actor(first) + join_actor(second), 0);
}

TEST(a_shared_condition_variable_works_with_a_private_mutex)
{
	pthread_condattr_t attr;
	struct actor *waiter, *locker;

	pthread_condattr_init(&attr);
	pthread_condattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_cond_init(&cond, &attr);
	waiter = start_actor(wait_once, &cond);
	wait_until_blocked();
	pthread_mutex_lock(&mutex);
	locker = start_actor(lock_mutex, &mutex);
	pthread_cond_signal(&cond);
	pthread_mutex_unlock(&mutex);
	CHECK_EQ(join_actor(waiter) + join_actor(locker), 0);
}

static long check_cond_clocks(void *)
{
	static const clockid_t clocks[] = { CLOCK_REALTIME, CLOCK_MONOTONIC };

	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < countof(clocks); i++) {
		struct timespec end = get_time_after(clocks[i], SHORT_DELAY);
		pthread_condattr_t attr;

		pthread_condattr_init(&attr);
		pthread_condattr_setclock(&attr, clocks[i]);
		pthread_cond_init(&cond, &attr);
		CHECK_EQ(pthread_cond_timedwait(&cond, &mutex, &end), ETIMEDOUT);
		check_time_has_passed(clocks[i], end);
	}
	return pthread_mutex_trylock(&mutex);
}

TEST(a_condition_variable_uses_its_clock)
{
	CHECK_EQ(run_actor(check_cond_clocks, nullptr), EBUSY);
}

static long use_rwlock(void *index)
{
	for (long i = 0; i < scale_count(300); i++) {
		bool writes = (i + (long)index) % 3 == 0;
		long value;

		CHECK_EQ(writes ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock),
			 0);
		value = counter;
		if (i % 4 == 0)
			sched_yield();
		CHECK_EQ(counter, value);
		if (writes)
			counter++;
		pthread_rwlock_unlock(&rwlock);
	}
	return 0;
}

TEST(a_writer_excludes_everyone)
{
	run_concurrently(use_rwlock);
	CHECK_EQ(counter, ACTOR_COUNT / 3 * scale_count(300));
	rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	run_concurrently(use_rwlock);
}

static long lock_for_writing(void *timeout)
{
	struct timespec end = get_time_after(CLOCK_REALTIME, (long)timeout);
	int err = pthread_rwlock_timedwrlock(&rwlock, &end);

	if (err)
		return err;
	CHECK_EQ(pthread_rwlock_rdlock(&rwlock), EDEADLK);
	return pthread_rwlock_unlock(&rwlock);
}

TEST(a_waiting_writer_stops_readers_only_if_it_is_preferred)
{
	for (int prefers_writer = 0; prefers_writer < 2; prefers_writer++) {
		struct actor *actor;

		if (prefers_writer)
			rwlock =
				(pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
		pthread_rwlock_rdlock(&rwlock);
		CHECK_EQ(run_actor(lock_for_writing, (void *)SHORT_DELAY), ETIMEDOUT);
		CHECK(!pthread_rwlock_tryrdlock(&rwlock) && !pthread_rwlock_unlock(&rwlock));
		actor = start_parked_actor(lock_for_writing, (void *)LONG_TIMEOUT);
		CHECK_EQ(pthread_rwlock_tryrdlock(&rwlock) ?: pthread_rwlock_unlock(&rwlock),
			 prefers_writer ? EBUSY : 0);
		pthread_rwlock_unlock(&rwlock);
		CHECK_EQ(join_actor(actor), 0);
	}
}

static long pass_barrier(void *)
{
	for (long round = 0; round < scale_count(100); round++) {
		if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD)
			counter++;
		pthread_barrier_wait(&barrier);
		CHECK_EQ(counter, round + 1);
	}
	return 0;
}

TEST(a_barrier_separates_rounds)
{
	CHECK_EQ(pthread_barrier_init(&barrier, nullptr, 0), EINVAL);
	CHECK_EQ(pthread_barrier_init(&barrier, nullptr, ACTOR_COUNT), 0);
	run_concurrently(pass_barrier);
	CHECK_EQ(pthread_barrier_destroy(&barrier), 0);
}

static long post_or_wait(void *index)
{
	for (long i = 0; i < scale_count(500); i++) {
		CHECK_EQ((long)index % 2 ? sem_post(&semaphore) : sem_wait(&semaphore), 0);
		if ((long)index % 2 && i % 4 == 0)
			sched_yield();
	}
	return 0;
}

static long wait_for_semaphore(void *waited)
{
	return sem_wait(waited);
}

TEST(a_semaphore_counts_and_is_interruptible)
{
	struct actor *actor;
	int value;

	sem_init(&semaphore, 0, 0);
	run_concurrently(post_or_wait);
	CHECK(!sem_getvalue(&semaphore, &value) && !value);
	CHECK(sem_trywait(&semaphore) && errno == EAGAIN);
	CHECK(sem_timedwait(&semaphore, &(struct timespec){}) && errno == ETIMEDOUT);
	install_counting_handler(SIGUSR1, 0);
	actor = start_parked_actor(wait_for_semaphore, &semaphore);
	interrupt_actor(actor);
	CHECK_EQ(join_actor(actor), -EINTR);
}

static void post_semaphore(void *posted)
{
	CHECK_EQ(sem_post(posted), 0);
}

TEST(a_shared_semaphore_reaches_another_process)
{
	sem_t *shared = alloc_shared_memory(sizeof(*shared));
	struct actor *actor;

	sem_init(shared, 0, 0);
	sem_init(shared, 1, 0);
	actor = start_actor(wait_for_semaphore, shared);
	wait_until_blocked();
	run_process(post_semaphore, shared);
	CHECK_EQ(join_actor(actor), 0);
}

static void initialize_after_post(void)
{
	sem_wait(&semaphore);
	counter++;
}

static long call_once_and_read(void *)
{
	static once_flag once = ONCE_FLAG_INIT;

	call_once(&once, initialize_after_post);
	return counter;
}

TEST(callers_of_once_park_until_it_has_run)
{
	struct actor *actors[ACTOR_COUNT];

	sem_init(&semaphore, 0, 0);
	for (int i = 0; i < ACTOR_COUNT; i++)
		actors[i] = start_actor(call_once_and_read, nullptr);
	wait_until_parked(ACTOR_COUNT);
	sem_post(&semaphore);
	for (int i = 0; i < ACTOR_COUNT; i++)
		CHECK_EQ(join_actor(actors[i]), 1);
}

static long lock_c11_mutex(void *locked)
{
	return mtx_lock(locked) == thrd_success && mtx_unlock(locked) == thrd_success;
}

TEST(a_c11_mutex_parks)
{
	struct actor *actor;
	mtx_t c11_mutex;

	mtx_init(&c11_mutex, mtx_plain);
	mtx_lock(&c11_mutex);
	actor = start_parked_actor(lock_c11_mutex, &c11_mutex);
	CHECK_EQ(mtx_trylock(&c11_mutex), thrd_busy);
	mtx_unlock(&c11_mutex);
	CHECK_EQ(join_actor(actor), true);
}

static _Atomic bool other_has_locked;

/* It unlocks and at once locks again, which must not exclude a waiter of the other kind. */
static long hold_rwlock_repeatedly(void *writes)
{
	for (int i = 0; !other_has_locked; i++) {
		CHECK_LT(i, 2);
		CHECK_EQ(writes ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock),
			 0);
		if (!i)
			sem_wait(&semaphore);
		pthread_rwlock_unlock(&rwlock);
	}
	return 0;
}

static long lock_rwlock_once(void *writes)
{
	CHECK_EQ(writes ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock), 0);
	other_has_locked = true;
	return pthread_rwlock_unlock(&rwlock);
}

TEST(an_unlock_passes_the_rwlock_to_a_waiter_of_the_other_kind)
{
	sem_init(&semaphore, 0, 0);
	for (long writes = 0; writes < 2; writes++) {
		struct actor *holder, *waiter;

		other_has_locked = false;
		holder = start_parked_actor(hold_rwlock_repeatedly, (void *)writes);
		waiter = start_actor(lock_rwlock_once, (void *)(1 - writes));
		wait_until_parked(2);
		sem_post(&semaphore);
		CHECK_EQ(join_actor(holder) + join_actor(waiter), 0);
	}
}
