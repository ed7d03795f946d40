// SPDX-License-Identifier: MIT
/* The default stack size and thread limit, and the environment variables that set them. */
#include <kgo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/cleanup.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

#define SMALL_STACK (256 * KIB)

static void get_stack_size(void *size)
{
	pthread_attr_t attr;

	CHECK_EQ(pthread_getattr_np(pthread_self(), &attr), 0);
	CHECK_EQ(pthread_attr_getstacksize(&attr, size), 0);
}

static void check_stack_size(size_t configured, size_t expected)
{
	size_t size = 0;

	CHECK_OK(kgo_run(&(struct kgo_config){ .procs = 1, .stack_size = configured },
			 get_stack_size, &size));
	CHECK_GE(size, expected);
	/* The slot also holds the TCB, and is rounded up to an odd number of pages. */
	CHECK_LE(size, expected + 8 * KIB + 3 * PAGE);
}

static void check_values_refused(const char *name, const char *const *values)
{
	for (; *values; values++) {
		setenv(name, *values, 1);
		if (kgo_start(nullptr) != -EINVAL)
			FAIL("%s=%s was accepted", name, *values);
		CHECK_CONTAINS(kgo_strerror(-EINVAL), name);
	}
}

TEST(kgo_stack_size_sets_the_default)
{
	static const struct {
		const char *text;
		size_t size;
	} cases[] = {
		{ "2M", 2 * MIB },	 { " 4 MiB\n", 4 * MIB }, { "512kb", 512 * KIB },
		{ "1.5mb", 1536 * KIB }, { "1,048,576", MIB },	  { "65536 bytes", 64 * KIB },
		{ "1Gi", GIB },		 { " ", 8 * MIB },
	};

	for (size_t i = 0; i < countof(cases); i++) {
		setenv("KGO_STACK_SIZE", cases[i].text, 1);
		check_stack_size(0, cases[i].size);
	}
	setenv("KGO_STACK_SIZE", "2M", 1);
	check_stack_size(MIB, MIB);
}

TEST(a_bad_kgo_stack_size_is_named)
{
	check_values_refused("KGO_STACK_SIZE",
			     (const char *[]){ "0", "-1M", "8192", "1025M", "8X", "M", "1,5M",
					       "8M 1k", "unlimited", "99999999999999999999G",
					       nullptr });
}

static atomic_int blocked_count;

static void block_on_pipe(void *fd)
{
	char byte;

	blocked_count++;
	CHECK_EQ(read(*(int *)fd, &byte, 1), 0);
}

/* A reserve thread runs a task only if the limit prevents another worker. */
static void check_reserve_thread(void *checked)
{
	CHECK_CONTAINS(read_file("/proc/thread-self/comm"), "kgo-reserve");
	kgo_wg_done(checked);
}

TEST(kgo_max_threads_sets_the_limit)
{
	static const char *const spellings[] = { "10,000", "100 000", "1_000", "20K", "2.5k" };
	kgo_wg checked = {};
	kgo_timer *timer;
	int ends[2];

	for (size_t i = 0; i < countof(spellings); i++) {
		setenv("KGO_MAX_THREADS", spellings[i], 1);
		run_with_procs(1, do_nothing, nullptr);
	}
	setenv("KGO_MAX_THREADS", "3", 1);
	CHECK_EQ(pipe(ends), 0);
	kgo_wg_add(&checked, 1);
	start_runtime(1);
	for (int i = 0; i < 10; i++)
		spawn_task(nullptr, block_on_pipe, &ends[0]);
	WAIT_UNTIL(blocked_count >= 3);
	CHECK_OK(kgo_after(0, check_reserve_thread, &checked, &timer));
	join_tasks(&checked);
	CHECK_EQ(blocked_count, 3);
	kgo_timer_free(timer);
	close(ends[1]);
	CHECK_OK(kgo_finish());
}

TEST(a_bad_kgo_max_threads_is_named)
{
	check_values_refused("KGO_MAX_THREADS",
			     (const char *[]){ "0", "-1", "100,001", "101k", "1,00", "10.000", "1M",
					       "many", nullptr });
}

static void check_small_stack_under_limit(int resource)
{
	struct rlimit limit = { 64 * GIB, RLIM_INFINITY };

	CHECK_EQ(setrlimit(resource, &limit), 0);
	check_stack_size(0, SMALL_STACK);
	check_stack_size(8 * MIB, 8 * MIB);
	limit.rlim_cur = RLIM_INFINITY;
	CHECK_EQ(setrlimit(resource, &limit), 0);
}

TEST(stacks_are_small_under_a_limit_on_address_space)
{
	check_small_stack_under_limit(RLIMIT_AS);
	check_small_stack_under_limit(RLIMIT_DATA);
}

TEST(stacks_are_small_under_strict_overcommit)
{
	const char *setting = "/proc/sys/vm/overcommit_memory";

	change_setting(setting, "2", read_file("%s", setting));
	check_stack_size(0, SMALL_STACK);
	cleanup_run();
}

/* This leaves fewer contiguous addresses than a kernel with 42 address bits has. */
TEST(stacks_are_small_in_a_small_address_space)
{
	while (mmap(nullptr, 4096 * GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
	       MAP_FAILED)
		;
	check_stack_size(0, SMALL_STACK);
}
