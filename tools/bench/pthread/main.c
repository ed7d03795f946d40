// SPDX-License-Identifier: MIT
/*
 * The workloads of a plain pthread program, which the driver runs with and without kgo run.
 * Usage: bench-pthread WORKLOAD SIZE REPEATS, or bench-pthread echo PS
 */

#include <pthread.h>
#include <stdcountof.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../kgo/bench.h"
#include "../servers/server.h"
#include "tests/load/usage.h"

#define BARRIER_THREADS 64
#define COMPUTE_THREADS 8
/* Long enough for kgo to compact the stacks. */
#define IDLE_TIME_S 5

long size;
static pthread_barrier_t barrier;

static long get_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static pthread_t start_thread(void *(*fn)(void *), long arg)
{
	pthread_t thread;

	check(!pthread_create(&thread, nullptr, fn, (void *)arg));
	return thread;
}

static long join_thread(pthread_t thread)
{
	void *result;

	check(!pthread_join(thread, &result));
	return (long)result;
}

/* Runs @fn in @count threads, each with its index. Returns the sum of their results. */
static long run_threads(int count, void *(*fn)(void *))
{
	pthread_t threads[count];
	long sum = 0;

	for (int i = 0; i < count; i++)
		threads[i] = start_thread(fn, i);
	for (int i = 0; i < count; i++)
		sum += join_thread(threads[i]);
	return sum;
}

static void *return_argument(void *arg)
{
	return arg;
}

static void *create_and_join(void *)
{
	for (long i = 0; i < size; i++)
		check(join_thread(start_thread(return_argument, i)) == i);
	return nullptr;
}

static void run_create(void)
{
	run_threads(1, create_and_join);
}

static void run_create_from_main(void)
{
	create_and_join(nullptr);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t counter_changed = PTHREAD_COND_INITIALIZER;
static long counter;

static void *increment_alternately(void *parity)
{
	pthread_mutex_lock(&mutex);
	for (long i = 0; i < size; i++) {
		while (counter % 2 != (long)parity)
			pthread_cond_wait(&counter_changed, &mutex);
		counter++;
		pthread_cond_signal(&counter_changed);
	}
	pthread_mutex_unlock(&mutex);
	return nullptr;
}

static void run_cond(void)
{
	counter = 0;
	run_threads(2, increment_alternately);
	check(counter == 2 * size);
}

static void *pass_barriers(void *)
{
	long serial_count = 0;

	for (long i = 0; i < size / BARRIER_THREADS; i++)
		serial_count += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
	return (void *)serial_count;
}

static void run_barrier(void)
{
	check(!pthread_barrier_init(&barrier, nullptr, BARRIER_THREADS));
	check(run_threads(BARRIER_THREADS, pass_barriers) == size / BARRIER_THREADS);
	check(!pthread_barrier_destroy(&barrier));
}

static void *compute(void *)
{
	uint64_t x = 1;

	for (long i = 0; i < size / COMPUTE_THREADS; i++) {
		x = x * x + 2;
		asm volatile("" : "+r"(x));
	}
	return (void *)(x % 2);
}

static void run_compute(void)
{
	check(run_threads(COMPUTE_THREADS, compute) == COMPUTE_THREADS);
}

static void *wait_forever(void *)
{
	pthread_mutex_lock(&mutex);
	counter++;
	for (;;)
		pthread_cond_wait(&counter_changed, &mutex);
	return nullptr;
}

/* By the system's free memory, which covers the kernel's stacks, task_structs and page tables. */
static void measure_idle_threads(void)
{
	long initial_free_bytes;

	/* Starts kgo's runtime, while the kernel frees the memory of the previous process. */
	run_threads(1, return_argument);
	sleep(IDLE_TIME_S);
	initial_free_bytes = usage_get_free_memory();
	for (long i = 0; i < size; i++)
		start_thread(wait_forever, 0);
	sleep(IDLE_TIME_S);
	pthread_mutex_lock(&mutex);
	check(counter == size);
	printf("bytes %ld\n", (initial_free_bytes - usage_get_free_memory()) / size);
}

static void *serve_connection(void *arg)
{
	char buffer[BUFFER_SIZE];
	int fd = (long)arg;
	ssize_t n;

	while ((n = read(fd, buffer, sizeof(buffer))) > 0 && send(fd, buffer, n, MSG_NOSIGNAL) == n)
		continue;
	close(fd);
	return nullptr;
}

[[noreturn]] static void serve_echo(void)
{
	int listener = listen_on_loopback();

	print_port(listener);
	for (;;) {
		int fd = check_call(accept(listener, nullptr, nullptr), "accept");

		check(!pthread_detach(start_thread(serve_connection, fd)));
	}
}

static const struct timed_workload {
	const char *name;
	void (*run)(void);
} timed_workloads[] = {
	{ "run-create", run_create },	{ "run-main", run_create_from_main },
	{ "run-cond", run_cond },	{ "run-barrier", run_barrier },
	{ "run-compute", run_compute },
};

static void measure_time(void (*run)(void), long repeats)
{
	long full_size = size, start_time;

	/* Untimed, to keep the runtime's start-up out of the result. */
	size = BARRIER_THREADS;
	run();
	size = full_size;
	start_time = get_time();
	for (long i = 0; i < repeats; i++)
		run();
	printf("mean %.3f\n", (double)(get_time() - start_time) / repeats / size);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "echo"))
		serve_echo();
	if (argc != 4)
		errx(EXIT_USAGE, "usage: WORKLOAD SIZE REPEATS, or echo PS");
	size = parse_count(argv[2]);
	if (!strcmp(argv[1], "run-idle")) {
		measure_idle_threads();
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < countof(timed_workloads); i++) {
		if (!strcmp(argv[1], timed_workloads[i].name)) {
			measure_time(timed_workloads[i].run, parse_count(argv[3]));
			return EXIT_SUCCESS;
		}
	}
	errx(EXIT_USAGE, "no workload '%s'", argv[1]);
}
