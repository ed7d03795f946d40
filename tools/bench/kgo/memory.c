// SPDX-License-Identifier: MIT
/* The memory of idle tasks, by the system's free memory, and the cost of waking a compacted one. */

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench.h"
#include "tests/load/usage.h"

#define IDLE_TIME (5 * KGO_SEC)
#define SAMPLE_INTERVAL_US 20000

static kgo_wg started, ended;
static kgo_chan *wakeups;
static long initial_free_bytes, peak_bytes;
static atomic_bool is_sampling;

static long get_used_bytes(void)
{
	return initial_free_bytes - usage_get_free_memory();
}

static void measure_idle_bytes(const char *key)
{
	check_status(kgo_sleep(IDLE_TIME));
	measure_add_metric(key, (double)get_used_bytes() / size);
}

static void *sample_peak(void *)
{
	do {
		long used_bytes = get_used_bytes();

		peak_bytes = MAX(peak_bytes, used_bytes);
	} while (is_sampling && !usleep(SAMPLE_INTERVAL_US));
	return nullptr;
}

static void receive_until_closed(void *)
{
	do
		kgo_wg_done(&started);
	while (!kgo_chan_recv(wakeups, nullptr, KGO_FOREVER));
	kgo_wg_done(&ended);
}

static void spawn_receivers(void)
{
	wakeups = check_allocation(kgo_chan_new(0, 0));
	kgo_wg_add(&started, size);
	kgo_wg_add(&ended, size);
	for (long i = 0; i < size; i++)
		check_status(kgo_spawn(receive_until_closed, nullptr));
}

static void end_receivers(void)
{
	check_status(kgo_chan_close(wakeups));
	check_status(kgo_wg_wait(&ended, KGO_FOREVER));
	kgo_chan_free(wakeups);
}

/* With one P and a long slice, no spawned task runs until the caller waits. */
static void run_footprint(void)
{
	kgo_time spawn_time, park_time;
	struct kgo_stats stats;
	pthread_t sampler;

	initial_free_bytes = usage_get_free_memory();
	spawn_time = -kgo_now();
	spawn_receivers();
	spawn_time += kgo_now();
	measure_add_metric("new-time", (double)spawn_time / size);
	measure_add_metric("new-bytes", (double)get_used_bytes() / size);
	check_status(kgo_stats(&stats));
	check(!stats.tasks_waiting);

	is_sampling = true;
	check(!pthread_create(&sampler, nullptr, sample_peak, nullptr));
	park_time = -kgo_now();
	check_status(kgo_wg_wait(&started, KGO_FOREVER));
	park_time += kgo_now();
	is_sampling = false;
	pthread_join(sampler, nullptr);
	measure_add_metric("parked-time", (double)(spawn_time + park_time) / size);
	measure_add_metric("peak-bytes", peak_bytes);
	measure_idle_bytes("idle-bytes");
	end_receivers();
	measure_idle_bytes("ended-bytes");
}

static void read_until_shutdown(void *fd)
{
	char request[256];

	kgo_wg_done(&started);
	check(kgo_read(*(int *)fd, request, sizeof(request), KGO_FOREVER) == 0);
	kgo_wg_done(&ended);
}

static void raise_file_limit(rlim_t count)
{
	FILE *file = fopen("/proc/sys/fs/file-max", "we");

	if (file) {
		fprintf(file, "%ld\n", LONG_MAX);
		fclose(file);
	}
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, count }))
		err(EXIT_FAILURE, "cannot raise RLIMIT_NOFILE to %lu", count);
}

static void run_idle_io(void)
{
	int *fds = check_allocation(calloc(size + 1, sizeof(*fds)));

	raise_file_limit(size + 1024);
	for (long i = 0; i < size; i += 2)
		check(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, &fds[i]));
	initial_free_bytes = usage_get_free_memory();
	kgo_wg_add(&started, size);
	kgo_wg_add(&ended, size);
	for (long i = 0; i < size; i++)
		check_status(kgo_spawn(read_until_shutdown, &fds[i]));
	check_status(kgo_wg_wait(&started, KGO_FOREVER));
	measure_idle_bytes("idle-bytes");
	for (long i = 0; i < size; i += 2)
		check(!shutdown(fds[i], SHUT_RDWR));
	check_status(kgo_wg_wait(&ended, KGO_FOREVER));
	for (long i = 0; i < roundup(size, 2); i++)
		check_status(kgo_close(fds[i]));
	free(fds);
}

static void run_restore(void)
{
	kgo_time start = kgo_now();
	struct kgo_stats stats;

	spawn_receivers();
	check_status(kgo_wg_wait(&started, KGO_FOREVER));
	measure_add_metric("start-time", (double)(kgo_now() - start) / size);
	check_status(kgo_sleep(IDLE_TIME));
	check_status(kgo_stats(&stats));
	check(stats.compacted_stacks >= (uint64_t)size);

	/* Receivers are served in FIFO order, so each send wakes another one. */
	start = kgo_now();
	for (long i = 0; i < size; i++) {
		kgo_wg_add(&started, 1);
		check_status(kgo_chan_send(wakeups, nullptr, KGO_FOREVER));
		check_status(kgo_wg_wait(&started, KGO_FOREVER));
	}
	measure_add_metric("wake-time", (double)(kgo_now() - start) / size);
	end_receivers();
}

const struct benchmark memory_benchmarks[] = {
	{ "footprint", run_footprint, .config = { .procs = 1, .slice = 10 * KGO_SEC } },
	{ "idle-io", .step = run_idle_io },
	{ "restore", run_restore, .config = { .procs = 1 } },
	{},
};
