// SPDX-License-Identifier: MIT
#include "usage.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

long usage_get_cpu_time(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
		errx(EXIT_FAILURE, "no process %d", pid);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Sums count * @size over the lines that match @format, which reads the count and optionally @size. */
static long sum_matching_lines(const char *path, const char *format, long size)
{
	FILE *file = fopen(path, "re");
	long count, sum = 0;
	char line[256];

	if (!file)
		err(EXIT_FAILURE, "%s", path);
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, format, &count, &size) > 0)
			sum += count * size;
	}
	fclose(file);
	if (!sum)
		errx(EXIT_FAILURE, "%s has no line like '%s'", path, format);
	return sum;
}

static long sum_proc_kib(pid_t pid, const char *name, const char *format)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return sum_matching_lines(path, format, 1024);
}

/* Reads smaps_rollup, because VmRSS in status is only approximate. */
long usage_get_memory(pid_t pid)
{
	return sum_proc_kib(pid, "smaps_rollup", "Rss: %ld") +
	       sum_proc_kib(pid, "status", "VmPTE: %ld");
}

long usage_get_kernel_memory(void)
{
	return sum_matching_lines("/proc/slabinfo", "kmalloc-cg-%*s %ld %*d %ld", 0);
}

long usage_get_free_memory(void)
{
	FILE *file = fopen("/proc/zoneinfo", "re");
	long count, page_count = 0;
	char line[256];

	if (!file)
		err(EXIT_FAILURE, "/proc/zoneinfo");
	/* MemFree omits the pages in the lists of each CPU. */
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, " pages free %ld", &count) > 0 ||
		    sscanf(line, " count: %ld", &count) > 0)
			page_count += count;
	}
	fclose(file);
	return page_count * getpagesize();
}
