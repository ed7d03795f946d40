// SPDX-License-Identifier: MIT
/*
 * A process exits when its last thread does. libc cannot tell, since it counts the runtime's threads and
 * not the virtual ones. So this file counts the threads of the program.
 */

#include <limits.h>
#include <stdlib.h>

#include "posix/process_exit.h"
#include "posix/signal_mask.h"
#include "posix/vthread.h"

static size_t thread_count = 1;
static pthread_key_t exit_key;

void process_add_thread(void)
{
	__atomic_fetch_add(&thread_count, 1, __ATOMIC_RELAXED);
}

/* Called by an exiting thread after its destructors, or to undo process_add_thread(). */
void process_remove_thread(void)
{
	if (!__atomic_sub_fetch(&thread_count, 1, __ATOMIC_ACQ_REL))
		exit(EXIT_SUCCESS);
}

/* The key's value counts the rounds of destructors, so that this acts after the program's. */
static void handle_kernel_thread_exit(void *value)
{
	uintptr_t round = (uintptr_t)value;

	if (round < PTHREAD_DESTRUCTOR_ITERATIONS) {
		pthread_setspecific(exit_key, (void *)(round + 1));
		return;
	}
	if (get_self()->is_main_thread)
		kgo_store(main_thread_mask, ~0ULL);
	process_remove_thread();
}

static void create_exit_key(void)
{
	pthread_key_create(&exit_key, handle_kernel_thread_exit);
}

/* Makes the exit of the calling kernel thread, which is already counted, reduce the count. */
void process_watch_kernel_thread(void)
{
	static pthread_once_t once;

	pthread_once(&once, create_exit_key);
	pthread_setspecific(exit_key, (void *)1);
}

void process_exit_reset_after_fork(void)
{
	thread_count = 1;
}
