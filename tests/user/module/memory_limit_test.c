// SPDX-License-Identifier: MIT
/* Whatever memory a process makes the module use is charged to its cgroup, and ends at its limit. */
#include <fcntl.h>
#include <kgo.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/background_load.h"
#include "tests/support/cgroups.h"
#include "tests/support/cleanup.h"
#include "tests/support/compaction.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/module.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"
#include "uapi/abi.h"

/* Far more than the 64 pages that each CPU charges in advance. */
#define MEASURED MAX(8 * MIB, 512 * PAGE)
#define LIMIT (MEASURED + MEASURED / 8)
/* Each step allocates at least 256 KiB, so this many steps far exceed the limit. */
#define MAX_STEPS ((long)(2 * MEASURED / (256 * KIB)))
/* For the kernel's own doings meanwhile, and a debug kernel's records of each allocation. */
#define UNCHARGED(charged) ((charged) / 4 + MEASURED / 4)

/* Allocates for step @index. It ignores errors, which any call may return near the limit. */
typedef void allocate_fn(long index);

static const char *cgroup;

/* With the pages that each CPU has cached, and from one file, since pages move between the two. */
static long get_free_bytes(void)
{
	static const char *const keys[] = { " pages free ", " count:" };
	char *zones = read_file("/proc/zoneinfo");
	long bytes = 0;

	for (size_t i = 0; i < countof(keys); i++) {
		for (char *at = zones; (at = strstr(at, keys[i]));) {
			at += strlen(keys[i]);
			bytes += atol(at) * getpagesize();
		}
	}
	free(zones);
	return bytes;
}

static long get_charged_bytes(void)
{
	return cgroup_get(cgroup, "memory.current", nullptr);
}

static void allocate_until_killed(void *arg)
{
	allocate_fn *allocate = arg;
	long steps = 0, before;

	cgroup_enter(cgroup, 0);
	before = get_free_bytes();
	while (get_charged_bytes() < (long)MEASURED) {
		CHECK_LT(steps, MAX_STEPS);
		allocate(steps++);
	}
	CHECK_LE(before - get_free_bytes(), get_charged_bytes() + UNCHARGED(get_charged_bytes()));
	raise(SIGSTOP);
	while (steps < MAX_STEPS)
		allocate(steps++);
	pause();
}

/* Less cached files, and what each CPU has charged in advance. */
static long get_retained_bytes(const char *empty_cgroup)
{
	cgroup_set(empty_cgroup, "memory.high", "0");
	return cgroup_get(empty_cgroup, "memory.current", nullptr);
}

static void enter_own_cgroup(void)
{
	cgroup_enter(cgroup, 0);
}

static void check_contained(allocate_fn *allocate)
{
	const char *limited = cgroup_create("memory");
	struct load *control;
	pid_t allocator_pid;
	int status;

	/*
	 * If the program's text were charged to the limited cgroup, it would thrash before the
	 * kill.
	 */
	CHECK_EQ(mlockall(MCL_CURRENT), 0);
	cgroup = limited;
	allocator_pid = start_process(allocate_until_killed, allocate);
	CHECK_EQ(waitpid(allocator_pid, &status, WUNTRACED), allocator_pid);
	CHECK(WIFSTOPPED(status));

	cgroup = cgroup_create("memory");
	control = load_fork(enter_own_cgroup);
	cgroup_set(limited, "memory.max", format_string("%zu", LIMIT));
	CHECK_EQ(kill(allocator_pid, SIGCONT), 0);
	WAIT_UNTIL_TIMEOUT(30 * KGO_SEC, cgroup_get(limited, "memory.events", "oom_kill"));
	CHECK_EQ(wait_process(allocator_pid), SIGKILL);

	load_check_survived(control);
	module_check_unused();
	/* The kernel uncharges some of it after a grace period. */
	WAIT_UNTIL(get_retained_bytes(limited) < (long)(MEASURED / 4));
	cleanup_run();
}

static atomic_long arrived;
static kgo_wg never;

