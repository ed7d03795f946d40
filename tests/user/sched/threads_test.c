// SPDX-License-Identifier: MIT
/* How many threads the runtime uses, and what they do when there is no work. */
#include <kgo.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/syscall_tracer.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"
#include "uapi/abi.h"

#define PROCS 2
#define OTHER_THREADS (1 + SERVICE_THREAD_COUNT) /* including the test's own */

static kgo_wg tasks;
static atomic_long started;
static sem_t tokens;

static void compute(void *)
{
	consume_cpu_time(15 * KGO_MS);
}

/* Each task outlasts a slice, and keeps its thread when it is preempted. */
static void check_long_tasks_share_threads(kgo_fn *fn)
{
	spawn_tasks(&tasks, 500, fn);
	CHECK_LE(measure_peak_threads(&tasks), 64);
}

TEST(long_tasks_share_few_threads)
{
	start_runtime(PROCS);
	check_long_tasks_share_threads(compute);
}

static kgo_time alarm_time;

static void compute_after_alarm(void *arg)
{
	CHECK_OK(kgo_sleep(alarm_time - kgo_now()));
	compute(arg);
}

TEST(long_tasks_that_wake_together_share_few_threads)
{
	start_runtime(PROCS);
	alarm_time = kgo_now() + get_time_scale() * 300 * KGO_MS;
	check_long_tasks_share_threads(compute_after_alarm);
}

static void tick(void *)
{
	for (;; started++)
		CHECK_OK(kgo_sleep(KGO_MS));
}

TEST(long_tasks_beside_a_ticker_share_few_threads)
{
	start_runtime(PROCS);
	spawn_task(nullptr, tick, nullptr);
	check_long_tasks_share_threads(compute);
	CHECK_GT(started, 10);
}

static void block(void *)
{
	started++;
	CHECK_EQ(sem_wait(&tokens), 0);
}

static void spawn_blockers(long count)
{
	CHECK_EQ(sem_init(&tokens, 0, 0), 0);
	spawn_tasks(&tasks, count, block);
}

static void release_blockers(long count)
{
	while (count--)
		CHECK_EQ(sem_post(&tokens), 0);
}

/* Creating a thread is very slow in a guest that has more CPUs than are free on its host. */
TEST_WITH_TIMEOUT(idle_workers_exit_after_a_burst, 300)
{
	const long burst = scale_count(2000), kept = PROCS + 2;

	start_runtime(PROCS);
	spawn_blockers(burst);
	for (long count = 1; count <= burst; count++)
		WAIT_UNTIL(started >= count);
	CHECK_GE(read_stat("threads"), burst);

	release_blockers(burst);
	join_tasks(&tasks);
	for (long count = burst; count > kept; count -= 50)
		WAIT_UNTIL(count_threads() <= count + OTHER_THREADS);
	WAIT_UNTIL(count_threads() <= kept + OTHER_THREADS);
	WAIT_UNTIL(read_stat("threads") <= kept);

	/* They come back when they are needed. */
	spawn_blockers(4 * kept);
	WAIT_UNTIL(started == burst + 4 * kept);
	release_blockers(4 * kept);
	CHECK_OK(kgo_finish());
}

static void start_limited(unsigned int max_threads)
{
	struct kgo_config config = { .procs = PROCS, .max_threads = max_threads };

	CHECK_OK(kgo_start(&config));
}

static void block_briefly(void *)
{
	sleep_thread(5 * KGO_MS);
	started++;
}

TEST(work_waits_at_the_thread_limit)
{
	const int limit = 8, count = 200;

	start_limited(limit);
	spawn_tasks(&tasks, count, block_briefly);
	CHECK_LE(measure_peak_threads(&tasks), limit + OTHER_THREADS);
	CHECK_EQ(started, count);
	CHECK_OK(kgo_finish());
}

TEST(preemption_respects_the_thread_limit)
{
	start_limited(PROCS);
	spawn_tasks(&tasks, 10, compute);
	CHECK_LE(measure_peak_threads(&tasks), PROCS + OTHER_THREADS);
	CHECK_OK(kgo_finish());
}

TEST(a_stall_at_the_thread_limit_is_reported_once)
{
	const int limit = 4;

	capture_stderr();
	start_limited(limit);
	spawn_blockers(limit + 1);
	WAIT_UNTIL(strstr(read_captured_stderr(), "max_threads"));

	/* As long again as it took to report. */
	sleep_thread(2200 * KGO_MS);
	CHECK_EQ(started, limit);
	release_blockers(limit + 1);
	CHECK_OK(kgo_finish());
	CHECK_EQ(count_substrings(read_captured_stderr(), "\n"), 1);
}

