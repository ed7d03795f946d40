// SPDX-License-Identifier: MIT
/*
 * Usage: [kgo run] threads [COUNT]
 * A plain pthread program, which is not linked with kgo. It starts COUNT threads, 10,000 by
 * default, and reports how many kernel threads the process has while they all wait.
 */

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static pthread_barrier_t started, counted;

static void *wait_until_counted(void *)
{
	prctl(PR_SET_NAME, "waiter");
	pthread_barrier_wait(&started);
	pthread_barrier_wait(&counted);
	return nullptr;
}

static int count_kernel_threads(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	int count = 0;

	if (!status)
		err(EXIT_FAILURE, "/proc/self/status");
	while (fgets(line, sizeof(line), status) && sscanf(line, "Threads: %d", &count) != 1)
		continue;
	fclose(status);
	return count;
}

int main(int argc, char **argv)
{
	int count = argc > 1 ? atoi(argv[1]) : 10000;
	pthread_t *threads;

	if (argc > 2 || count < 1 || count > 1000000)
		errx(EXIT_FAILURE, "usage: threads [COUNT], with COUNT from 1 to 1000000");
	threads = calloc(count, sizeof(*threads));
	if (!threads)
		err(EXIT_FAILURE, "calloc");
	pthread_barrier_init(&started, nullptr, count + 1);
	pthread_barrier_init(&counted, nullptr, count + 1);
	for (int i = 0; i < count; i++) {
		int error = pthread_create(&threads[i], nullptr, wait_until_counted, nullptr);

		if (error)
			errx(EXIT_FAILURE, "cannot create thread %d: %s", i + 1, strerror(error));
	}

	pthread_barrier_wait(&started);
	printf("%d threads are waiting, on %d kernel threads\n", count, count_kernel_threads());
	pthread_barrier_wait(&counted);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], nullptr);
	free(threads);
	return 0;
}
