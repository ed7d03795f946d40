/* SPDX-License-Identifier: MIT */
/* The benchmarks on kgo. Each file has an equivalent in ../go: change them together. */
#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <stdlib.h>

#include <kgo.h>

#define EXIT_USAGE 2

#define check(condition) \
	do { \
		if (__builtin_expect(!(condition), 0)) \
			errx(EXIT_FAILURE, "%s:%d: wrong result: %s", __FILE__, __LINE__, \
			     #condition); \
	} while (0)

/* Returns the @result of a kgo call, or exits if it is an error. */
static inline int check_status(int result)
{
	if (__builtin_expect(result < 0, 0))
		errx(EXIT_FAILURE, "%s", kgo_strerror(result));
	return result;
}

static inline void *check_allocation(void *memory)
{
	if (!memory)
		errx(EXIT_FAILURE, "out of memory");
	return memory;
}

static inline long parse_count(const char *text)
{
	char *end;
	long n = strtol(text, &end, 10);

	if (*end || n < 1 || n > INT32_MAX)
		errx(EXIT_USAGE, "'%s' is not a count from 1 to %d", text, INT32_MAX);
	return n;
}

static inline long sum_integers_below(long limit)
{
	return limit * (limit - 1) / 2;
}

/* The operations numbered @first to @first + @count - 1, which task number @index performs. */
struct range {
	long index;
	long first;
	long count;
};

typedef long range_fn(struct range range);

/**
 * struct benchmark - the code of a row of ../driver/rows.c
 * @name: the row's name
 * @step: the function that is timed
 * @setup: optional; runs untimed before the steps
 * @teardown: optional; runs untimed after the steps
 * @concurrent: size callers run @step at the same time
 * @caller_loop: optional; in the wide table, size callers run this in place of @step
 * @on_thread: as a workload, it runs on an external thread, not in a task
 * @config: as a workload, the configuration of the runtime; procs defaults to 2
 */
struct benchmark {
	const char *name;
	void (*step)(void);
	void (*setup)(void);
	void (*teardown)(void);
	bool concurrent;
	range_fn *caller_loop;
	bool on_thread;
	struct kgo_config config;
};

/* Each ends with a null name. */
extern const struct benchmark task_benchmarks[], runtime_benchmarks[], latency_benchmarks[];
extern const struct benchmark time_benchmarks[], lock_benchmarks[], chan_benchmarks[];
extern const struct benchmark select_benchmarks[], context_benchmarks[], io_benchmarks[];
extern const struct benchmark parallel_benchmarks[], backlog_benchmarks[], cxx_benchmarks[];
extern const struct benchmark memory_benchmarks[];

/* The size of the running benchmark. Its row says what the size counts. */
extern long size;

void measure_reset(void);
void measure_add_latency(kgo_time latency);
kgo_time measure_take_p99(void);
void measure_initial_memory(void);
void measure_final_memory(void);
void measure_add_metric(const char *key, double value);
void measure_print(void);

/* Tasks that each call @work on a part of @total operations. Waiting sums their results. */
struct fork_join {
	range_fn *work;
	long total;
	long task_count;
	struct subtask *subtasks;
	kgo_wg done;
};

struct range get_subrange(long total, long part_count, long index);
void fork_join_start(struct fork_join *fork_join, long task_count, long total, range_fn *work);
long fork_join_wait(struct fork_join *fork_join);
long fork_join_run(long task_count, long total, range_fn *work);

void spawn_background_tasks(long count, kgo_fn *fn, void *arg);
void wait_for_background_tasks(void);
void do_nothing(void *arg);
void decrement_wait_group(void *wg);

kgo_chan *create_number_chan(size_t capacity);
long send_range(kgo_chan *chan, struct range range);

#endif