static void spawn_and_wait(long index, int count, kgo_fn *fn)
{
	long expected = arrived;

	if (!index) {
		start_runtime(2);
		kgo_wg_add(&never, 1);
	}
	for (int i = 0; i < count; i++)
		expected += !kgo_spawn(fn, nullptr);
	while (arrived < expected)
		usleep(200);
}

/* The frame is too large to be compacted. */
static void hold_stack(void *)
{
	volatile char frame[KGO_COMPACT_MAX_LIVE + 1];

	for (size_t i = 0; i < sizeof(frame); i += 4 * KIB)
		frame[i] = 1;
	arrived++;
	join_tasks(&never);
	/* Otherwise the wait would be a tail call, with the frame dead. */
	CHECK_EQ(frame[0], 1);
}

static void allocate_stacks(long index)
{
	spawn_and_wait(index, 1, hold_stack);
}

TEST(stacks)
{
	check_contained(allocate_stacks);
}

static void hold_incompressible_stack(void *)
{
	char frame[128 * KIB];

	memset(frame, 0xff, sizeof(frame));
	asm volatile("" : : "r"(frame) : "memory");
	arrived++;
	join_tasks(&never);
}

static void allocate_compacted_stacks(long index)
{
	spawn_and_wait(index, 2, hold_incompressible_stack);
	compact_waiting_stacks();
}

TEST(compacted_stacks)
{
	check_contained(allocate_compacted_stacks);
}

static void hold_thread(void *)
{
	arrived++;
	pause();
}

static void allocate_threads(long index)
{
	spawn_and_wait(index, 8, hold_thread);
}

TEST(threads)
{
	check_contained(allocate_threads);
}

static int open_scheduler(unsigned int procs)
{
	struct kgo_create settings = { .procs = procs, .slice_ns = KGO_MAX_SLICE_NS };
	int device = open(DEVICE, O_RDWR);

	ioctl(device, KGO_IOC_CREATE, &settings);
	return device;
}

/* A scheduler that has stopped lets the process create another, and lasts as long as its file. */
static void allocate_schedulers(long)
{
	ioctl(open_scheduler(128), KGO_IOC_STOP, 0);
}

TEST(schedulers)
{
	check_contained(allocate_schedulers);
}

static int device;

static char *map(size_t size, off_t offset)
{
	return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, device, offset);
}

/* The pages stay with the scheduler, although no mapping shows them. */
static void allocate_g_table(long index)
{
	const size_t chunk = KGO_G_CHUNK * KGO_G_SIZE;

	if (!index)
		device = open_scheduler(1);
	munmap(map(chunk, KGO_OFF_GS + index * chunk), chunk);
}

TEST(the_g_table)
{
	check_contained(allocate_g_table);
}

/* Half of it goes to the Gs' own records, and half to waits for many files. */
static void allocate_waits(long index)
{
	static struct pollfd fds[500];
	static struct kgo_m_shared *self;
	static unsigned int gs;

	if (!index) {
		device = open_scheduler(1);
		self = (struct kgo_m_shared *)(map(KGO_OFF_GS, KGO_OFF_SHARED) + KGO_OFF_MS) +
		       ioctl(device, KGO_IOC_JOIN, 0);
		for (size_t i = 0; i < countof(fds); i++)
			fds[i] = (struct pollfd){ i ? fds[0].fd : eventfd(0, 0), POLLIN, 0 };
	}
	for (int i = 0; i < 400; i++) {
		struct kgo_poll_request request = {
			.fd = fds[0].fd,
			.events = POLLIN,
			.nr_fds = i < 2 ? countof(fds) : 0,
			.fds = (uintptr_t)fds,
		};

		if (gs % KGO_G_CHUNK == 0)
			map(KGO_G_CHUNK * KGO_G_SIZE, KGO_OFF_GS + gs * KGO_G_SIZE);
		self->g = gs++;
		ioctl(device, KGO_IOC_POLL, &request);
	}
}

TEST(waits_for_files)
{
	check_contained(allocate_waits);
}
