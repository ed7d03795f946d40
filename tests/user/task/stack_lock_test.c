// SPDX-License-Identifier: MIT
/* mlock() and mlockall() lock the stacks of tasks, and mlockall() populates none. */
#include <kgo.h>
#include <sys/mman.h>

#include "tests/support/harness.h"
#include "tests/support/procfs.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

#define TASK_COUNT 200

static kgo_wg latch, arrivals, tasks;

static void lock_buffer(void *)
{
	char key[32] = "key";

	CHECK_EQ(mlock(key, 1), 0);
	CHECK_EQ(read_proc_status("VmLck") * KIB, PAGE);
	CHECK_EQ(munlock(key, 1), 0);
	CHECK_EQ(read_proc_status("VmLck"), 0);
}

TEST(mlock_locks_a_local_buffer)
{
	run_with_procs(1, lock_buffer, nullptr);
}

static void wait_for_latch(void *)
{
	kgo_wg_done(&arrivals);
	join_tasks(&latch);
}

static void park_tasks(void)
{
	kgo_wg_add(&arrivals, TASK_COUNT);
	spawn_tasks(&tasks, TASK_COUNT, wait_for_latch);
	join_tasks(&arrivals);
}

static void lock_all_and_spawn(void *)
{
	const size_t stacks_size = 2 * TASK_COUNT * 8 * MIB;
	char key[32] = "key";

	kgo_wg_add(&latch, 1);
	park_tasks();
	/* This splits the arena, so that a VMA starts without a guard region. */
	CHECK_EQ(mlock(key, 1), 0);
	CHECK_EQ(mlockall(MCL_CURRENT | MCL_FUTURE), 0);
	park_tasks();
	CHECK_GT(read_proc_status("VmLck") * KIB, stacks_size);
	CHECK_LT(read_stat("stack_bytes"), 2 * TASK_COUNT * 4 * PAGE);
	CHECK_LT(read_proc_status("RssAnon") * KIB, stacks_size / 50);
	kgo_wg_done(&latch);
	join_tasks(&tasks);
}

TEST(mlockall_locks_old_and_new_stacks_and_populates_none)
{
	run_with_procs(1, lock_all_and_spawn, nullptr);
}
