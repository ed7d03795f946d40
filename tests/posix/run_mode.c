// SPDX-License-Identifier: MIT
/* Restarts the program with the variable that `kgo run` sets, which libkgo-posix reads at load time. */

#include <stdlib.h>
#include <unistd.h>

[[gnu::constructor]] static void enable_threads_as_tasks(int, char **argv)
{
	if (getenv("KGO_THREADS_AS_TASKS"))
		return;
	setenv("KGO_THREADS_AS_TASKS", "1", true);
	execv("/proc/self/exe", argv);
	abort();
}
