// SPDX-License-Identifier: MIT
/* What the tables in debugfs say of tasks, threads, stacks and waits is true. */
#include <kgo.h>
#include <stdcountof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/sched_scenarios.h"
#include "tests/support/string_utils.h"
#include "tests/support/task_state_fixture.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"
#include "tests/support/units.h"
#include "uapi/abi.h"

#define STEP_MS 10

/* The field in a column, of the row that has @key in another. NULL if there is no such row. */
static char *find_field(const char *table, const char *key_column, const char *key,
			const char *column)
{
	const char *gaps = strchr(table, '\t') ? "\t" : " ";
	char *rows = strdup(table), *row;
	const char *heading = strsep(&rows, "\n");

	while ((row = strsep(&rows, "\n"))) {
		char *names = strdupa(heading), *name, *field, *found = nullptr;
		bool matches = false;

		while ((name = strtok_r(names, gaps, &names)) &&
		       (field = strtok_r(row, gaps, &row))) {
			matches |= !strcmp(name, key_column) && !strcmp(field, key);
			found = strcmp(name, column) ? found : field;
		}
		if (matches)
			return found;
	}
	return nullptr;
}

static char *lookup(const char *file, const char *key_column, const char *key, const char *column)
{
	return find_field(read_file(DEBUGFS "/%d/%s", getpid(), file), key_column, key, column);
}

static char *find_task_field(const char *table, const char *name, const char *column)
{
	return find_field(table, "name", name, column) ?: "(no such task)";
}

static char *get_task_field(const char *name, const char *column)
{
	return find_task_field(read_file(DEBUGFS "/%d/tasks", getpid()), name, column);
}

static char *get_thread_field(const char *task, const char *column)
{
	return lookup("threads", "task", get_task_field(task, "id"), column) ?: "(no such thread)";
}

static long parse_number(const char *field)
{
	char *end;
	long value;

	CHECK(field);
	value = strtol(field, &end, 0);
	if (*end || end == field)
		FAIL("\"%s\" is no number", field);
	return value;
}

TEST(tasks_are_counted_by_state)
{
	struct kgo_stats stats;

	fixture_start();
	CHECK_OK(kgo_stats(&stats));
	CHECK(stats.tasks_waiting == FIXTURE_WAITING_COUNT && stats.tasks_runnable == 1);
	CHECK(stats.tasks_running == 1 && stats.tasks_syscall == 1 && stats.tasks_preempted == 1);
	CHECK_EQ(read_stat("tasks_waiting"), FIXTURE_WAITING_COUNT);
	CHECK_EQ(read_stat("tasks_runnable"), 1);
	CHECK_EQ(read_stat("tasks_running"), 1);
	CHECK_EQ(read_stat("tasks_syscall"), 1);
	CHECK_EQ(read_stat("tasks_preempted"), 1);
	CHECK_EQ(read_stat("threads") - read_stat("idle_threads"), 3);
}

TEST(each_task_has_a_row)
{
	char *table;

	fixture_start();
	/* The states last for only one slice, so the file is read once. */
	table = read_file(DEBUGFS "/%d/tasks", getpid());
	CHECK_EQ(count_substrings(table, "\n"), 1 + FIXTURE_TASK_COUNT);
	CHECK_STREQ(find_task_field(table, UNSAFE_NAME_ESCAPED, "reason"), "sleep");
	for (const struct fixture_task *s = fixture_tasks; s->name; s++) {
		bool ready = !strncmp(s->state, "runn", 4);

		CHECK_STREQ(find_task_field(table, s->name, "state"), s->state);
		CHECK_STREQ(find_task_field(table, s->name, "reason"), s->reason ?: "-");
		CHECK_EQ(parse_number(find_task_field(table, s->name, "function")), s->function);
		CHECK_EQ(!strcmp(find_task_field(table, s->name, "for_ms"), "-"), ready);
		if (!strcmp(s->state, "runnable"))
			CHECK_STREQ(find_task_field(table, s->name, "stack"), "-");
		else
			CHECK_EQ(*(void **)parse_number(find_task_field(table, s->name, "stack")) !=
					 nullptr,
				 !!s->reason);
	}
}

