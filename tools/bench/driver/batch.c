// SPDX-License-Identifier: MIT
/* Runs every round of a batch in every configuration, and parses the metrics that are printed. */

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "driver.h"

/* The minimum time for which an operation of the wide table is repeated. */
#define NATIVE_DURATION_US 1500
#define GUEST_DURATION_US 2500

#define UNDER_KGO_RUN "../bin/kgo run ./bench-pthread"

/* A setting starts with the number of threads. Without one, a workload has its default Ps. */
const struct implementation_info implementations[IMPLEMENTATION_COUNT] = {
	[KGO_STATIC] = { "kgo static", "bench-kgo", .server = "serve-kgo" },
	[KGO_SHARED] = { "kgo shared", "bench-kgo-shared", .server = "serve-kgo-shared" },
	[KGO_SHARED_TLS] = { "kgo shared_tls", "bench-kgo --shared-tls", .server = nullptr },
	[GO] = { "Go", "bench-go", "serve-go", { "2", "1" } },
	[FIBER] = { "Boost.Fiber", "bench-fiber",
		    .settings = { "1-pool-dispatch", "1-pool-post", "1-malloc-dispatch",
				  "1-malloc-post", "2-steal-dispatch", "2-steal-post",
				  "2-share-dispatch", "2-share-post" } },
	[TOKIO] = { "Tokio", "bench-tokio",
		    .settings = { "1-current", "1-local", "1-multi", "2-multi" } },
	[EPOLL] = { "epoll", .server = "serve-epoll" },
	[KGO_RUN] = { "kgo run", UNDER_KGO_RUN, .server = UNDER_KGO_RUN },
	[THREADS] = { "threads", "bench-pthread", .server = "bench-pthread" },
};

static bool needs_run(const struct row *row, enum implementation implementation, enum run_mode mode)
{
	for (const struct metric *metric = row->metrics; metric->label; metric++) {
		if (metric->mode == mode)
			return has_implementation(row, implementation);
	}
	return false;
}

/* One process times all the operations, since each takes less time than starting a process. */
static const char *run_operations(const struct batch *batch, enum implementation implementation,
				  enum run_mode mode)
{
	static const char *const arguments[RUN_MODE_COUNT] = {
		[TASK_1P] = "task 1",	  [TASK_2P] = "task 2",	    [TASK_4P] = "task 4",
		[THREAD_1P] = "thread 1", [THREAD_2P] = "thread 2", [THREAD_4P] = "thread 4",
	};
	double duration = options.scale * (options.rig ? NATIVE_DURATION_US : GUEST_DURATION_US);
	char list[MAX_COMMAND] = "", *end = list;

	for (int i = 0; i < batch->trial_count; i++) {
		const struct trial *trial = &batch->trials[i];

		if (needs_run(trial->row, implementation, mode))
			end += sprintf(end, " %s %ld", trial->row->name, trial->size);
	}
	return program_run("%s %s %.0f%s", implementations[implementation].program, arguments[mode],
			   ceil(duration), list);
}

static const char *run_configuration(const struct batch *batch, struct configuration configuration,
				     enum run_mode mode, int round)
{
	const struct trial *trial = batch->trials;
	long size = mode == TENTH_SIZE ? howmany(trial->size, 10) : trial->size;

	if (options.wide)
		return run_operations(batch, configuration.implementation, mode);
	if (trial->row->server.mode)
		return server_run(configuration.implementation, trial->row, size, round);
	return program_run("%s %s %ld %ld %s",
			   implementations[configuration.implementation].program, trial->row->name,
			   size, trial->repeats, configuration.setting ?: "");
}

static bool parse_value(const char *output, const char *key, double *value)
{
	char word[32];

	for (int length; sscanf(output, "%31s %lf%n", word, value, &length) == 2;
	     output += length) {
		if (!strcmp(word, key))
			return true;
	}
	warnx("the output has no value for '%s'", key);
	return false;
}

/* Stores in @values the metrics of @trial that belong to @mode. */
static bool parse_metrics(const char *output, const struct trial *trial, enum run_mode mode,
			  double values[][MAX_ROUNDS], int round)
{
	char default_key[32];

	snprintf(default_key, sizeof(default_key), "%s/%ld", trial->row->name, trial->size);
	for (int i = 0; trial->row->metrics[i].label; i++) {
		const struct metric *metric = &trial->row->metrics[i];

		if (metric->mode != mode)
			continue;
		if (metric->kind == GROWTH)
			values[i][round] = values[i - 1][round] / values[i - 2][round];
		else if (metric->kind == SPEEDUP)
			values[i][round] = values[i - 2][round] / values[i - 1][round];
		else if (!parse_value(output, metric->key ?: default_key, &values[i][round]))
			return false;
	}
	return true;
}

static bool measure_configuration(struct batch *batch, int index, enum run_mode mode, int round)
{
	struct configuration configuration = batch->configurations[index];
	const char *output = nullptr;

	for (int i = 0; i < batch->trial_count; i++) {
		struct trial *trial = &batch->trials[i];

		if (!needs_run(trial->row, configuration.implementation, mode))
			continue;
		output = output ?: run_configuration(batch, configuration, mode, round);
		if (!output || !parse_metrics(output, trial, mode, trial->values[index], round))
			return false;
	}
	return true;
}

/* The order rotates each round, so that a drift in machine speed favours no configuration. */
bool batch_run(struct batch *batch)
{
	int count = batch->configuration_count;

	for (int round = 0; round < batch->round_count; round++) {
		for (int mode = 0; mode < RUN_MODE_COUNT; mode++) {
			for (int i = 0; i < count; i++) {
				if (!measure_configuration(batch, (round + i) % count, mode, round))
					return false;
			}
		}
	}
	return true;
}

const char *get_version(enum implementation implementation)
{
	char *output = program_run("%s --version", implementations[implementation].program);

	if (!output)
		exit(EXIT_FAILURE);
	output[strcspn(output, "\n")] = '\0';
	return output;
}
