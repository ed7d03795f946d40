// SPDX-License-Identifier: MIT
/* The pages of stacks come from the module, and must behave as any other anonymous memory. */
#include <fcntl.h>
#include <kgo.h>
#include <liburing.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/cgroups.h"
#include "tests/support/cleanup.h"
#include "tests/support/device_mappings.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"
#include "uapi/abi.h"

#define BUFFER (32 * KIB)
#define TASKS 128
#define DEPTH (64 * KIB)
#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage"

static atomic_int parked;
static kgo_wg latch, tasks;

static void park_with_depth(void *)
{
	unsigned char frame[DEPTH];

	for (size_t i = 0; i < DEPTH; i += PAGE)
		pattern_write(frame + i, kgo_id() + i, 8);
	parked++;
	join_tasks(&latch);
	for (size_t i = 0; i < DEPTH; i += PAGE)
		pattern_check(frame + i, kgo_id() + i, 8);
}

static void park_tasks(void)
{
	kgo_wg_add(&latch, 1);
	spawn_tasks(&tasks, TASKS, park_with_depth);
	WAIT_UNTIL(parked == TASKS);
}

static void release_tasks(void)
{
	kgo_wg_done(&latch);
	join_tasks(&tasks);
}

/* Too large to be compacted, which could otherwise happen before the statistics show it. */
static void park_with_large_frame(void *)
{
	volatile char frame[2 * KGO_COMPACT_MAX_LIVE];

	for (size_t i = 0; i < sizeof(frame); i += PAGE)
		frame[i] = 1;
	join_tasks(&latch);
	CHECK_EQ(frame[0], 1);
}

static void use_stacks_in(void *cgroup)
{
	const long used = TASKS * DEPTH;

	cgroup_enter(cgroup, 0);
	start_runtime(1);
	kgo_wg_add(&latch, 1);
	spawn_tasks(&tasks, used / (2 * KGO_COMPACT_MAX_LIVE), park_with_large_frame);
	/* The statistics lag. The blank page that each fault copies must not stay charged. */
	WAIT_UNTIL(cgroup_get(cgroup, "memory.stat", "anon") >= used);
	WAIT_UNTIL(cgroup_get(cgroup, "memory.stat", "kernel") < used / 2);
	release_tasks();
	WAIT_UNTIL(cgroup_get(cgroup, "memory.stat", "anon") < used / 2);
	CHECK_OK(kgo_finish());
}

TEST(a_cgroup_is_charged_once_and_gets_them_back)
{
	run_process(use_stacks_in, (void *)cgroup_create("memory"));
	cleanup_run();
}

#define BURST_SIZE 1000

static void wait_for_latch(void *)
{
	parked++;
	join_tasks(&latch);
}

/* Counts only exceptions, while getrusage() also counts the pages that a system call populates. */
static int open_page_fault_counter(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.inherit = true,
	};
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	if (fd < 0 && errno == ENOSYS)
		SKIP("this kernel has no perf events");
	CHECK_GE(fd, 0);
	return fd;
}

static uint64_t read_counter(int fd)
{
	uint64_t count;

	CHECK_EQ(read(fd, &count, sizeof(count)), sizeof(count));
	return count;
}

TEST(a_burst_of_tasks_starts_without_a_page_fault_each)
{
	int counter = open_page_fault_counter();
	uint64_t initial_count;

	start_runtime(1);
	initial_count = read_counter(counter);
	kgo_wg_add(&latch, 1);
	spawn_tasks(&tasks, BURST_SIZE, wait_for_latch);
	WAIT_UNTIL(parked == BURST_SIZE);
	CHECK_LT(read_counter(counter) - initial_count, BURST_SIZE / 2);
	release_tasks();
	CHECK_OK(kgo_finish());
}

/* The file lists the choices, with the present one in brackets. */
static void set_to_always(const char *setting)
{
	char *choice = strchr(read_file("%s", setting), '[') + 1;

	change_setting(setting, "always", strsep(&choice, "]"));
}

/* The private pages of the device's mappings. */
static long get_stack_kib(void)
{
	long sum = 0;

	for (char *at = read_file("/proc/self/smaps"); (at = strstr(at + 1, DEVICE));)
		sum += extract_value(strdup(at), "Anonymous");
	return sum;
}

static void touch_guard(void *)
{
	*(volatile char *)find_device_mapping(STACK_MAPPING).start = 1;
}

