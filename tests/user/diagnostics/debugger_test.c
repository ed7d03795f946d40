// SPDX-License-Identifier: MIT
/* gdb and perf see through the stacks of tasks. Each starts slowly, and so starts once. */
#include <kgo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/external_tool.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/task_state_fixture.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"

/* Asking for its address makes a function keep a frame pointer. */
[[gnu::always_inline]] static inline void keep_frame(void)
{
	asm volatile("" : : "r"(__builtin_frame_address(0)) : "memory");
}

[[gnu::noinline]] static void sampled_leaf(void)
{
	for (volatile int i = 0; i < 100000; i++)
		keep_frame();
}

[[gnu::noinline]] static void sampled_caller(void)
{
	kgo_time end = get_process_cpu_time() + 100 * KGO_MS;

	/* Under emulation a stall counts as CPU time. */
	for (int calls = 0; calls < 100 || get_process_cpu_time() < end; calls++)
		sampled_leaf();
	keep_frame();
}

static void sampled_task(void *)
{
	kgo_yield();
	sampled_caller();
	keep_frame();
}

static void check_call_graphs(const char *report, const char *event)
{
	char *expected;

	CHECK_GT(
		asprintf(
			&expected,
			"%s: sampled_leaf sampled_caller sampled_task task_main arch_first_return\n",
			event),
		0);
	CHECK_CONTAINS(report, expected);
}

TEST_WITH_TIMEOUT(perf_follows_calls_to_the_entry_of_a_task, 180)
{
	struct external_tool perf;
	char *report;

	skip_unless_default_guest();
	perf = tool_start(
		"fp=cpu-clock/call-graph=fp,name=fp/u\n"
		"dwarf=cpu-clock/call-graph=dwarf,stack-size=1024,name=dwarf/u\n"
		"perf record -o data -qdBN --no-bpf-event -a -c 2000000 -e $fp -e $dwarf %s &&\n"
		"perf script -i data --no-inline -F event,ip,sym |\n"
		"awk -v RS= '{ s = $1; for (i = 3; i <= NF; i += 2) s = s \" \" $i; print s }'",
		WAIT_FOR_STDIN);
	run_with_procs(1, sampled_task, nullptr);
	report = tool_finish(perf);
	check_call_graphs(report, "fp");
	/* In any program, perf's own unwinder stops at the first signed return address. */
#ifndef __ARM_FEATURE_PAC_DEFAULT
	check_call_graphs(report, "dwarf");
#endif
}

static void run_fixture(void *directory)
{
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

	CHECK_EQ(chdir(directory), 0);
	CHECK_EQ(setrlimit(RLIMIT_CORE, &unlimited), 0);
	capture_stderr();
	/* With this size, gcore itself skips even the first arena. */
	setenv("KGO_STACK_SIZE", "32M", 1);
	fixture_start();
	raise(SIGSTOP);
	raise(SIGQUIT);
}

static pid_t start_stopped(const char *directory)
{
	pid_t pid = start_process(run_fixture, (void *)directory);
	int status;

	CHECK_EQ(waitpid(pid, &status, WUNTRACED), pid);
	CHECK(WIFSTOPPED(status));
	return pid;
}

/* For one task in each state. Their ids are the same in every such process. */
static char *format_stack_commands(pid_t pid)
{
	char *rows = read_file(DEBUGFS "/%d/tasks", pid), *row, *commands;
	size_t size;
	FILE *out = open_memstream(&commands, &size);

	while ((row = strsep(&rows, "\n")))
		if (atol(row) && (!strstr(row, "\twaiting\t") || strstr(row, "\tmutex\t")))
			fprintf(out, " 'kgo stack %ld'", atol(row));
	fclose(out);
	return commands;
}

