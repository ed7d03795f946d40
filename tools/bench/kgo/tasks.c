// SPDX-License-Identifier: MIT
/* The cost of spawning, switching, blocking, parking and inspecting tasks. */

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

#define YIELD_TASK_COUNT 64
#define BLOCKING_TASK_COUNT 64
#define BLOCK_TIME (100 * KGO_US)

static kgo_wg started, ended;
static unsigned char *counters, expected_counter;
static kgo_chan *release_chan;
static long parked_count, released_count;
static int null_fd;

static void allocate_counters(void)
{
	/* Not zero, so that the page faults occur before the timed step. */
	expected_counter = 1;
	counters = memset(check_allocation(malloc(size)), expected_counter, size);
}

static void verify_counters(void)
{
	for (long i = 0; i < size; i++)
		check(counters[i] == expected_counter);
	free(counters);
}

static void increment_byte(void *byte)
{
	++*(unsigned char *)byte;
	kgo_wg_done(&ended);
}

static void run_spawn(void)
{
	kgo_wg_add(&ended, size);
	for (unsigned char *byte = counters, *end = byte + size; byte < end; byte++)
		check_status(kgo_spawn(increment_byte, byte));
	check_status(kgo_wg_wait(&ended, KGO_FOREVER));
	expected_counter++;
}

static void spawn_with_attributes(void)
{
	struct kgo_attr attr = { .name = "worker", .wg = &ended };

	for (long i = 0; i < size; i++)
		check_status(kgo_spawn_with(&attr, do_nothing, nullptr));
	check_status(kgo_wg_wait(&ended, KGO_FOREVER));
}

static long yield_repeatedly(struct range range)
{
	long n;

	for (n = 0; n < range.count; n++)
		kgo_yield();
	return n;
}

static void run_yield(void)
{
	check(fork_join_run(YIELD_TASK_COUNT, size, yield_repeatedly) == size);
}

static long block_repeatedly(struct range range)
{
	kgo_time start = kgo_now();
	long sleep_count = 0;

	for (long i = 0; i < range.count; i++)
		sleep_count += !nanosleep(&(struct timespec){ .tv_nsec = BLOCK_TIME }, nullptr);
	check(kgo_now() - start >= range.count * BLOCK_TIME);
	return sleep_count;
}

static void run_blocking(void)
{
	check(fork_join_run(BLOCKING_TASK_COUNT, size, block_repeatedly) == size);
}

static void wait_for_release(void *)
{
	kgo_wg_done(&started);
	check(kgo_chan_recv(release_chan, nullptr, KGO_FOREVER) == -EPIPE);
	__atomic_fetch_add(&released_count, 1, __ATOMIC_RELAXED);
	kgo_wg_done(&ended);
}

static void spawn_waiters(void)
{
	if (!parked_count)
		release_chan = check_allocation(kgo_chan_new(0, 0));
	parked_count += size;
	kgo_wg_add(&started, size);
	kgo_wg_add(&ended, size);
	for (long remaining = size; remaining; remaining--)
		check_status(kgo_spawn(wait_for_release, nullptr));
}

static void park_waiters(void)
{
	spawn_waiters();
	check_status(kgo_wg_wait(&started, KGO_FOREVER));
}

static void release_waiters(void)
{
	check(!__atomic_load_n(&released_count, __ATOMIC_RELAXED));
	check_status(kgo_chan_close(release_chan));
	check_status(kgo_wg_wait(&ended, KGO_FOREVER));
	check(released_count == parked_count);
	kgo_chan_free(release_chan);
	parked_count = 0;
	released_count = 0;
}

static void finish_parked(void)
{
	measure_final_memory();
	release_waiters();
}

static void start_inspection(void)
{
	null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	park_waiters();
}

static void finish_inspection(void)
{
	release_waiters();
	close(null_fd);
}

static void read_stats(void)
{
	struct kgo_stats stats;

	check_status(kgo_stats(&stats));
	check(stats.procs);
}

static void dump_tasks(void)
{
	check_status(kgo_dump(null_fd));
}

static void report_leaks(void)
{
	check(kgo_leaks(null_fd, KGO_NOWAIT) >= size);
}

const struct benchmark task_benchmarks[] = {
	{ "spawn", run_spawn, allocate_counters, .teardown = verify_counters },
	{ "spawn-thread", run_spawn, allocate_counters, verify_counters, .on_thread = true },
	{ "spawn-with", .step = spawn_with_attributes },
	{ "yield", run_yield, .caller_loop = yield_repeatedly },
	{ "blocking", .step = run_blocking },
	{ "parked", park_waiters, measure_initial_memory, .teardown = finish_parked },
	{ "stats", read_stats, start_inspection, .teardown = finish_inspection },
	{ "dump", dump_tasks, start_inspection, .teardown = finish_inspection },
	{ "leaks", report_leaks, start_inspection, .teardown = finish_inspection },
	{},
};