TEST(huge_pages_neither_inflate_stacks_nor_cover_guards)
{
	const int collapse = 25; /* MADV_COLLAPSE, which libc may not know */
	struct mapping arena;

	set_to_always(HUGE_PAGES "/enabled");
	/* Kernels from 6.8 on also have smaller ones. */
	if (!access(HUGE_PAGES "/hugepages-512kB", F_OK))
		set_to_always(HUGE_PAGES "/hugepages-512kB/enabled");
	start_runtime(1);
	park_tasks();
	arena = find_device_mapping(STACK_MAPPING);
	CHECK_GE(arena.size, 4 * MIB);
	CHECK_EQ(madvise(arena.start, arena.size, MADV_HUGEPAGE), 0);
	CHECK_EQ(madvise(arena.start, arena.size, collapse), -1);
	CHECK_LT(get_stack_kib(), TASKS * (DEPTH + 4 * PAGE) / KIB);
	check_killed_by(SIGSEGV, touch_guard, nullptr);
	release_tasks();
	CHECK_OK(kgo_finish());
	cleanup_run();
}

/* Far enough below the caller's frame that no call has touched it, or will. */
static char *get_untouched_stack(void)
{
	return (char *)(((uintptr_t)__builtin_frame_address(0) - 128 * KIB) & -PAGE);
}

static void read_directly(void *)
{
	static char expected[BUFFER];
	int fd = open("/bin/sh", O_RDONLY | O_DIRECT);
	char *buffer = get_untouched_stack();

	CHECK_GE(fd, 0);
	CHECK_EQ(read(open("/bin/sh", O_RDONLY), expected, BUFFER), BUFFER);
	/* Reading maps a page that must not be the one that the device writes. */
	CHECK_EQ(*(volatile char *)buffer, 0);
	CHECK_EQ(pread(fd, buffer, BUFFER, 0), BUFFER);
	CHECK(!memcmp(buffer, expected, BUFFER));
	CHECK_EQ(buffer[-1], 0);

	CHECK_EQ(pread(fd, find_device_mapping(STACK_MAPPING).start, BUFFER, 0), -1);
	CHECK_EQ(errno, EFAULT);
}

TEST(direct_io_reads_into_them_but_not_into_a_guard)
{
	run_with_procs(1, read_directly, nullptr);
}

static void splice_stack(void *fd)
{
	struct iovec both = { get_untouched_stack(), 2 * BUFFER };

	pattern_write(both.iov_base, 0, BUFFER);
	CHECK_EQ(vmsplice(*(int *)fd, &both, 1, 0), 2 * BUFFER);
}

TEST(a_pipe_keeps_spliced_pages_after_the_runtime_has_gone)
{
	static char zeros[BUFFER], remainder[BUFFER];
	int ends[2];

	CHECK_EQ(pipe(ends), 0);
	run_with_procs(1, splice_stack, &ends[1]);
	pattern_read_and_check(ends[0], 0, BUFFER);
	CHECK_EQ(read(ends[0], remainder, BUFFER), BUFFER);
	CHECK(!memcmp(remainder, zeros, BUFFER));
}

static void read_into_registered(void *)
{
	struct iovec buffer = { get_untouched_stack(), BUFFER };
	int file = pattern_create_file(BUFFER), err;
	struct io_uring_cqe *done;
	struct io_uring ring;

	CHECK_OK(io_uring_queue_init(1, &ring, 0));
	err = io_uring_register_buffers(&ring, &buffer, 1);
	if (err == -EOPNOTSUPP)
		SKIP("this kernel's io_uring registers no mapping of a file");
	CHECK_OK(err);
	/* A child's copy must not take the pinned pages away from the task. */
	run_process(do_nothing, nullptr);
	memset(buffer.iov_base, 1, BUFFER);

	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), file, buffer.iov_base, BUFFER, 0, 0);
	CHECK_EQ(io_uring_submit(&ring), 1);
	CHECK_OK(io_uring_wait_cqe(&ring, &done));
	CHECK_EQ(done->res, BUFFER);
	pattern_check(buffer.iov_base, 0, BUFFER);
	io_uring_queue_exit(&ring);
}

TEST(io_uring_reads_into_a_registered_part)
{
	run_with_procs(1, read_into_registered, nullptr);
}
