// SPDX-License-Identifier: MIT
/* This program is linked with -z execstack, so the stacks of its tasks are executable. */
#include <kgo.h>
#include <signal.h>

#include "tests/support/tasks.h"
#include "trampoline.h"

static void call_trampolines(void *)
{
	kgo_wg wg = {};

	/* The stacks must not rely on the runtime's handler, which a program may replace. */
	signal(SIGSEGV, SIG_DFL);
	spawn_tasks(&wg, 100, call_trampoline);
	call_trampoline(nullptr);
	join_tasks(&wg);
}

TEST(a_task_runs_a_trampoline)
{
	run_with_procs(1, call_trampolines, nullptr);
}
