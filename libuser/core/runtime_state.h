/* SPDX-License-Identifier: MIT */
#ifndef KGO_CORE_RUNTIME_STATE_H
#define KGO_CORE_RUNTIME_STATE_H

#include <signal.h>

#include "core/m.h"

enum runtime_state {
	RUNTIME_STOPPED,
	RUNTIME_IN_TRANSITION, /* being created or destroyed */
	RUNTIME_RUNNING,
	RUNTIME_FINISHING /* kgo_finish() is waiting for the tasks to end */
};

enum tls_mode : uint8_t {
	TLS_TCB_PER_TASK, /* the default: each started task has a TCB of its own */
	TLS_SHARED, /* kgo_config.shared_tls: tasks use the TCB of their current worker */
	TLS_THREAD_PER_TASK, /* TCBs cannot be built, so each task is locked to its worker */
};

/* How libkgo-posix takes part in a runtime. */
struct runtime_extension {
	/* Start and stop one external thread, which never wakes a deadlocked task. */
	int (*start)(void);
	void (*stop)(void);
	void (*reset_after_fork)(void);
	/*
	 * If it is not NULL, the runtime handles only KGO_PREEMPT_SIGNAL, and passes each on to this.
	 * @info is NULL after a preemption.
	 */
	void (*handle_signal)(siginfo_t *info, ucontext_t *context);
};

struct runtime {
	const struct runtime_extension *extension; /* NULL in libkgo */

	/* Constant while runtime_is_running(). */
	struct kgo_shared *shared;
	uint64_t generation; /* distinguishes the successive runtimes of a process */
	struct kgo_config config;
	kgo_time summary_period; /* of the KGO_STATS summary; 0 disables it */
	struct arch_fp_mode fp_mode; /* the floating-point mode in which each task starts */
	sigset_t worker_sigmask;
	void (*task_entry)(struct machine *m); /* the outermost function at a stack's first use */
	enum tls_mode tls_mode;
	const char *tls_obstacle; /* the reason for TLS_THREAD_PER_TASK */
	union thread_locks initial_thread_locks;
	ptrdiff_t errno_offset; /* from the thread pointer */

	/* Written under external_m_lock(). */
	enum runtime_state state;
	uint32_t deadlock_count; /* over all runtimes; incremented only while no task runs */
	bool is_forked_child; /* so a timer's heap may be orphaned */

	/* Written under the resize lock of sched/procs.c. */
	uint32_t nr_procs;
	bool procs_is_default; /* @nr_procs follows the affinity mask and the CPU quota */
	uint32_t nr_allocated_procs; /* includes the Ps that kgo_set_procs() has retired */
	struct proc *procs[KGO_MAX_PROCS];
};

extern struct runtime runtime;

[[nodiscard]] bool runtime_try_pin(void);
void runtime_unpin(void);
void runtime_wait_until_unpinned(void);
[[gnu::cold]] int set_not_running_error(void);
void runtime_pin_reset_after_fork(void);

static inline bool extension_handles_signals(void)
{
	return runtime.extension && runtime.extension->handle_signal;
}

/* Returns whether tasks can be spawned, which they still can during kgo_finish(). */
static inline bool runtime_is_running(void)
{
	return kgo_load(runtime.state) >= RUNTIME_RUNNING;
}

#endif
