// SPDX-License-Identifier: MIT
/* Prints the table of results, one trial at a time. ../chart.gp depends on its column offsets. */

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "driver.h"

#define CPUID_HYPERVISOR 0x40000000
#define NATIVE_TARGET 2

static int met_count, missed_count, failed_count;

static const char *get_platform(void)
{
#ifdef __x86_64__
	unsigned int max_leaf, vendor[3];

	__cpuid(CPUID_HYPERVISOR, max_leaf, vendor[0], vendor[1], vendor[2]);
	if (!memcmp(vendor, "TCGTCGTCGTCG", sizeof(vendor)))
		return "emulated (QEMU TCG: only the ratios count)";
	return memcmp(vendor, "KVMKVMKVM\0\0", sizeof(vendor)) ? "native" : "native (KVM)";
#else
	return options.rig ? "native" : "emulated if this is a guest without KVM";
#endif
}

static void print_machine(void)
{
	struct utsname system;

	uname(&system);
	printf("Linux %s, %ld CPUs, %s", system.release, sysconf(_SC_NPROCESSORS_ONLN),
	       get_platform());
	for (int i = 0; i < IMPLEMENTATION_COUNT; i++) {
		if (options.implementations & PEERS & BIT(i))
			printf(", %s", get_version(i));
	}
	putchar('\n');
	if (options.rig)
		puts("kgo runs on the rig, which is its scheduler in userspace, not on the module.");
	else if (!options.wide)
		printf("CPUs and Ps of a server: %d. Its client has another CPU, except in mixed-lag.\n",
		       server_count_cpus());
}

static bool compares_best_settings(void)
{
	return options.rig && !options.wide;
}

/* Returns the width that the column of @implementation needs for the name of a setting. */
static int get_setting_width(enum implementation implementation)
{
	const char *const *setting = implementations[implementation].settings;
	size_t width = 0;

	for (; compares_best_settings() && *setting; setting++)
		width = fmax(width, 1 + strlen(*setting));
	return width;
}

static const char *get_peer_name(void)
{
	if (options.implementations & BIT(THREADS))
		return "kernel threads";
	return compares_best_settings() ? "the best peer" : "Go";
}

void report_print_header(void)
{
	print_machine();
	printf("Rounds: %d, or 1 where no range is shown. A cell has the median and half the range%s.\n",
	       options.rounds, compares_best_settings() ? ", and a peer's best setting" : "");
	printf("The ratios say how many times better than %s kgo is.\n\n", get_peer_name());
	if (options.wide)
		printf("%-13s %6s %-8s  %-12s", "operation", "size", "", "ns/step from");
	else
		printf("%-12s %8s  %-12s", "workload", "size", "metric");
	for (int i = 0; i < IMPLEMENTATION_COUNT; i++) {
		if (options.implementations & BIT(i))
			printf(" %15s%*s", implementations[i].title, get_setting_width(i), "");
	}
	if (options.implementations & BIT(KGO_RUN))
		printf(" %8s  target\n", "ratio");
	else
		printf(" %8s %8s  target\n", "static", "shared");
}

static void print_trial_name(const struct trial *trial)
{
	if (options.wide)
		printf("%-13s %6ld %-8s  ", trial->row->name, trial->size, trial->row->unit);
	else
		printf("%-12s %8ld  ", trial->row->name, trial->size);
}

static int compare_doubles(const void *a, const void *b)
{
	const double *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

static double sort_and_get_median(double *values, int count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/*
 * Prints metric number @index for the configuration of @implementation with the lowest median.
 * Returns that median, or NAN if @implementation did not run.
 */
static double print_cell(const struct batch *batch, struct trial *trial,
			 enum implementation implementation, int index)
{
	double best_median = NAN, *values = nullptr, scaled;
	int rounds = batch->round_count;
	const char *setting = nullptr;
	char spread[16] = "";

	for (int i = 0; i < batch->configuration_count; i++) {
		double median = sort_and_get_median(trial->values[i][index], rounds);

		if (batch->configurations[i].implementation == implementation &&
		    (!values || median < best_median)) {
			best_median = median;
			values = trial->values[i][index];
			setting = batch->configurations[i].setting;
		}
	}
	if (!values || !has_implementation(trial->row, implementation)) {
		printf(" %15s%*s", "", get_setting_width(implementation), "");
		return NAN;
	}
	if (rounds > 1 && best_median)
		snprintf(spread, sizeof(spread), "+-%.0f%%",
			 50 * (values[rounds - 1] - values[0]) / best_median);
	scaled = best_median / trial->row->metrics[index].divisor;
	printf(" %8.*f %6s", scaled < 10 ? 2 : scaled < 100, scaled, spread);
	if (setting)
		printf(" %-*s", get_setting_width(implementation) - 1, setting);
	return best_median;
}

/* Returns how many times better than its peer @build is, or NAN if either did not run. */
static double get_ratio(enum metric_kind kind, const double *medians, enum implementation build)
{
	if (build == KGO_RUN)
		return kind == RATE ? medians[build] / medians[THREADS] :
				      medians[THREADS] / medians[build];
	if (kind == EPOLL_RATE)
		return medians[build] / medians[EPOLL];
	if (kind == RATE || kind == SPEEDUP)
		return medians[build] / medians[GO];
	return fmin(medians[GO], fmin(medians[FIBER], medians[TOKIO])) / medians[build];
}

static void print_metric(const struct batch *batch, struct trial *trial, int index)
{
	const struct metric *metric = &trial->row->metrics[index];
	double target = compares_best_settings() ? NATIVE_TARGET : metric->target;
	bool has_upper_limit = metric->kind == BOUNDED || metric->kind == GROWTH;
	bool has_lower_limit = metric->kind == SPEEDUP, missed = false, compared = false;
	double medians[IMPLEMENTATION_COUNT];

	print_trial_name(trial);
	printf("%-12s", metric->label);
	for (int i = 0; i < IMPLEMENTATION_COUNT; i++)
		medians[i] =
			options.implementations & BIT(i) ? print_cell(batch, trial, i, index) : NAN;
	for (unsigned int builds = options.implementations & (KGO_BUILDS | BIT(KGO_RUN)); builds;
	     builds &= builds - 1) {
		enum implementation build = __builtin_ctz(builds);
		double ratio = get_ratio(metric->kind, medians, build);
		double value = has_upper_limit || has_lower_limit ?
				       medians[build] / metric->divisor :
				       ratio;

		/* Rounded down, so that a ratio just below its target does not print as equal. */
		if (isnan(ratio))
			printf(" %8s", "");
		else
			printf(" %7.2fx", floor(ratio * 100) / 100);
		compared |= !isnan(value);
		missed |= has_upper_limit ? value > target : value < target;
	}
	if (target && compared) {
		printf(has_upper_limit ? "  <=%g" : has_lower_limit ? "  >=%g" : "  %gx", target);
		printf(missed ? " MISSED" : " met");
		met_count += !missed;
		missed_count += missed;
	}
	putchar('\n');
}

void report_print_trial(const struct batch *batch, struct trial *trial)
{
	for (int i = 0; trial->row->metrics[i].label; i++)
		print_metric(batch, trial, i);
}

void report_print_failure(const struct trial *trial)
{
	print_trial_name(trial);
	puts("FAILED");
	failed_count++;
}

void report_print_summary(void)
{
	printf("%d targets met, %d missed, %d trials failed\n", met_count, missed_count,
	       failed_count);
}
