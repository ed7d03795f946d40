// SPDX-License-Identifier: MIT
/* Selects how tasks get their thread-local storage, and sets that up for a runtime. */

#include <signal.h>
#include <unistd.h>

#include "runtime/task_tls.h"
#include "base/libc_signal.h"
#include "base/sanitizer.h"
#include "base/syscall.h"
#include "core/g_table.h"
#include "core/runtime_state.h"
#include "core/tcb.h"
#include "core/tcb_list.h"
#include "core/thread_state.h"
#include "core/virtual_tid.h"
#include "interpose/mutex.h"
#include "runtime/tcb_anchors.h"
#include "runtime/thread_pool.h"

static libc_signal_handler *libc_setxid_handler;
static pid_t runtime_pid;

/* libc's handler acknowledges the signal in the current TCB, and its sender watches the thread's own. */
static void handle_setxid(int signo, siginfo_t *info, void *context)
{
	void *thread_pointer = arch_get_thread_pointer();
	void *native_pointer = tcb_get_native_pointer();

	/* During a call on a kernel mutex, the sender also reaches the task's TCB, and watches it. */
	if (thread_pointer != native_pointer)
		__atomic_fetch_and(&tcb_field(int, thread_pointer, tcb_layout.cancelhandling),
				   ~TCB_SETXID_PENDING, __ATOMIC_SEQ_CST);
	tcb_set_thread_pointer(native_pointer);
	libc_setxid_handler(signo, info, context);
	tcb_set_thread_pointer(thread_pointer);
}

/* Returns 0 or a negative errno. Sets *@obstacle to NULL, or to the reason why TCBs cannot be used. */
static int prepare_tcbs(const char **obstacle)
{
	int err;

	if (tsan_is_active())
		*obstacle = "the program uses ThreadSanitizer";
	else if (!interposition_is_effective())
		*obstacle = "libc precedes libkgo in the symbol lookup order";
	else
		*obstacle = tcb_layout_look_up();
	if (*obstacle)
		return 0;

	err = tcb_anchors_create(obstacle);
	if (err || *obstacle)
		return err;
	if (!libc_signal_wrap(SIGSETXID, handle_setxid, &libc_setxid_handler)) {
		*obstacle = "libc has no handler for the signal of setuid()";
		tcb_anchors_join();
	}
	virtual_tids_init();
	return 0;
}

/* Sets runtime.tls_mode, before any stack is mapped. Returns 0 or a negative errno. */
int task_tls_start(void)
{
	int err;

	runtime_pid = getpid();
	thread_state_init();
	runtime.errno_offset = tcb_get_offset(&errno);
	runtime.tls_mode = TLS_SHARED;
	runtime.tls_obstacle = nullptr;
	if (!runtime.config.shared_tls) {
		err = prepare_tcbs(&runtime.tls_obstacle);
		if (err)
			return thread_set_start_error(err);
		runtime.tls_mode = runtime.tls_obstacle ? TLS_THREAD_PER_TASK : TLS_TCB_PER_TASK;
	}
	runtime.initial_thread_locks = (union thread_locks){};
	runtime.initial_thread_locks.for_tls = runtime.tls_mode == TLS_THREAD_PER_TASK;
	/* A limit that was meant for tasks that block would now deadlock those that wait. */
	if (runtime.tls_mode == TLS_THREAD_PER_TASK)
		runtime.config.max_threads = MAX_THREADS;
	if (sanitizer_is_active())
		switch_enable_thread_state();
	return 0;
}

/* Destroys the remaining TCBs, whose destructors have run. All threads of the runtime have exited. */
void task_tls_stop(void)
{
	tcb_layout_free();
	if (runtime.tls_mode != TLS_TCB_PER_TASK)
		return;
	tcb_list_replace_all(nullptr);
	tcb_anchors_join();
	for (uint32_t index = 1; index < g_table.count; index++) {
		if (g_lookup(index)->shared.flags & KGO_G_WARM)
			tcb_destroy(g_get_task(g_lookup(index)));
	}
}

/*
 * Called as a signal ends the process. In a core file, a debugger would take each TCB on libc's list for
 * a thread without registers. So this leaves only the caller's there, in place of its worker's.
 */
void task_tls_prepare_core_dump(void)
{
	struct task *task = tcb_owner;

	/* A child of vfork() shares the list with its parent. */
	if (runtime.tls_mode != TLS_TCB_PER_TASK || getpid() != runtime_pid)
		return;
	tcb_list_replace_all(task ? task->tcb.pointer : nullptr);
	if (task) {
		/* libthread_db skips a descriptor with this ID. */
		tcb_field(pid_t, tcb_get_native_pointer(), tcb_layout.tid) = -1;
		tcb_field(pid_t, task->tcb.pointer, tcb_layout.tid) = gettid();
	}
}