/* More than are ever fired at once. */
#define TIMERS 80

static _Atomic kgo_time all_due = KGO_FOREVER;
static atomic_bool *serving;
static int arm_requests;

static void count_timer(void *)
{
	started++;
}

static void set_timers_and_block(void *)
{
	kgo_timer *timer;

	for (int i = 0; i < TIMERS; i++)
		CHECK_OK(kgo_after(KGO_MS, count_timer, nullptr, &timer));
	all_due = kgo_now() + KGO_MS;
	CHECK_EQ(sem_wait(&tokens), 0);
}

/* The only other thread blocks, and this one never runs out of work. */
static void serve_neighbour(void *)
{
	spawn_task(nullptr, set_timers_and_block, nullptr);
	while (all_due == KGO_FOREVER || kgo_now() < all_due)
		continue;
	*serving = true;
	while (started < 3)
		kgo_yield();
	*serving = false;
	release_blockers(1);
	while (started < TIMERS)
		CHECK_OK(kgo_sleep(KGO_MS));
}

static void run_without_idle_workers(void *)
{
	struct kgo_config config = { .procs = PROCS, .max_threads = PROCS, .slice = MAX_SLICE };

	CHECK_EQ(sem_init(&tokens, 0, 0), 0);
	CHECK_OK(kgo_run(&config, serve_neighbour, nullptr));
}

static void count_arm_request(long nr, const uint64_t *args)
{
	arm_requests += *serving && nr == SYS_ioctl && args[1] == KGO_IOC_ARM;
}

/* The timers' P may become idle at any time, and then only the module can assign it a thread. */
TEST_WITH_TIMEOUT(timers_that_a_neighbour_leaves_go_back_to_the_module, 20)
{
	serving = alloc_shared_memory(sizeof(*serving));
	trace_process(run_without_idle_workers, nullptr, count_arm_request);
	CHECK_GT(arm_requests, 0);
}

static long count_other_threads_switches(void)
{
	struct rusage all, own, own_after;

	do {
		CHECK_EQ(getrusage(RUSAGE_THREAD, &own), 0);
		CHECK_EQ(getrusage(RUSAGE_SELF, &all), 0);
		CHECK_EQ(getrusage(RUSAGE_THREAD, &own_after), 0);
	} while (own.ru_nivcsw != own_after.ru_nivcsw || own.ru_nvcsw != own_after.ru_nvcsw);
	return all.ru_nvcsw + all.ru_nivcsw - own.ru_nvcsw - own.ru_nivcsw;
}

static bool is_quiescent_for_a_second(void)
{
	long switches = count_other_threads_switches();
	kgo_time cpu_time = get_process_cpu_time();

	for (int i = 0; i < 10; i++) {
		sleep_thread(100 * KGO_MS);
		if (count_other_threads_switches() != switches)
			return false;
	}
	return get_process_cpu_time() - cpu_time < 100 * KGO_MS;
}

TEST(an_idle_runtime_uses_no_cpu_and_never_wakes)
{
	kgo_wg never = {};

	/* The default number of Ps is the one that the runtime updates periodically. */
	unsetenv("KGO_PROCS");
	start_runtime(0);
	kgo_wg_add(&never, 1);
	spawn_task(nullptr, wait_for_group, &never);
	spawn_tasks(&tasks, 4, compute);
	spawn_tasks(&tasks, 8, block_briefly);
	join_tasks(&tasks);

	WAIT_UNTIL(is_quiescent_for_a_second());
	CHECK_EQ(count_substrings(read_file("/proc/timer_list"), "[kgo]"), 0);
	kgo_wg_done(&never);
	CHECK_OK(kgo_finish());
}

static kgo_wg latch, arrivals;
static atomic_long released_count;

static void wait_at_latch(void *)
{
	kgo_wg_done(&arrivals);
	join_tasks(&latch);
	released_count++;
}

TEST(a_hundred_thousand_tasks_wait_at_once)
{
	const int task_count = scale_count(100000);

	start_runtime(PROCS);
	kgo_wg_add(&latch, 1);
	kgo_wg_add(&arrivals, task_count);
	spawn_tasks(nullptr, task_count, wait_at_latch);
	CHECK_LE(measure_peak_threads(&arrivals), 64);
	CHECK_EQ(released_count, 0);

	/* Far from vm.max_map_count, whatever that is here. */
	CHECK_LT(count_substrings(read_file("/proc/self/maps"), "\n"), task_count / 10);

	kgo_wg_done(&latch);
	CHECK_OK(kgo_finish());
	CHECK_EQ(released_count, task_count);
}
