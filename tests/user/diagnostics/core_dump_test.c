// SPDX-License-Identifier: MIT
/* A core file has the used pages of every stack at their addresses, and no other page of a stack. */
#include <elf.h>
#include <fcntl.h>
#include <kgo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/cleanup.h"
#include "tests/support/compaction.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

#define CORE "/dev/shm/kgo-core"
#define READER "/dev/shm/kgo-core-reader"
#define PARKED_COUNT 300
#define MARKER_SIZE 64
/* The process's memory other than task stacks is mostly the untouched stacks of its threads. */
#define MAX_CORE_SIZE (40 * MIB)

/* The addresses of buffers on the stacks of the process that crashes. */
static struct markers {
	unsigned char *parked[PARKED_COUNT], *blocked, *crashed, *deep, *secret;
} *markers;

static kgo_wg arrivals, never;

static struct core {
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
	size_t size, segment_count;
} core;

/* A marker's contents depend on its address, so one that is misplaced in the core file differs. */
static void write_marker(unsigned char **slot, unsigned char *buffer)
{
	pattern_write(buffer, (uintptr_t)buffer / 16, MARKER_SIZE);
	*slot = buffer;
}

static void park_with_marker(void *index)
{
	unsigned char buffer[MARKER_SIZE];

	write_marker(&markers->parked[(long)index], buffer);
	kgo_wg_done(&arrivals);
	join_tasks(&never);
}

static void block_with_marker(void *)
{
	unsigned char buffer[MARKER_SIZE];

	write_marker(&markers->blocked, buffer);
	kgo_wg_done(&arrivals);
	pause();
}

/* kgo does not handle SIGSYS, and the default action of SIGABRT follows kgo's handler. */
static void crash_with_marker(void *signo)
{
	unsigned char buffer[MARKER_SIZE];
	unsigned char *deep = (unsigned char *)((uintptr_t)buffer & -PAGE) - 5 * MIB;

	write_marker(&markers->crashed, buffer);
	write_marker(&markers->deep, deep);
	write_marker(&markers->secret, deep + PAGE);
	CHECK_EQ(madvise(markers->secret, PAGE, MADV_DONTDUMP), 0);
	raise((long)signo);
}

static void enable_core_dump(void)
{
	CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }), 0);
	capture_stderr();
}

static void start_tasks(void)
{
	enable_core_dump();
	start_runtime(1);
	kgo_wg_add(&never, 1);
	kgo_wg_add(&arrivals, PARKED_COUNT + 1);
	spawn_tasks(nullptr, PARKED_COUNT, park_with_marker);
	spawn_task(nullptr, block_with_marker, nullptr);
	join_tasks(&arrivals);
}

static void crash_among_tasks(void *signo)
{
	start_tasks();
	spawn_task(nullptr, crash_with_marker, signo);
	join_tasks(&never);
}

static void crash_among_compacted_tasks(void *signo)
{
	start_tasks();
	wait_until_compacted(PARKED_COUNT);
	spawn_task(nullptr, crash_with_marker, signo);
	join_tasks(&never);
}

static void change_kernel_setting(const char *path, const char *value)
{
	change_setting(path, value, read_file("%s", path));
}

/* Calls @crash(@signo) in a child, and maps the core file that @pattern leaves in CORE. */
static void load_core(const char *pattern, void (*crash)(void *), long signo)
{
	struct stat file;
	int status, fd;

	markers = alloc_shared_memory(sizeof(*markers));
	change_kernel_setting("/proc/sys/kernel/core_pattern", pattern);
	change_kernel_setting("/proc/sys/kernel/core_uses_pid", "0");
	/* With a limit, the process waits for the reader of the pipe. */
	change_kernel_setting("/proc/sys/kernel/core_pipe_limit", "1");
	status = wait_process(start_process(crash, (void *)signo));
	cleanup_run();
	CHECK_EQ(WTERMSIG(status), signo);
	CHECK(WCOREDUMP(status));

	fd = open(CORE, O_RDONLY);
	CHECK_EQ(fstat(fd, &file), 0);
	CHECK_EQ(unlink(CORE), 0);
	core.size = file.st_size;
	core.header = mmap(nullptr, core.size, PROT_READ, MAP_PRIVATE, fd, 0);
	CHECK_NE(core.header, MAP_FAILED);
	core.segments = (void *)core.header + core.header->e_phoff;
	core.segment_count = core.header->e_phnum;
	if (core.segment_count == PN_XNUM)
		core.segment_count =
			((Elf64_Shdr *)((void *)core.header + core.header->e_shoff))->sh_info;
}

