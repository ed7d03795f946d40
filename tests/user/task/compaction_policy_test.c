// SPDX-License-Identifier: MIT
/* When stacks are compacted, and how many a visitor of all tasks restores. */
#include <dlfcn.h>
#include <kgo.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/support/cgroups.h"
#include "tests/support/cleanup.h"
#include "tests/support/cli.h"
#include "tests/support/compaction.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

#define BUFFER_SIZE 256
#define DEPTH (4 * MIB)

static kgo_wg latch;
static kgo_chan *wakeups;
static char *_Atomic buffer; /* on the stack of park_twice_after_deep_call() */

[[gnu::noinline]] static void touch_stack(atomic_uintptr_t *lowest_address)
{
	volatile char frame[DEPTH];

	for (size_t i = 0; i < sizeof(frame); i += PAGE)
		frame[i] = 1;
	*lowest_address = (uintptr_t)frame;
}

static atomic_uintptr_t deep_addresses[2];
static atomic_long parked_at;
static thread_local int tls_variable;

static void park_twice_after_deep_call(void *)
{
	char frame[BUFFER_SIZE];

	pattern_write(frame, 0, sizeof(frame));
	tls_variable = 42;
	buffer = frame;
	touch_stack(&deep_addresses[0]);
	for (int i = 0; i < 2; i++) {
		parked_at = kgo_now();
		CHECK_OK(kgo_chan_recv(wakeups, nullptr, KGO_FOREVER));
		pattern_check(frame, 0, sizeof(frame));
		CHECK_EQ(tls_variable, 42);
	}
}

static void end_after_deep_call(void *)
{
	touch_stack(&deep_addresses[1]);
}

TEST(the_manager_compacts_an_idle_task_and_backs_off_if_it_wakes_soon)
{
	kgo_time first_parked_at;
	struct kgo_stats stats;

	wakeups = kgo_chan_new(0, 0);
	start_runtime(1);
	spawn_task(nullptr, park_twice_after_deep_call, nullptr);
	WAIT_UNTIL(parked_at);
	spawn_task(nullptr, end_after_deep_call, nullptr);
	WAIT_UNTIL(!is_page_mapped(buffer) && read_stat("compacted_bytes") < (long)(4 * KIB));
	CHECK(!is_page_mapped((void *)deep_addresses[0]));
	CHECK_OK(kgo_stats(&stats));
	CHECK_GE(stats.compacted_stacks, 1);
	CHECK_GE(stats.compacted_bytes, BUFFER_SIZE);

	first_parked_at = parked_at;
	CHECK_OK(kgo_chan_send(wakeups, nullptr, KGO_FOREVER));
	WAIT_UNTIL(parked_at != first_parked_at);
	WAIT_UNTIL(!is_page_mapped(buffer));
	/* A wait of 4 s would not have been short. The coarse clock may lag by some ticks. */
	if (parked_at - first_parked_at < 3900 * KGO_MS)
		CHECK_GE(kgo_now() - parked_at, 1800 * KGO_MS);
	/* The stack of the task that has ended stays in the cache of its P. */
	WAIT_UNTIL(deep_addresses[1] && !is_page_mapped((void *)deep_addresses[1]));
	/* The next task starts on that compacted stack. */
	spawn_task(nullptr, end_after_deep_call, nullptr);
	CHECK_OK(kgo_chan_send(wakeups, nullptr, KGO_FOREVER));
	CHECK_OK(kgo_finish());
}

/* A restored stack takes at least a page and a page table, and the module allows about 1,024. */
#define WALKED_TASK_COUNT 2560
#define RESTORED_PAGE_LIMIT 3840

static void *_Atomic walked_frames[WALKED_TASK_COUNT];

static void publish_frame(void *index)
{
	walked_frames[(long)index] = __builtin_frame_address(0);
	join_tasks(&latch);
	/* Prevents a tail call. */
	walked_frames[(long)index] = nullptr;
}

static void read_as_profiler(void *cgroup)
{
	const int stack_count = WALKED_TASK_COUNT / 2;
	char byte;

	cgroup_enter(cgroup, 0);
	for (int i = 0; i < stack_count; i++) {
		struct iovec local = { &byte, 1 }, remote = { walked_frames[i], 1 };

		CHECK_EQ(process_vm_readv(getppid(), &local, 1, &remote, 1, 0), 1);
	}
	/* Linux charges the page table of each stack to the reader. */
	CHECK_LT(cgroup_get(cgroup, "memory.current", nullptr), stack_count * PAGE * 3 / 2);
}

static const char *profiler_cgroup;

static void visit_all_tasks(void *cgroup)
{
	char *plugin_path = get_build_path("toolchain/plugin-initial-exec.so");
	void *plugin;

	cgroup_enter(cgroup, 0);
	kgo_wg_add(&latch, 1);
	start_runtime(1);
	spawn_tasks(nullptr, WALKED_TASK_COUNT, publish_frame);
	wait_until_compacted(WALKED_TASK_COUNT);
	cgroup_set_memory_headroom(cgroup, RESTORED_PAGE_LIMIT * PAGE);
	CHECK_EQ(setuid(getuid()), 0);
	plugin = dlopen(plugin_path, RTLD_NOW);
	CHECK(plugin);
	CHECK_EQ(dlclose(plugin), 0);
	run_process(do_nothing, nullptr);
	cgroup_set(cgroup, "memory.max", "max");

	wait_until_compacted(WALKED_TASK_COUNT);
	CHECK_CONTAINS(KGO_OUTPUT("stacks", format_string("%d", getpid())), "publish_frame");
	CHECK_GE(read_stat("compacted_stacks"), WALKED_TASK_COUNT);

	/* No task runs, so the module must wake the manager. */
	run_process(read_as_profiler, (void *)profiler_cgroup);
	WAIT_UNTIL(read_stat("compacted_stacks") >= WALKED_TASK_COUNT);
}

TEST(visiting_every_task_restores_a_bounded_number)
{
	if (PAGE > 4 * KIB || is_debug_kernel())
		SKIP("too many tasks for large pages or for the debug kernel");
	profiler_cgroup = cgroup_create("memory");
	run_process(visit_all_tasks, (void *)cgroup_create("memory"));
	cleanup_run();
}
