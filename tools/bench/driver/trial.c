// SPDX-License-Identifier: MIT
/* Selects the rows, sizes and configurations to run, and groups them into batches. */

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "driver.h"

#define MAX_TRIALS 256
#define PRELIMINARY_ROUNDS 2
/* A setting that is slower than the best by more than this factor is not measured further. */
#define MAX_PRELIMINARY_RATIO 2

static struct trial trials[MAX_TRIALS];
static int trial_count;

static bool is_available(const struct row *row)
{
	return options.wide == !!row->unit && !(options.rig && row->needs_module);
}

static const struct row *find_row(const char *name)
{
	for (const struct row *row = rows; row->name; row++) {
		if (is_available(row) && !strcasecmp(row->name, name))
			return row;
	}
	warnx("no row '%s'; there are:", name);
	for (const struct row *row = rows; row->name; row++) {
		if (is_available(row))
			fprintf(stderr, "  %s\n", row->name);
	}
	exit(EXIT_USAGE);
}

static void add_trial(const struct row *row, long size)
{
	struct trial *trial = &trials[trial_count++];

	if (row->server.open_loop_s)
		size *= MAX(server_count_cpus(), 1);
	*trial = (struct trial){ .row = row };
	trial->size = options.wide ? size : ceil(size * options.scale);
	trial->repeats = howmany(row->min_operations, trial->size);
}

static void add_trials(const struct row *row)
{
	if (options.large || (options.wide && !row->small))
		add_trial(row, row->large);
	if (!options.small || !row->small)
		return;
	add_trial(row, row->small);
}

static void add_configuration(struct batch *batch, enum implementation implementation,
			      const char *setting)
{
	batch->configurations[batch->configuration_count++] =
		(struct configuration){ implementation, setting };
}

/* Runs every setting of @peer on a tenth of the work, and adds the fastest ones to @batch. */
static bool add_fastest_settings(struct batch *batch, enum implementation peer)
{
	const struct trial *full = batch->trials;
	struct trial trial = { .row = full->row,
			       .size = full->repeats > 1 ? full->size : howmany(full->size, 10),
			       .repeats = howmany(full->repeats, 10) };
	struct batch preliminary = { &trial, 1, .round_count = PRELIMINARY_ROUNDS };
	double times[MAX_CONFIGURATIONS], best_time = INFINITY;

	for (const char *const *setting = implementations[peer].settings; *setting; setting++)
		add_configuration(&preliminary, peer, *setting);
	if (!batch_run(&preliminary))
		return false;
	for (int i = 0; i < preliminary.configuration_count; i++) {
		times[i] = INFINITY;
		for (int round = 0; round < PRELIMINARY_ROUNDS; round++)
			times[i] = fmin(times[i], trial.values[i][0][round]);
		best_time = fmin(best_time, times[i]);
	}
	for (int i = 0; i < preliminary.configuration_count; i++) {
		if (times[i] <= MAX_PRELIMINARY_RATIO * best_time)
			add_configuration(batch, peer, preliminary.configurations[i].setting);
	}
	return true;
}

static bool add_configurations(struct batch *batch)
{
	for (int i = 0; i < IMPLEMENTATION_COUNT; i++) {
		if (!(options.implementations & BIT(i)))
			continue;
		if (!options.rig || options.wide || !(PEERS & BIT(i)))
			add_configuration(batch, i, nullptr);
		else if (!add_fastest_settings(batch, i))
			return false;
	}
	return true;
}

static bool run_and_report(struct trial *first, int count)
{
	struct batch batch = { first, count,
			       .round_count = first->row->single_round ? 1 : options.rounds };
	bool ok = add_configurations(&batch) && batch_run(&batch);

	for (struct trial *trial = first; trial < first + count; trial++) {
		if (ok)
			report_print_trial(&batch, trial);
		else
			report_print_failure(trial);
	}
	return ok;
}

static void add_selected_trials(bool uses_pthreads)
{
	for (int i = 0; i < options.selected_count; i++) {
		const struct row *row = find_row(options.selected[i]);

		if (row->uses_pthreads == uses_pthreads)
			add_trials(row);
	}
	for (const struct row *row = rows; !options.selected_count && row->name; row++) {
		if (is_available(row) && !row->only_if_named && row->uses_pthreads == uses_pthreads)
			add_trials(row);
	}
}

/* Runs the selected rows that have @uses_pthreads, in the implementations of the mask @columns. */
static bool run_table(bool uses_pthreads, unsigned int columns)
{
	int batch_size;
	bool ok = true;

	trial_count = 0;
	add_selected_trials(uses_pthreads);
	if (!trial_count)
		return true;

	options.implementations = columns;
	report_print_header();
	batch_size = options.wide ? trial_count : 1;
	for (int i = 0; i < trial_count; i += batch_size)
		ok &= run_and_report(&trials[i], batch_size);
	putchar('\n');
	return ok;
}

bool run_trials(void)
{
	unsigned int columns = KGO_BUILDS | BIT(GO);
	bool ok;

	if (!options.wide)
		columns |= BIT(KGO_SHARED_TLS) | (options.rig ? PEERS : BIT(EPOLL));
	ok = run_table(false, columns);
	ok &= run_table(true, PTHREAD_RUNS);
	report_print_summary();
	return ok;
}
