// SPDX-License-Identifier: MIT
/* The module compacts stacks on request, and any access restores them. */
#include <fcntl.h>
#include <kgo.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/support/cgroups.h"
#include "tests/support/cleanup.h"
#include "tests/support/compaction.h"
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

#define BUFFER_SIZE 256
#define INHERITED_FD 100

static kgo_wg latch;
static char *_Atomic buffer; /* on the stack of hold_buffer() */

static void hold_buffer(void *)
{
	char frame[BUFFER_SIZE];

	pattern_write(frame, 0, sizeof(frame));
	buffer = frame;
	join_tasks(&latch);
}

static bool are_all_threads_idle(void)
{
	/* In this order, since the manager may add a thread in between. */
	long idle_count = read_stat("idle_threads");

	return idle_count == read_stat("threads");
}

static void start_compacted_task(void)
{
	kgo_wg_add(&latch, 1);
	start_runtime(1);
	spawn_task(nullptr, hold_buffer, nullptr);
	/* A task counts as waiting before its thread has left its stack. */
	WAIT_UNTIL(buffer && are_all_threads_idle());
	wait_until_compacted(1);
	CHECK(!is_page_mapped(buffer));
}

static void finish_tasks(void)
{
	kgo_wg_done(&latch);
	CHECK_OK(kgo_finish());
}

static long count_mappings(void)
{
	long count = 0;

	for (char *at = read_file("/proc/self/maps"); (at = strstr(at + 1, DEVICE));)
		count++;
	return count;
}

TEST(page_tables_are_freed_and_no_mapping_is_added)
{
	const long task_count = 128;
	long mapping_count, table_kib;

	kgo_wg_add(&latch, 1);
	start_runtime(1);
	spawn_tasks(nullptr, task_count, hold_buffer);
	WAIT_UNTIL(read_stat("tasks_waiting") == task_count);
	/* The first call maps the G table. */
	compact_stacks(0, 0);
	mapping_count = count_mappings();
	wait_until_compacted(task_count);
	CHECK_EQ(count_mappings(), mapping_count);
	CHECK_GE(read_stat("compacted_stacks"), task_count);
	table_kib = read_proc_status("VmPTE");
	/* With larger pages, one page table covers many stacks. */
	if (PAGE == 4 * KIB)
		CHECK_LT(table_kib, task_count * PAGE / KIB / 2);
	finish_tasks();
}

static void access_parent(void *)
{
	char copy[BUFFER_SIZE];
	struct iovec local = { copy, sizeof(copy) }, remote = { buffer, sizeof(copy) };

	CHECK_EQ(process_vm_readv(getppid(), &local, 1, &remote, 1, 0), sizeof(copy));
	pattern_check(copy, 1, sizeof(copy));
}

static int open_parent_memory(void)
{
	return open(format_string("/proc/%d/mem", getppid()), O_RDWR);
}

static void read_as_debugger(void *)
{
	char copy[BUFFER_SIZE];

	CHECK_EQ(pread(open_parent_memory(), copy, sizeof(copy), (off_t)buffer), sizeof(copy));
	pattern_check(copy, 1, sizeof(copy));
}

static void write_as_debugger(void *)
{
	char byte = ~pattern_get_byte(1);

	CHECK_EQ(pwrite(open_parent_memory(), &byte, 1, (off_t)buffer), 1);
}

TEST(system_calls_and_other_processes_access_a_compacted_stack)
{
	int pipe_fds[2];

	start_compacted_task();
	CHECK_EQ(pipe(pipe_fds), 0);
	CHECK_EQ(write(pipe_fds[1], buffer, BUFFER_SIZE), BUFFER_SIZE);
	pattern_read_and_check(pipe_fds[0], 0, BUFFER_SIZE);

	wait_until_compacted(1);
	CHECK_EQ(pread(pattern_create_file(KIB), buffer, BUFFER_SIZE, 1), BUFFER_SIZE);
	wait_until_compacted(1);
	run_process(read_as_debugger, nullptr);
	CHECK(!is_page_mapped(buffer));
	run_process(access_parent, nullptr);

	wait_until_compacted(1);
	run_process(write_as_debugger, nullptr);
	CHECK_EQ(buffer[0], (char)~pattern_get_byte(1));
	pattern_check(buffer + 1, 2, BUFFER_SIZE - 1);
	finish_tasks();
}

