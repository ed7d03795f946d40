// SPDX-License-Identifier: MIT
/* Collects latencies and memory use over the repeats of a workload. Not thread-safe. */

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"
#include "tests/load/usage.h"

#define MAX_METRICS 8

static struct {
	kgo_time *samples;
	long sample_count;
	long bytes;
	bool has_bytes;
	struct metric {
		const char *key;
		double value;
	} metrics[MAX_METRICS];
	int metric_count;
} totals;

void measure_reset(void)
{
	free(totals.samples);
	memset(&totals, 0, sizeof(totals));
}

void measure_add_latency(kgo_time latency)
{
	long n = totals.sample_count++;

	if (powerof2(n))
		totals.samples =
			check_allocation(reallocarray(totals.samples, 2 * n + 1, sizeof(latency)));
	totals.samples[n] = latency;
}

/* The records of compacted stacks are kernel memory, which the process's resident size omits. */
static long get_memory(void)
{
	struct kgo_stats stats = {};

	kgo_stats(&stats);
	return usage_get_memory(getpid()) + stats.compacted_bytes;
}

/* Only the first repeat counts: the others reuse its memory. */
void measure_initial_memory(void)
{
	if (!totals.has_bytes)
		totals.bytes -= get_memory();
}

void measure_final_memory(void)
{
	if (!totals.has_bytes)
		totals.bytes += get_memory();
	totals.has_bytes = true;
}

/* Records a metric that the workload computes. Keeps only the first MAX_METRICS: one repeat's. */
void measure_add_metric(const char *key, double value)
{
	if (totals.metric_count < MAX_METRICS)
		totals.metrics[totals.metric_count++] = (struct metric){ key, value };
}

static int compare_times(const void *a, const void *b)
{
	const kgo_time *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

/* Uses the nearest-rank method. The samples must be sorted. */
static long get_percentile(int percent)
{
	return totals.samples[howmany(totals.sample_count * percent, 100) - 1];
}

/* Returns the p99 of the latencies, and discards them. */
kgo_time measure_take_p99(void)
{
	kgo_time p99;

	qsort(totals.samples, totals.sample_count, sizeof(*totals.samples), compare_times);
	p99 = get_percentile(99);
	totals.sample_count = 0;
	return p99;
}

void measure_print(void)
{
	if (totals.sample_count) {
		qsort(totals.samples, totals.sample_count, sizeof(*totals.samples), compare_times);
		printf("p50 %ld\np99 %ld\n", get_percentile(50), get_percentile(99));
	}
	if (totals.has_bytes)
		printf("bytes %ld\n", totals.bytes / size);
	for (int i = 0; i < totals.metric_count; i++)
		printf("%s %.2f\n", totals.metrics[i].key, totals.metrics[i].value);
}
