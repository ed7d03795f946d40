// SPDX-License-Identifier: MIT
#include "sched_scenarios.h"

#include <kgo.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "file_io.h"
#include "harness.h"
#include "polling.h"
#include "procfs.h"
#include "string_utils.h"
#include "tasks.h"

#define WARM_UP_ROUNDS 2
#define MIN_IDLE_WORKERS 2

static atomic_long rounds_requested, rounds_done;
static bool stop_requested;
static sem_t blocker_sem;

/*
 * Also requires that no thread is being created: mapping its stack takes mmap_lock, which would
 * block a page fault in another thread.
 */
static bool is_steady_state(uint64_t busy_workers, uint64_t ended)
{
	struct kgo_stats stats;

	CHECK_OK(kgo_stats(&stats));
	return stats.ended == ended && stats.idle_threads >= MIN_IDLE_WORKERS &&
	       stats.threads - stats.idle_threads == busy_workers &&
	       stats.threads == (uint64_t)count_threads() - 1 - SERVICE_THREAD_COUNT;
}

void wait_for_steady_state(long busy_workers, long ended)
{
	WAIT_UNTIL(is_steady_state(busy_workers, ended));
}

static void run_blocker(void *)
{
	while (!__atomic_load_n(&stop_requested, __ATOMIC_ACQUIRE)) {
		/* This has to acquire a P. A yield could also wait for the spinner's whole slice. */
		CHECK_OK(kgo_sleep(0));
		rounds_done++;
		CHECK_EQ(sem_wait(&blocker_sem), 0);
	}
}

static bool has_detached_thread(void)
{
	char *rows = read_file(DEBUGFS "/%d/threads", getpid());
	bool found = count_substrings(rows, "adrift");

	free(rows);
	return found;
}

/*
 * The module changes the task's state before it counts the hand-off, and the thread's state after,
 * so the count is final once the thread is detached.
 */
static void wait_for_blocker(void)
{
	WAIT_UNTIL(rounds_done == rounds_requested + 1 && read_stat("tasks_syscall") == 1 &&
		   has_detached_thread());
}

static void start_handoff(void)
{
	start_runtime_with_slice(1, MAX_SLICE);
	spawn_named("blocker", run_blocker, nullptr);
	wait_for_blocker();
	wait_for_steady_state(1, 0);
}

static void run_handoff_round(void)
{
	rounds_requested++;
	CHECK_EQ(sem_post(&blocker_sem), 0);
	wait_for_blocker();
}

static atomic_ulong spins;

void scenario_spin(void *)
{
	while (!__atomic_load_n(&stop_requested, __ATOMIC_ACQUIRE))
		spins++;
}

void scenario_wait_for_spinner(void)
{
	unsigned long before = spins;

	WAIT_UNTIL(spins != before && read_stat("tasks_running") == 1);
}

static void start_preemption(void)
{
	start_handoff();
	spawn_named("spinner", scenario_spin, nullptr);
	scenario_wait_for_spinner();
	wait_for_steady_state(2, 0);
}

static void run_preemption_round(void)
{
	run_handoff_round();
	scenario_wait_for_spinner();
}

static void run_parent(void *)
{
	while (!__atomic_load_n(&stop_requested, __ATOMIC_ACQUIRE)) {
		if (rounds_done < rounds_requested) {
			rounds_done++;
			spawn_named("child", do_nothing, nullptr);
		}
	}
}

static void start_steal(void)
{
	start_runtime_with_slice(2, MAX_SLICE);
	spawn_named("parent", run_parent, nullptr);
	wait_for_steady_state(1, 0);
}

/* The other P is idle before each round, so the module steals "child" for it. */
static void run_steal_round(void)
{
	wait_for_steady_state(1, rounds_requested++ + 1);
}

const struct scenario handoff_scenario = { start_handoff, run_handoff_round };
const struct scenario preemption_scenario = { start_preemption, run_preemption_round };
const struct scenario steal_scenario = { start_steal, run_steal_round };

void scenario_start(const struct scenario *scenario)
{
	CHECK_EQ(sem_init(&blocker_sem, 0, 0), 0);
	scenario->start();
	scenario_run_rounds(scenario, WARM_UP_ROUNDS);
}

void scenario_run_rounds(const struct scenario *scenario, int rounds)
{
	while (rounds--)
		scenario->run_round();
}

void scenario_finish(void)
{
	set_flag(&stop_requested);
	CHECK_EQ(sem_post(&blocker_sem), 0);
	CHECK_OK(kgo_finish());
}