#define CHILD_COUNT 3

static atomic_int *released_count;

static void check_buffer(void *offset)
{
	pattern_check(buffer, (size_t)offset, BUFFER_SIZE);
}

static void check_buffer_when_released(void *offset)
{
	/* Splitting the inherited mapping must keep its snapshot. */
	CHECK_EQ(madvise((void *)((uintptr_t)buffer & -PAGE), PAGE, MADV_DONTDUMP), 0);
	WAIT_UNTIL(*released_count > (int)(size_t)offset);
	run_process(check_buffer, offset);
	check_buffer(offset);
}

TEST(each_child_sees_the_stacks_as_they_were_at_its_fork)
{
	pid_t children[CHILD_COUNT];

	released_count = alloc_shared_memory(sizeof(*released_count));
	start_compacted_task();
	for (size_t i = 0; i < CHILD_COUNT; i++) {
		children[i] = start_process(check_buffer_when_released, (void *)i);
		pattern_write(buffer, i + 1, BUFFER_SIZE);
		wait_until_compacted(1);
	}
	check_buffer((void *)CHILD_COUNT);
	/* The task cannot resume after this, so the test does not finish its runtime. */
	CHECK_EQ(compact_stacks(1 << KGO_G_WAITING, KGO_COMPACT_DISCARD), 1);
	CHECK_EQ(buffer[1], 0);
	for (size_t i = 0; i < CHILD_COUNT; i++) {
		long old_bytes = read_stat("compacted_bytes");

		++*released_count;
		CHECK_EQ(wait_process(children[i]), 0);
		WAIT_UNTIL(read_stat("compacted_bytes") < old_bytes);
	}
	WAIT_UNTIL(read_stat("compacted_bytes") == 0);
}

static void check_new_mapping_is_blank(void *)
{
	struct mapping arena = find_device_mapping(STACK_MAPPING);
	int device = INHERITED_FD;
	char *line = strstr(read_file("/proc/self/maps"), format_string("%lx-", (long)arena.start));
	off_t offset = strtoul(strstr(line, "rw-p") + strlen("rw-p"), nullptr, 16);

	CHECK(buffer > arena.start && buffer < arena.start + arena.size);
	CHECK_EQ(mmap(arena.start, arena.size, PROT_READ, MAP_PRIVATE | MAP_FIXED, device, offset),
		 arena.start);
	CHECK_EQ(buffer[1], 0);
	CHECK_EQ(ioctl(device, KGO_IOC_COMPACT, &(struct kgo_compact){}), -1);
	CHECK_EQ(errno, EPERM);
}

TEST(another_process_with_the_descriptor_sees_no_record)
{
	start_compacted_task();
	CHECK_EQ(dup2(find_device_fd(getpid()), INHERITED_FD), INHERITED_FD);
	run_process(check_new_mapping_is_blank, nullptr);
	finish_tasks();
}

/* Two slots, of which the first is not mapped. No write gives the mapping an anon_vma. */
#define UNUSED_SLOT_SIZE (2 * KGO_STACK_GUARD)

static void map_below_inherited_arena(void *slots)
{
	CHECK_EQ(mmap(slots, UNUSED_SLOT_SIZE, PROT_READ, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED,
		      INHERITED_FD, KGO_OFF_STACKS(UNUSED_SLOT_SIZE)),
		 slots);
	CHECK_EQ(mprotect(slots + UNUSED_SLOT_SIZE, UNUSED_SLOT_SIZE, PROT_READ), 0);
}