/* Returns the bytes of the core file for @address, or NULL if it has none. */
static const void *find_in_core(const void *address)
{
	for (size_t i = 0; i < core.segment_count; i++) {
		const Elf64_Phdr *segment = &core.segments[i];
		size_t offset = (uintptr_t)address - segment->p_vaddr;

		CHECK_LE(segment->p_offset + segment->p_filesz, core.size);
		if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
			return offset < segment->p_filesz ?
				       (void *)core.header + segment->p_offset + offset :
				       nullptr;
	}
	FAIL("no segment contains %p", address);
}

static void check_marker(const unsigned char *marker)
{
	CHECK(find_in_core(marker));
	pattern_check(find_in_core(marker), (uintptr_t)marker / 16, MARKER_SIZE);
}

static void check_first_note(void)
{
	const Elf64_Nhdr *note = (void *)core.header + core.segments[0].p_offset;

	CHECK_EQ(note->n_type, NT_PRSTATUS);
}

static void check_core_of_tasks(void)
{
	CHECK_LT(core.size, MAX_CORE_SIZE + PARKED_COUNT * 2 * PAGE);
	check_first_note();
	for (int i = 0; i < PARKED_COUNT; i++)
		check_marker(markers->parked[i]);
	check_marker(markers->blocked);
	check_marker(markers->crashed);
	check_marker(markers->deep);
	CHECK(!find_in_core(markers->deep - 1));
	CHECK(!find_in_core(markers->secret));
	/* Memory other than stacks is in Linux's part of the file. */
	CHECK_EQ(*(struct markers *const *)find_in_core(&markers), markers);
}

TEST(a_file_has_the_used_pages_after_a_signal_that_kgo_does_not_handle)
{
	load_core(CORE, crash_among_tasks, SIGSYS);
	check_core_of_tasks();
}

TEST(a_pipe_receives_only_the_used_pages)
{
	load_core("|/bin/dd bs=64k of=" CORE, crash_among_tasks, SIGABRT);
	check_core_of_tasks();
}

/* The reader of the pipe measures the process, which waits for it, after the whole dump. */
TEST(compacted_stacks_are_dumped_without_being_restored)
{
	FILE *script = fopen(READER, "w");
	char *status;

	CHECK(script);
	fputs("cat >" CORE "; cat /proc/$1/status >" READER ".out\n", script);
	CHECK_EQ(fclose(script), 0);
	load_core("|/bin/sh " READER " %I", crash_among_compacted_tasks, SIGSYS);
	status = read_file(READER ".out");
	CHECK_EQ(unlink(READER) | unlink(READER ".out"), 0);
	check_core_of_tasks();
	CHECK_LT(extract_value(status, "VmPTE") * KIB, PARKED_COUNT * PAGE / 2);
}

static void crash_in_child(void *signo)
{
	int status = wait_process(start_process(crash_with_marker, signo));

	CHECK(WCOREDUMP(status));
	CHECK_EQ(rename(CORE, CORE ".child"), 0);
}

static void fork_and_crash(void *signo)
{
	enable_core_dump();
	run_with_procs(1, crash_in_child, signo);
	/* A process whose runtime has finished still has a valid dump. */
	raise((long)signo);
}

TEST(a_forked_child_and_a_finished_runtime_dump_core)
{
	struct stat child;

	load_core(CORE, fork_and_crash, SIGSYS);
	CHECK_EQ(*(struct markers *const *)find_in_core(&markers), markers);
	CHECK_EQ(stat(CORE ".child", &child), 0);
	CHECK_EQ(unlink(CORE ".child"), 0);
	CHECK_LT(child.st_size, MAX_CORE_SIZE);
}

static void crash_with_many_runs(void *signo)
{
	volatile char *frame = __builtin_frame_address(0);

	for (size_t i = 1; i <= PN_XNUM; i++)
		*(frame - 2 * i * PAGE) = 1;
	raise((long)signo);
}

static void crash_with_limit(void *signo)
{
	enable_core_dump();
	CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){ 8 * MIB, 8 * MIB }), 0);
	kgo_run(&(struct kgo_config){ .procs = 1, .stack_size = GIB }, crash_with_many_runs, signo);
}

TEST(a_truncated_file_has_valid_headers_for_more_segments_than_e_phnum_holds)
{
	if (PAGE > 4 * KIB || is_debug_kernel())
		SKIP("touching 65,535 pages needs too much memory or time");
	load_core(CORE, crash_with_limit, SIGSYS);
	CHECK_GT(core.segment_count, PN_XNUM);
	CHECK_EQ(core.segments[core.segment_count - 1].p_type, PT_LOAD);
	check_first_note();
}
