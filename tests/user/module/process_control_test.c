// SPDX-License-Identifier: MIT
/* A process under load loses no task when it is suspended, migrated or forked, or loses threads. */
#include <kgo.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/background_load.h"
#include "tests/support/cleanup.h"
#include "tests/support/device_mappings.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/hotplug.h"
#include "tests/support/module.h"
#include "tests/support/peer.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/process_suspend.h"
#include "tests/support/procfs.h"
#include "tests/support/random.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"
#include "uapi/abi.h"

#define ROUNDS 3

static uint64_t random_state;

/* Calls @operation at random times, from another process than the one that runs the load. */
static void check_survives(void (*operation)(struct load *load))
{
	struct load *load = load_fork(nullptr);

	for (int round = 0; round < ROUNDS; round++) {
		load_wait_random_delay(load, &random_state);
		operation(load);
	}
	load_check_survived(load);
	module_check_unused();
	cleanup_run();
}

static const struct suspender *suspender;

static void suspend_briefly(struct load *load)
{
	long before, after;

	suspender->suspend(load_get_pid(load));
	before = load_count_iterations(load);
	sleep_thread(random_below(&random_state, 10) * KGO_MS);
	after = load_count_iterations(load);
	suspender->resume(load_get_pid(load));
	CHECK_EQ(after, before);
}

TEST(sigstop)
{
	suspender = &signal_suspender;
	check_survives(suspend_briefly);
}

TEST(a_debugger)
{
	suspender = &ptrace_suspender;
	check_survives(suspend_briefly);
}

TEST(the_freezer)
{
	suspender = &freezer_suspender;
	check_survives(suspend_briefly);
}

TEST(the_freezer_of_version_1)
{
	freezer_v1_mount();
	suspender = &freezer_v1_suspender;
	check_survives(suspend_briefly);
}

static int pin_at_random(pid_t tid)
{
	cpu_set_t mask;

	CPU_ZERO(&mask);
	CPU_SET(random_below(&random_state, test_cpus()), &mask);
	CPU_SET(random_below(&random_state, test_cpus()), &mask);
	/* The thread may have exited. */
	CHECK(!sched_setaffinity(tid, sizeof(mask), &mask) || errno == ESRCH);
	return 0;
}

static void pin_threads(struct load *load)
{
	sum_over_threads(load_get_pid(load), pin_at_random);
}

TEST(changes_of_affinity)
{
	check_survives(pin_threads);
}

static void replug_cpu(struct load *load)
{
	if (random_below(&random_state, 2))
		pin_threads(load);
	unplug_cpu(1 + random_below(&random_state, test_cpus() - 1));
	load_check_progress(load);
	cleanup_run();
}

TEST(cpus_that_go_and_come_back)
{
	if (test_cpus() < 2)
		SKIP("needs 2 CPUs");
	check_survives(replug_cpu);
}

static void copy_device_fd(struct load *load)
{
	int process = syscall(SYS_pidfd_open, load_get_pid(load), 0), device;

	WAIT_UNTIL(load_count_iterations(load));
	device = syscall(SYS_pidfd_getfd, process, find_device_fd(load_get_pid(load)), 0);
	CHECK_GE(device, 0);
	CHECK_EQ(ioctl(device, KGO_IOC_STOP, 0), -1);
	CHECK_EQ(errno, EPERM);
	close(device);
	close(process);
}

TEST(another_process_that_gets_the_device_and_closes_it)
{
	check_survives(copy_device_fd);
}

static void (*current_operation)(void *);

static int run_operation_at_random(void *load)
{
	load_wait_random_delay(load, &random_state);
	current_operation(nullptr);
	return 0;
}

static void run_load_with_operation(void *operation)
{
	struct load *load = load_create();

	current_operation = operation;
	load_start(load);
	for (int kind = 0; kind < PEER_KIND_COUNT; kind++)
		peer_join(peer_start_as(kind, run_operation_at_random, load));
	load_check_progress(load);
	load_stop(load);
	CHECK_OK(kgo_finish());
}

/* Makes each kind of peer call @operation at a random time, in the process that runs the load. */
static void check_survives_own(kgo_fn operation)
{
	run_process(run_load_with_operation, operation);
	module_check_unused();
}

static void close_duplicate(void *)
{
	CHECK_EQ(close(dup(find_device_fd(getpid()))), 0);
}

TEST(a_duplicate_of_the_device_that_is_closed)
{
	check_survives_own(close_duplicate);
}

static void fork_child(void *arg)
{
	run_process(do_nothing, arg);
}

TEST(forks)
{
	check_survives_own(fork_child);
}

static void drop_shared_pages(void *)
{
	for (int kind = QUEUE_MAPPING; kind <= G_MAPPING; kind++) {
		struct mapping mapping = find_device_mapping(kind);

		CHECK_EQ(madvise(mapping.start, mapping.size, MADV_DONTNEED), 0);
	}
}

TEST(the_loss_of_its_page_tables_for_the_queues)
{
	check_survives_own(drop_shared_pages);
}

/* More than there are Ps, so that none may stay with a thread that has gone. */
#define EXITS (2 * LOAD_PROCS)

static atomic_int exits;

static void count_exit(void *)
{
	exits++;
}

static void exit_by_pthread_exit(void *index)
{
	if ((long)index % 2)
		kgo_lock_thread();
	kgo_yield();
	pthread_cleanup_push(count_exit, nullptr);
	pthread_exit(nullptr);
	pthread_cleanup_pop(false);
}

static void exit_by_system_call(void *index)
{
	count_exit(index);
	syscall(SYS_exit, 0);
}

static void end_threads_under_load(kgo_wg *wg, kgo_fn exit_fn)
{
	struct load *load = load_create();

	load_start(load);
	for (long i = 0; i < EXITS; i++) {
		load_wait_random_delay(load, &random_state);
		spawn_task(wg, exit_fn, (void *)i);
	}
	WAIT_UNTIL(exits == EXITS);
	load_check_progress(load);
	load_stop(load);
}

static void exit_tasks(void *)
{
	kgo_wg wg = {};

	end_threads_under_load(&wg, exit_by_pthread_exit);
	WAIT_UNTIL(!kgo_wg_wait(&wg, KGO_NOWAIT));
	CHECK_OK(kgo_finish());
}

TEST(pthread_exit_in_tasks)
{
	run_process(exit_tasks, nullptr);
	module_check_unused();
}

/* The library never learns of these, so their own tasks are lost. */
static void lose_workers(void *)
{
	end_threads_under_load(nullptr, exit_by_system_call);
	WAIT_UNTIL(read_stat("spawned") - read_stat("ended") == EXITS);
}

TEST(workers_that_exit_by_a_system_call)
{
	run_process(lose_workers, nullptr);
	module_check_unused();
}

static void *finish_for_main(void *load)
{
	WAIT_UNTIL(count_substrings(read_file("/proc/self/status"), "zombie"));
	load_check_progress(load);
	load_stop(load);
	CHECK_OK(kgo_finish());
	_exit(0);
}

static void exit_main_thread(void *load)
{
	load_start(load);
	start_thread(finish_for_main, load);
	load_wait_random_delay(load, &random_state);
	pthread_exit(nullptr);
}

TEST(the_exit_of_the_main_thread)
{
	run_process(exit_main_thread, load_create());
	module_check_unused();
}