TEST(a_child_that_extends_an_inherited_arena_leaves_no_snapshot)
{
	void *slots;

	start_compacted_task();
	CHECK_EQ(dup2(find_device_fd(getpid()), INHERITED_FD), INHERITED_FD);
	slots = mmap(nullptr, 2 * UNUSED_SLOT_SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_NORESERVE, INHERITED_FD, KGO_OFF_STACKS(UNUSED_SLOT_SIZE));
	CHECK_NE(slots, MAP_FAILED);
	CHECK_EQ(munmap(slots, UNUSED_SLOT_SIZE), 0);
	run_process(map_below_inherited_arena, slots);
	CHECK_EQ(compact_stacks(1 << KGO_G_WAITING, KGO_COMPACT_DISCARD), 1);
	WAIT_UNTIL(read_stat("compacted_bytes") == 0);
}

#define SPARSE_TASK_COUNT 16
#define SPARSE_FRAME_SIZE (128 * KIB)
#define SPARSE_DATA_SIZE (32 * KIB)

static char *_Atomic sparse_frames[SPARSE_TASK_COUNT];

static void hold_sparse_frame(void *index)
{
	char frame[SPARSE_FRAME_SIZE] = {};

	pattern_write(frame, 0, SPARSE_DATA_SIZE);
	sparse_frames[(long)index] = frame;
	join_tasks(&latch);
	pattern_check(frame, 0, SPARSE_DATA_SIZE);
}

static void compact_sparse_tasks(void)
{
	spawn_tasks(nullptr, SPARSE_TASK_COUNT, hold_sparse_frame);
	WAIT_UNTIL(compact_waiting_stacks() >= SPARSE_TASK_COUNT &&
		   read_stat("compacted_bytes") > (long)(SPARSE_TASK_COUNT * SPARSE_DATA_SIZE));
}

static void recompact_at_memory_limit(void *cgroup)
{
	cgroup_enter(cgroup, 0);
	kgo_wg_add(&latch, 1);
	start_runtime(1);
	compact_sparse_tasks();
	/* The next compaction must then decode the other pages of each stack. */
	for (int i = 0; i < SPARSE_TASK_COUNT; i++)
		sparse_frames[i][SPARSE_DATA_SIZE] = 1;
	cgroup_set_memory_headroom(cgroup, SPARSE_FRAME_SIZE);
	compact_waiting_stacks();
	cgroup_set(cgroup, "memory.max", "max");
	finish_tasks();
}

TEST(compaction_does_not_invoke_the_oom_killer)
{
	run_process(recompact_at_memory_limit, (void *)cgroup_create("memory"));
	cleanup_run();
}

static const char *owner_cgroup;

/* Records of more than a page are in vmalloc memory. */
static bool has_sparse_records(void)
{
	return cgroup_get(owner_cgroup, "memory.stat", "vmalloc") >
	       (long)(SPARSE_TASK_COUNT * SPARSE_DATA_SIZE);
}

static void wait_for_release(void *)
{
	WAIT_UNTIL(*released_count);
}

static void compact_after_fork(void *must_finish)
{
	cgroup_enter(owner_cgroup, 0);
	start_compacted_task();
	start_process(wait_for_release, nullptr);
	compact_sparse_tasks();
	WAIT_UNTIL(has_sparse_records());
	if (must_finish) {
		finish_tasks();
		WAIT_UNTIL(!has_sparse_records());
	}
}

TEST(a_child_does_not_keep_later_records_after_its_parent_has_ended)
{
	if (PAGE > SPARSE_DATA_SIZE)
		SKIP("the records fit in a page");
	released_count = alloc_shared_memory(sizeof(*released_count));
	owner_cgroup = cgroup_create("memory");
	run_process(compact_after_fork, nullptr);
	WAIT_UNTIL(!has_sparse_records());
	run_process(compact_after_fork, (void *)true);
	++*released_count;
	WAIT_UNTIL(!cgroup_get(owner_cgroup, "cgroup.events", "populated"));
	cleanup_run();
}

static void check_refused(void)
{
	CHECK_EQ(compact_waiting_stacks(), 0);
	CHECK(is_page_mapped(buffer));
}