TEST(each_thread_has_a_row)
{
	char *rows;

	fixture_start();
	WAIT_UNTIL(count_substrings(rows = read_file(DEBUGFS "/%d/threads", getpid()),
				    " outside ") == SERVICE_THREAD_COUNT);
	CHECK_EQ(count_substrings(rows, " idle "), read_stat("idle_threads"));
	CHECK_STREQ(get_thread_field("running", "state"), "running");
	CHECK_STREQ(get_thread_field("running", "p"), "0");
	CHECK_LT(parse_number(get_thread_field("running", "cpu")), test_cpus());
	CHECK_STREQ(get_thread_field("preempted", "state"), "preempted");
	CHECK_STREQ(get_thread_field("preempted", "p"), "-");
	CHECK_STREQ(get_thread_field("syscall", "state"), "adrift");
	CHECK_CONTAINS(read_file("/proc/self/task/%s/stat", get_thread_field("syscall", "tid")),
		       " (kgo-worker) S ");
}

static long get_p_field(const char *p, const char *column)
{
	return parse_number(lookup("procs", "p", p, column));
}

TEST(a_p_has_its_share_of_the_counts)
{
	kgo_time start = kgo_now();
	long busy;

	fixture_start();
	CHECK_EQ(get_p_field("0", "queued"), 1);
	CHECK_EQ(get_p_field("0", "spawned"), 2);
	CHECK_GE(get_p_field("0", "switches"), FIXTURE_TASK_COUNT - 1);
	CHECK_EQ(get_p_field("0", "handoffs"), read_stat("handoffs"));
	CHECK_EQ(get_p_field("0", "preemptions"), read_stat("preemptions"));
	CHECK(get_p_field("0", "handoffs") >= 2 && get_p_field("0", "preemptions") >= 1);
	busy = get_p_field("0", "busy_us");
	sleep_thread(20 * KGO_MS);
	CHECK_GE(get_p_field("0", "busy_us") - busy, 20 * KGO_MS / KGO_US);
	busy = get_p_field("0", "busy_us");
	CHECK_LE(busy, (kgo_now() - start) / KGO_US);
}

TEST(the_thief_has_the_steals_and_an_idle_p_is_not_busy)
{
	const char *thief;
	long steals, busy;

	scenario_start(&steal_scenario);
	thief = lookup("procs", "state", "idle", "p");
	steals = get_p_field(thief, "steals");
	scenario_run_rounds(&steal_scenario, 3);
	CHECK_EQ(get_p_field(thief, "steals") - steals, 3);
	busy = get_p_field(thief, "busy_us");
	sleep_thread(5 * KGO_MS);
	CHECK_EQ(get_p_field(thief, "busy_us"), busy);
}

static void block_thread(void *)
{
	pause();
}

/* The runtime has been idle, so a stale clock would show. */
static void check_duration(const char *state, kgo_fn *fn, void *arg)
{
	kgo_time earliest = kgo_now();
	long shown;

	spawn_named(state, fn, arg);
	WAIT_UNTIL(!strcmp(get_task_field(state, "state"), state));
	wait_for_steady_state(fn == block_thread, 0);
	sleep_thread(100 * KGO_MS);
	shown = parse_number(get_task_field(state, "for_ms"));
	CHECK_GE(shown, 100 - STEP_MS);
	/* The module's timestamps come from the kernel's tick, which may be late. */
	if (fn != block_thread)
		CHECK_LE(shown, (kgo_now() - earliest) / KGO_MS + STEP_MS);
}

TEST(a_wait_is_timed_from_its_start)
{
	static kgo_wg latch;

	start_runtime(1);
	kgo_wg_add(&latch, 1);
	sleep_thread(100 * KGO_MS);
	check_duration("waiting", wait_for_group, &latch);
	check_duration("syscall", block_thread, nullptr);
	CHECK_LT(parse_number(get_task_field("syscall", "for_ms")),
		 parse_number(get_task_field("waiting", "for_ms")) + STEP_MS);
}

static long get_resident_stack_bytes(void)
{
	char *text = read_file("/proc/self/smaps"), *at = text;
	long bytes = 0;

	while ((at = strstr(at + 1, " rw-p ")))
		if (memmem(at, strcspn(at, "\n"), DEVICE, strlen(DEVICE)) &&
		    strtoull(at + strlen(" rw-p "), nullptr, 16) >> KGO_STACK_ARENA_BITS)
			bytes += atol(strstr(at, "\nRss:") + strlen("\nRss:")) * KIB;
	free(text);
	return bytes;
}

static void wait_with_deep_stack(void *latch)
{
	/* Too large to be compacted. */
	char frame[KGO_COMPACT_MAX_LIVE + 16 * KIB];

	explicit_bzero(frame, sizeof(frame));
	join_tasks(latch);
}

