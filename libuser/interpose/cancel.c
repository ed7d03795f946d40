// SPDX-License-Identifier: MIT
/* pthread_cancel(), which has to interrupt the worker of a task that is in a system call. */

#include <unistd.h>

#include "interpose/cancel.h"
#include "base/libc_signal.h"
#include "base/syscall.h"
#include "core/switch_mode.h"
#include "core/tcb.h"
#include "interpose/original.h"
#include "interpose/thread.h"

DECLARE_ORIGINAL(pthread_cancel, nullptr);

static libc_signal_handler *libc_cancel_handler;
/* A copy from tcb_layout, which the handler may outlive. */
static ptrdiff_t cancelhandling_offset;

/* libc's handler takes any receiver for the target, but the worker may be running another task. */
static void handle_cancel(int signo, siginfo_t *info, void *context)
{
	if (kgo_load(tcb_field(int, arch_get_thread_pointer(), cancelhandling_offset)) &
	    TCB_CANCEL_REQUESTED)
		libc_cancel_handler(signo, info, context);
}

/* Marks the task @thread as cancelled. Returns whether task_send_cancel_signal() has to follow. */
bool task_mark_cancelled(pthread_t thread)
{
	/* libc fails to signal the virtual thread ID. */
	return get_original(pthread_cancel)(thread) == ESRCH;
}

void task_send_cancel_signal(pthread_t thread)
{
	pid_t tid = thread_get_kernel_tid(thread);

	kgo_store(cancelhandling_offset, tcb_layout.cancelhandling);
	if (tid && libc_signal_wrap(SIGCANCEL, handle_cancel, &libc_cancel_handler))
		arch_syscall(SYS_tgkill, getpid(), tid, SIGCANCEL, 0);
}

INTERPOSED int pthread_cancel(pthread_t thread)
{
	if (!thread_get_task(thread))
		return get_original(pthread_cancel)(thread);
	/* Makes the task's end check for a cancellation that it has not acted on. */
	switch_enable_thread_state();
	if (task_mark_cancelled(thread))
		task_send_cancel_signal(thread);
	return 0;
}
