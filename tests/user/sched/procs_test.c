// SPDX-License-Identifier: MIT
/* The number of Ps: what it limits, and how it changes. */
#include <kgo.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdlib.h>

#include "tests/support/background_load.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"

#define CPU_BOUND_COUNT 6

static atomic_int started;
static bool stop;

static void run_cpu_bound(void *)
{
	started++;
	spin_until_set(&stop);
}

TEST(no_more_tasks_compute_than_there_are_ps)
{
	start_runtime_with_slice(2, get_time_scale() * 100 * KGO_MS);
	spawn_tasks(nullptr, CPU_BOUND_COUNT, run_cpu_bound);
	WAIT_UNTIL(started == CPU_BOUND_COUNT);
	/* At first the manager runs too, to create idle workers. */
	WAIT_UNTIL(count_running_threads() == 2);
	set_flag(&stop);
	CHECK_OK(kgo_finish());
}

static void set_procs(unsigned int procs)
{
	CHECK_OK(kgo_set_procs(procs));
	CHECK_EQ(kgo_procs(), procs);
}

TEST(a_change_reaches_tasks_that_call_nothing)
{
	static const int counts[] = { 4, 1, 3 };

	start_runtime_with_slice(1, get_time_scale() * 100 * KGO_MS);
	spawn_tasks(nullptr, CPU_BOUND_COUNT, run_cpu_bound);
	for (size_t i = 0; i < countof(counts); i++) {
		set_procs(counts[i]);
		WAIT_UNTIL(count_running_threads() == counts[i]);
	}
	set_flag(&stop);
	CHECK_OK(kgo_finish());
}

static void resize_under_load(void *load)
{
	static const unsigned int counts[] = { 8, 1, 3, 64, 2, 1, 4 };
	unsigned int seed = 1;

	load_spawn(load);
	for (size_t i = 0; i < countof(counts); i++) {
		set_procs(counts[i]);
		load_check_progress(load);
	}
	for (long i = 0; i < scale_count(50); i++)
		set_procs(1 + rand_r(&seed) % 6);
	load_check_progress(load);
	load_stop(load);
}

TEST(a_task_resizes_under_load)
{
	run_with_procs(2, resize_under_load, load_create());
}

TEST(an_external_thread_resizes_under_load)
{
	start_runtime(2);
	resize_under_load(load_create());
	CHECK_OK(kgo_finish());
}

/* Nobody sleeps before all have met, so each has its timer on a different P. */
static void rendezvous_then_sleep(void *)
{
	started++;
	while (started < CPU_BOUND_COUNT)
		continue;
	CHECK_OK(kgo_sleep(200 * KGO_MS));
}

TEST(the_timers_of_a_removed_p_still_fire)
{
	kgo_wg wg = {};

	start_runtime_with_slice(CPU_BOUND_COUNT, MAX_SLICE);
	spawn_tasks(&wg, CPU_BOUND_COUNT, rendezvous_then_sleep);
	WAIT_UNTIL(started == CPU_BOUND_COUNT);
	sleep_thread(50 * KGO_MS);
	set_procs(1);
	WAIT_UNTIL(!kgo_wg_wait(&wg, KGO_NOWAIT));
	CHECK_OK(kgo_finish());
}

TEST(the_count_stays_between_1_and_1024)
{
	start_runtime(2);
	CHECK_EQ(kgo_set_procs(0), -EINVAL);
	CHECK_EQ(kgo_set_procs(1025), -EINVAL);
	CHECK_EQ(kgo_procs(), 2);
	set_procs(1024);
	spawn_tasks(nullptr, 100, do_nothing);
	CHECK_OK(kgo_finish());
}