TEST(stack_bytes_is_what_is_resident)
{
	struct kgo_stats stats;
	kgo_wg latch = {};

	start_runtime(2);
	CHECK_EQ(read_stat("stack_bytes"), 0);
	kgo_wg_add(&latch, 1);
	for (int i = 0; i < 40; i++)
		spawn_task(nullptr, i % 2 ? wait_with_deep_stack : wait_for_group, &latch);
	WAIT_UNTIL(read_stat("tasks_waiting") == 40);
	wait_for_steady_state(0, 0);
	CHECK_OK(kgo_stats(&stats));
	CHECK_GT(stats.stack_bytes, 20 * KGO_COMPACT_MAX_LIVE);
	/* A shallow stack may be compacted between two of these reads. */
	WAIT_UNTIL(!kgo_stats(&stats) && (long)stats.stack_bytes == get_resident_stack_bytes() &&
		   (long)stats.stack_bytes == read_stat("stack_bytes"));

	/* Stacks that are cached still count. */
	kgo_wg_done(&latch);
	wait_for_steady_state(0, 40);
	WAIT_UNTIL(read_stat("stack_bytes") == get_resident_stack_bytes());
}

/*
 * Returns the number of waits in the histogram buckets from @min_latency up, for an idle runtime.
 * Checks the buckets against kgo_stats().
 */
static long count_waits_from(kgo_time min_latency)
{
	char *rows = read_file(DEBUGFS "/%d/latency", getpid());
	struct kgo_stats stats;
	long sum = 0, from, count;

	CHECK_OK(kgo_stats(&stats));
	strsep(&rows, "\n");
	for (size_t row = 0; row < countof(stats.latency); row++) {
		if (sscanf(strsep(&rows, "\n"), "%ld %ld", &from, &count) != 2)
			FAIL("no row %zu", row);
		CHECK_EQ(from, row ? 128L << row : 0);
		CHECK_EQ(count, stats.latency[row]);
		sum += from >= min_latency ? count : 0;
	}
	CHECK_EQ(*rows, '\0');
	return sum;
}

#define YIELDS 100000
/* The waits since the last sample are not counted yet. */
#define MAX_SAMPLE_GAP 8192

static void yield_often(void *)
{
	for (int i = 0; i < YIELDS; i++)
		kgo_yield();
}

TEST(the_samples_stand_for_every_wait)
{
	start_runtime(1);
	spawn_tasks(nullptr, 2, yield_often);
	wait_for_steady_state(0, 2);
	CHECK_LE(count_waits_from(0), 2 * YIELDS + 2);
	CHECK_GE(count_waits_from(0), 2 * YIELDS - MAX_SAMPLE_GAP);
}

#define READERS 200
/* Of the readers that others follow in the ready list. */
#define READERS_GAP 17

static void read_byte(void *fd)
{
	char byte;

	CHECK_EQ(kgo_read((long)fd, &byte, 1, KGO_FOREVER), 1);
}

static void write_to_all(void *pipes)
{
	for (int i = 0; i < READERS; i++)
		CHECK_EQ(write(((int (*)[2])pipes)[i][1], "", 1), 1);
}

TEST(the_samples_stand_for_every_wait_after_a_read)
{
	int pipes[READERS][2];
	long before;

	start_runtime(1);
	for (int i = 0; i < READERS; i++) {
		CHECK_EQ(pipe(pipes[i]), 0);
		spawn_task(nullptr, read_byte, (void *)(long)pipes[i][0]);
	}
	WAIT_UNTIL(read_stat("tasks_waiting") == READERS);
	wait_for_steady_state(0, 0);
	before = count_waits_from(0);
	spawn_task(nullptr, write_to_all, pipes);
	wait_for_steady_state(0, READERS + 1);
	CHECK_GT(count_waits_from(0) - before, READERS - READERS_GAP);
	/* The writer's own sample may stand for readers that were started. */
	CHECK_LE(count_waits_from(0), 2 * READERS + 1);
}

/* A page fault may let the other task in early. */
static void keep_waiting(void *succeeded)
{
	static bool started;

	started = false;
	spawn_task(nullptr, set_flag, &started);
	consume_cpu_time(20 * KGO_MS);
	*(bool *)succeeded = !__atomic_load_n(&started, __ATOMIC_ACQUIRE);
}

TEST(a_long_wait_is_counted_in_a_high_bucket)
{
	kgo_time start = kgo_now();
	bool succeeded = false;

	start_runtime_with_slice(1, MAX_SLICE);
	for (long ended = 2; !succeeded; ended += 2) {
		spawn_task(nullptr, keep_waiting, &succeeded);
		wait_for_steady_state(0, ended);
	}
	CHECK_GE(count_waits_from(16 * KGO_MS), 1);
	CHECK_EQ(count_waits_from(kgo_now() - start), 0);
}
