// SPDX-License-Identifier: MIT
/* Times one workload, or a list of operations, and prints the metrics in nanoseconds. */

#include <stdcountof.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

#define USAGE \
	"usage: [--shared-tls] WORKLOAD SIZE [REPEATS [PS]], or task|thread PS MICROSECONDS NAME SIZE..."
#define DEFAULT_PROCS 2
/* Enough to page the code in and start the workers, too small to fill any pool. */
#define WARM_UP_SIZE 4
#define MAX_GROWTH_FACTOR 30

/* Each of @caller_count callers runs @step_count steps: through @loop, or else by calling @step. */
struct batch {
	void (*step)(void);
	range_fn *loop;
	long step_count;
	long caller_count;
};

long size;

static const struct benchmark *find_benchmark(const char *name)
{
	static const struct benchmark *const tables[] = {
		task_benchmarks,   runtime_benchmarks,	latency_benchmarks, time_benchmarks,
		lock_benchmarks,   chan_benchmarks,	select_benchmarks,  context_benchmarks,
		io_benchmarks,	   parallel_benchmarks, backlog_benchmarks, cxx_benchmarks,
		memory_benchmarks,
	};

	for (size_t i = 0; i < countof(tables); i++) {
		for (const struct benchmark *entry = tables[i]; entry->name; entry++) {
			if (!strcmp(entry->name, name))
				return entry;
		}
	}
	errx(EXIT_USAGE, "no benchmark '%s'", name);
}

static void call_optional(void (*fn)(void))
{
	if (fn)
		fn();
}

static void run_caller(void *arg)
{
	struct batch batch = *(struct batch *)arg;

	if (batch.loop) {
		batch.loop((struct range){ .count = batch.step_count });
		return;
	}
	while (batch.step_count--)
		batch.step();
}

static kgo_time time_batch(struct batch batch)
{
	kgo_time start = kgo_now();

	spawn_background_tasks(batch.caller_count - 1, run_caller, &batch);
	run_caller(&batch);
	if (batch.caller_count > 1)
		wait_for_background_tasks();
	return kgo_now() - start;
}

static kgo_time time_single_step(const struct benchmark *benchmark)
{
	struct batch batch = { benchmark->step, nullptr, 1, benchmark->concurrent ? size : 1 };
	kgo_time elapsed;

	call_optional(benchmark->setup);
	elapsed = time_batch(batch);
	call_optional(benchmark->teardown);
	return elapsed;
}

/* @arg is main()'s argv: WORKLOAD SIZE [REPEATS]. */
static void run_workload(void *arg)
{
	char **argv = arg;
	const struct benchmark *benchmark = find_benchmark(argv[1]);
	long full_size = parse_count(argv[2]), repeats = argv[3] ? parse_count(argv[3]) : 1;
	kgo_time elapsed = 0;

	size = MIN(full_size, WARM_UP_SIZE);
	time_single_step(benchmark);
	measure_reset();
	size = full_size;
	for (long i = 0; i < repeats; i++)
		elapsed += time_single_step(benchmark);
	printf("mean %.2f\n", (double)elapsed / size / repeats);
	measure_print();
}

/*
 * Returns the time per step. Raises the step count until two consecutive batches each take at
 * least @min_duration, and uses the faster of them, in case the other was interrupted.
 */
static double time_operation(const struct benchmark *benchmark, kgo_time min_duration)
{
	long caller_count = benchmark->concurrent || benchmark->caller_loop ? size : 1;

	for (long steps = 1;;) {
		struct batch batch = { benchmark->step, benchmark->caller_loop, steps,
				       caller_count };
		kgo_time elapsed = time_batch(batch);

		if (elapsed >= min_duration) {
			kgo_time second = time_batch(batch);

			elapsed = MIN(elapsed, second);
		}
		if (elapsed >= min_duration)
			return (double)elapsed / steps / caller_count;
		steps = MIN(steps * MAX_GROWTH_FACTOR,
			    steps * min_duration * 5 / 4 / (elapsed + 1) + 1);
	}
}

/* @arg is main()'s argv: task|thread PS MICROSECONDS NAME SIZE... */
static void run_operations(void *arg)
{
	char **argv = arg;
	kgo_time min_duration = parse_count(argv[3]) * KGO_US;

	for (char **pair = argv + 4; *pair; pair += 2) {
		const struct benchmark *benchmark = find_benchmark(pair[0]);

		size = parse_count(pair[1]);
		call_optional(benchmark->setup);
		printf("%s/%ld %.2f\n", pair[0], size, time_operation(benchmark, min_duration));
		call_optional(benchmark->teardown);
	}
}

static int run_in_runtime(struct kgo_config config, bool on_thread, kgo_fn *fn, void *arg)
{
	check_status(kgo_start(&config));
	if (on_thread)
		fn(arg);
	else
		check_status(kgo_spawn(fn, arg));
	return check_status(kgo_finish());
}

int main(int argc, char **argv)
{
	const struct benchmark *benchmark;
	bool shared_tls = argc > 1 && !strcmp(argv[1], "--shared-tls");
	struct kgo_config config = { .shared_tls = shared_tls };

	argc -= shared_tls;
	argv += shared_tls;
	if (argc >= 6 && argc % 2 == 0 &&
	    (!strcmp(argv[1], "task") || !strcmp(argv[1], "thread"))) {
		config.procs = parse_count(argv[2]);
		return run_in_runtime(config, !strcmp(argv[1], "thread"), run_operations, argv);
	}
	if (argc < 3 || argc > 5)
		errx(EXIT_USAGE, USAGE);
	benchmark = find_benchmark(argv[1]);
	config = benchmark->config;
	config.shared_tls = shared_tls;
	config.procs = argc > 4 ? parse_count(argv[4]) : config.procs ?: DEFAULT_PROCS;
	return run_in_runtime(config, benchmark->on_thread, run_workload, argv);
}
