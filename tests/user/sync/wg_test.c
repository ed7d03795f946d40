// SPDX-License-Identifier: MIT
/* Wait groups, between tasks and external threads. */
#include <kgo.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <string.h>

#include "tests/support/harness.h"
#include "tests/support/process.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"

static kgo_wg latch, arrivals;
static atomic_long passed;

static void wait_at_latch(void *)
{
	kgo_wg_done(&arrivals);
	join_tasks(&latch);
	passed++;
}

static void *wait_at_latch_from_thread(void *arg)
{
	wait_at_latch(arg);
	return nullptr;
}

static void release_latch(void *)
{
	join_tasks(&arrivals);
	kgo_wg_add(&latch, -2);
	CHECK_OK(kgo_sleep(20 * KGO_MS));
	CHECK_EQ(passed, 0);
	kgo_wg_done(&latch);
}

TEST(zero_releases_every_task_and_thread)
{
	pthread_t threads[3];
	const int tasks = 10, waiters = tasks + countof(threads);

	start_runtime(2);
	kgo_wg_add(&latch, 3);
	kgo_wg_add(&arrivals, waiters);
	spawn_tasks(nullptr, tasks, wait_at_latch);
	for (size_t i = 0; i < countof(threads); i++)
		threads[i] = start_thread(wait_at_latch_from_thread, nullptr);
	spawn_task(nullptr, release_latch, nullptr);

	for (size_t i = 0; i < countof(threads); i++)
		join_thread(threads[i]);
	CHECK_OK(kgo_finish());
	CHECK_EQ(passed, waiters);
}

static void check_deadlines(void *)
{
	kgo_time deadline = kgo_now() + 20 * KGO_MS;
	kgo_wg wg = {};

	kgo_wg_add(&wg, 1);
	CHECK_EQ(kgo_wg_wait(&wg, deadline), -ETIMEDOUT);
	CHECK_GE(kgo_now(), deadline);
	CHECK_EQ(kgo_wg_wait(&wg, deadline), -ETIMEDOUT);
	CHECK_EQ(kgo_wg_wait(&wg, KGO_NOWAIT), -ETIMEDOUT);
	CHECK_EQ(kgo_wg_wait(&wg, INT64_MIN), -ETIMEDOUT);

	kgo_wg_done(&wg);
	CHECK_OK(kgo_wg_wait(&wg, deadline));
	CHECK_OK(kgo_wg_wait(&wg, KGO_NOWAIT));
}

TEST(a_task_gives_up_at_its_deadline)
{
	run_with_procs(1, check_deadlines, nullptr);
}

TEST(a_thread_gives_up_at_its_deadline_with_no_runtime)
{
	check_deadlines(nullptr);
}

static void sleep_briefly(void *)
{
	CHECK_OK(kgo_sleep(KGO_MS));
}

static void wait_with_distant_deadline(void *)
{
	kgo_wg wg = {};

	spawn_task(&wg, sleep_briefly, nullptr);
	CHECK_OK(kgo_wg_wait(&wg, kgo_now() + 3600 * KGO_SEC));
}

TEST(an_unused_deadline_does_not_delay_the_end)
{
	run_within_one_slice(1, wait_with_distant_deadline, nullptr);
}

/* A second wake-up would end the following wait early. */
static void race_deadline(void *)
{
	for (long i = 0; i < scale_count(200); i++) {
		kgo_time deadline = kgo_now() + KGO_MS + i % 20 * 20 * KGO_US;
		kgo_wg wg = {};
		int err;

		spawn_task(&wg, sleep_briefly, nullptr);
		err = kgo_wg_wait(&wg, deadline);
		CHECK(!err || (err == -ETIMEDOUT && kgo_now() >= deadline));

		deadline = kgo_now() + 200 * KGO_US;
		CHECK_EQ(kgo_wg_wait(&latch, deadline), -ETIMEDOUT);
		CHECK_GE(kgo_now(), deadline);
		join_tasks(&wg);
	}
}

TEST(a_deadline_and_a_release_together_wake_once)
{
	start_runtime(4);
	kgo_wg_add(&latch, 1);
	spawn_tasks(nullptr, 8, race_deadline);
	race_deadline(nullptr);
	CHECK_OK(kgo_finish());
}

/* The waker may still be inside its call when the memory is put to another use. */
static void reuse_memory(void *)
{
	kgo_wg groups[64], reused;

	memset(&reused, 0xa5, sizeof(reused));
	for (long round = 0; round < scale_count(100); round++) {
		memset(groups, 0, sizeof(groups));
		for (size_t i = 0; i < countof(groups); i++) {
			spawn_task(&groups[i], do_nothing, nullptr);
			while (kgo_wg_wait(&groups[i], i % 2 ? KGO_FOREVER : KGO_NOWAIT))
				kgo_yield();
			groups[i] = reused;
		}
		kgo_yield();
		for (size_t i = 0; i < countof(groups); i++)
			CHECK(!memcmp(&groups[i], &reused, sizeof(reused)));
	}
}

TEST(a_group_may_be_freed_once_the_wait_returns)
{
	start_runtime(4);
	spawn_tasks(nullptr, 3, reuse_memory);
	CHECK_OK(kgo_finish());
}

static void go_below_zero(void *)
{
	kgo_wg_add(&latch, 1);
	kgo_wg_add(&latch, -2);
}

static void go_below_zero_in_task(void *arg)
{
	run_with_procs(1, go_below_zero, arg);
}

TEST(a_negative_count_aborts)
{
	CHECK_CONTAINS(check_killed_by(SIGABRT, go_below_zero, nullptr), "wait group");
	CHECK_CONTAINS(check_killed_by(SIGABRT, go_below_zero_in_task, nullptr), "wait group");
}