static void check_fixture_task(const char *list, const char *stacks,
			       const struct fixture_task *fixture_task)
{
	char heading[128], frame[64], *stack;

	snprintf(heading, sizeof(heading), " \"%s\": %s%s%s, %s(), spawned at ", fixture_task->name,
		 fixture_task->state, fixture_task->reason ? ": " : "", fixture_task->reason ?: "",
		 fixture_task->function_name);
	CHECK_CONTAINS(list, heading);
	if (fixture_task->reason && strcmp(fixture_task->reason, "mutex"))
		return;
	snprintf(frame, sizeof(frame), " %s (", fixture_task->function_name);
	stack = copy_substring(stacks, heading, "\ntask ");
	if (!strcmp(fixture_task->state, "runnable")) {
		CHECK_CONTAINS(stack, "It has not started.");
		return;
	}
	CHECK_CONTAINS(stack, frame);
	CHECK_EQ(count_substrings(stack, "It is on thread"), !fixture_task->reason);
	CHECK_CONTAINS(strrchr(stack, '#'), " arch_first_return ()");
	if (strstr(stack, "?? ()\n") || strstr(stack, "Backtrace stopped") ||
	    strstr(stack, "raise"))
		FAIL("the backtrace is not clean: %s", stack);
}

static void check_session(const char *output, const char *title)
{
	char *session = copy_substring(output, title, "=end");
	char *list = copy_substring(session, title, "=stacks");

	CHECK_EQ(count_substrings(list, "\ntask "), FIXTURE_TASK_COUNT);
	CHECK_CONTAINS(list, "\"a\\x09b\\x0a7\\x09running \\x1b[2J\\x22},\\x5cx41\\x5c \\xff");
	for (const struct fixture_task *fixture_task = fixture_tasks; fixture_task->name;
	     fixture_task++)
		check_fixture_task(list, strstr(session, "=stacks"), fixture_task);
}

/* gdb would give up a file of commands at the first error, and some are meant to fail. */
#define GDB_SCRIPT \
	"echo; mv %3$s/core* core; rmdir %3$s\n" \
	"run() { for c; do set -- \"$@\" -ex \"$c\"; shift; done\n" \
	"gdb -batch -nx -iex 'set debuginfod enabled off' -iex 'set auto-load off' \\\n" \
	"-iex 'set debug-file-directory /none' -x \"$SOURCE\"/tools/gdb/kgo-gdb.py \"$@\"; }\n" \
	"run 'kgo tasks' 'attach %1$d' 'kgo stack 99999' 'kgo stack x' kgo \\\n" \
	"'echo =live\\n' 'kgo tasks' 'echo =stacks\\n' %2$s 'echo =end\\n' \\\n" \
	"'echo =some\\n' 'kgo tasks RWMutex' 'kgo stack 1 Full' bt 'echo =end\\n' \\\n" \
	"'kgo gcore live' detach 'core-file live' \\\n" \
	"'echo =saved\\n' 'kgo tasks' 'echo =stacks\\n' %2$s 'echo =end\\n' \\\n" \
	"'core-file core' 'echo =crashed\\n' 'kgo tasks' 'echo =stacks\\n' %2$s"

TEST_WITH_TIMEOUT(gdb_shows_tasks_live_and_in_a_core_file, 180)
{
	char directory[] = "/dev/shm/cores.XXXXXX", *output;
	pid_t crashed, pid;

	skip_unless_default_guest();
	CHECK(mkdtemp(directory));
	crashed = start_stopped(directory);
	kill(crashed, SIGCONT);
	CHECK(WCOREDUMP(wait_process(crashed)));
	pid = start_stopped(directory);

	output = tool_finish(tool_start(GDB_SCRIPT, pid, format_stack_commands(pid), directory));

	check_session(output, "=live");
	check_session(output, "=saved");
	check_session(output, "=crashed");
	CHECK_CONTAINS(output, "There is no process or core file.");
	CHECK_CONTAINS(output, "There is no task 99999;");
	CHECK_CONTAINS(output, "Usage: kgo stack ID");
	CHECK_CONTAINS(output, "The commands are");
	output = copy_substring(output, "=some", "=end");
	CHECK_EQ(count_substrings(output, ": waiting: rwmutex"), 2);
	CHECK_CONTAINS(output, "No locals.");
	/* The thread's own stack is back. */
	CHECK_CONTAINS(strrchr(output, '#'), " main (");
}