TEST(a_stack_that_is_locked_protected_or_referenced_is_left_alone)
{
	struct iovec spliced = { .iov_len = BUFFER_SIZE };
	int pipe_fds[2];
	void *page;

	start_compacted_task();
	page = (void *)((uintptr_t)buffer & -PAGE);
	CHECK_EQ(mlock(buffer, 1), 0);
	check_refused();
	CHECK_EQ(munlock(buffer, 1), 0);
	CHECK_EQ(mprotect(page, PAGE, PROT_READ), 0);
	check_buffer(0);
	check_refused();
	CHECK_EQ(mprotect(page, PAGE, PROT_READ | PROT_WRITE), 0);

	CHECK_EQ(pipe(pipe_fds), 0);
	spliced.iov_base = buffer;
	/* The lock keeps the page anonymous until the pipe has its reference. */
	CHECK_EQ(mlock(buffer, BUFFER_SIZE), 0);
	CHECK_EQ(vmsplice(pipe_fds[1], &spliced, 1, 0), BUFFER_SIZE);
	CHECK_EQ(munlock(buffer, BUFFER_SIZE), 0);
	check_refused();
	pattern_read_and_check(pipe_fds[0], 0, BUFFER_SIZE);
	wait_until_compacted(1);
	check_buffer(0);
	finish_tasks();
}

static void hold_large_frame(void *)
{
	char frame[KGO_COMPACT_MAX_LIVE + 1] = {};

	buffer = frame;
	join_tasks(&latch);
}

static void hold_incompressible_frame(void *)
{
	char frame[4 * PAGE];

	pattern_write(frame, 0, sizeof(frame));
	sparse_frames[0] = frame;
	join_tasks(&latch);
}

TEST(a_large_or_dense_stack_is_left_alone_and_its_neighbours_are_not)
{
	void (*functions[])(void *) = { wait_for_group, hold_large_frame, wait_for_group,
					hold_incompressible_frame, wait_for_group };
	cpu_set_t cpus = {};

	/* Otherwise the LRU batch of another CPU could be the reason for the refusal. */
	CPU_SET(sched_getcpu(), &cpus);
	CHECK_EQ(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
	kgo_wg_add(&latch, 1);
	start_runtime(1);
	for (size_t i = 0; i < countof(functions); i++)
		spawn_task(nullptr, functions[i], &latch);
	WAIT_UNTIL(read_stat("tasks_waiting") == countof(functions));
	wait_until_compacted(countof(functions) - 2);
	CHECK(is_page_mapped(buffer));
	CHECK(is_page_mapped(sparse_frames[0]));
	finish_tasks();
}

TEST(invalid_requests_fail_or_compact_nothing)
{
	struct kgo_compact request = { .count = 3, .gs = { 0, KGO_G_CHUNK, UINT32_MAX } };
	struct kgo_unwind_rule rule = { .type = KGO_UNWIND_OUTERMOST + 1 };
	int device;

	start_compacted_task();
	device = find_device_fd(getpid());
	CHECK_EQ(ioctl(device, KGO_IOC_COMPACT, &request), 0);
	CHECK_EQ(request.freed_mask, 0);
	request.flags = KGO_COMPACT_QUERY_RULES << 1;
	CHECK(ioctl(device, KGO_IOC_COMPACT, &request) == -1 && errno == EINVAL);
	request = (struct kgo_compact){ .count = KGO_COMPACT_BATCH + 1 };
	CHECK(ioctl(device, KGO_IOC_COMPACT, &request) == -1 && errno == EINVAL);
	CHECK(ioctl(device, KGO_IOC_COMPACT, nullptr) == -1 && errno == EFAULT);
	CHECK(ioctl(device, KGO_IOC_RECOMPACT, 1) == -1 && errno == EINVAL);
	CHECK(ioctl(device, KGO_IOC_ADD_UNWIND_RULE, &rule) == -1 && errno == EINVAL);
	CHECK(ioctl(device, KGO_IOC_CLEAR_UNWIND_RULES, 1) == -1 && errno == EINVAL);
	finish_tasks();
}
