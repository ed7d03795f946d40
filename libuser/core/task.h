/* SPDX-License-Identifier: MIT */
/* The state of a task that has started. */
#ifndef KGO_CORE_TASK_H
#define KGO_CORE_TASK_H

#include "core/g.h"
#include "core/waiter.h"

constexpr int MAX_RETAINED_CONTEXTS = 4;

/* The state that is private to one task or external thread. */
struct task_local {
	kgo_ctx *ctx; /* the current context */
	/*
	 * References to the contexts that were last passed to kgo_ctx_swap(), the most recent
	 * first.
	 */
	kgo_ctx *retained_contexts[MAX_RETAINED_CONTEXTS];
	struct local_table *table; /* allocated by the first kgo_local_set() */
};

/* The leading fields of the C++ ABI's per-thread __cxa_eh_globals. */
struct exception_state {
	void *caught;
	unsigned int uncaught;
};

/* The reasons for which a task stays on its thread, and waits by blocking it. */
union thread_locks {
	struct {
		uint32_t by_program; /* the nesting depth of kgo_lock_thread() */
		bool by_mutex; /* it holds a kernel mutex; see interpose/mutex.c */
		bool for_tls; /* the mode is TLS_THREAD_PER_TASK */
		bool mask_may_differ; /* it is locked if its signal mask is not the workers' */
	};
	uint64_t any;
};

/* A value of thread_locks.by_program that no call of kgo_unlock_thread() undoes. */
constexpr uint32_t PERMANENT_THREAD_LOCK = UINT32_MAX / 2;

/* The TCB of a stack; see core/tcb.c. */
struct stack_tcb {
	char *pointer; /* its thread pointer, or NULL if it is not on libc's list */
	void *adopter; /* the own TCB of the thread that is running its destructors */
	pid_t tid;
	uint32_t tid_index;
	uint32_t kernel_mutex_count;
	bool has_variables; /* the dynamic loader has initialized its TLS */
	bool robust_list_is_registered;
};

struct machine;

/*
 * Stored at the top of a stack. It describes the G that has started on that stack. It is zeroed only
 * at the stack's first use, since a task that ends leaves most fields as the next one needs them.
 */
struct task {
	alignas(16) void *sp; /* the saved stack pointer; NULL while a thread runs on this stack */
	struct g *g;
	void *frames_top; /* where each task on this stack starts; NULL before its first use */
	void *thread_pointer; /* of the TCB on which it runs, with TLS_TCB_PER_TASK */
	union thread_locks thread_locks;
	uint32_t index; /* of @g in the G table */
	int saved_errno; /* while it is switched out, with TLS_SHARED */
	struct exception_state exceptions; /* likewise */
	bool has_reordered_children; /* see sched/depth_first.c */
	const void *wait_object; /* for diagnostics; see task_set_wait_object() */
	struct kgo__waiter embedded_waiter; /* for a wait that needs no struct wait */
	struct wait *wait; /* the current wait, unless @embedded_waiter is in a queue */
	struct task_local local;

	void (*entry)(struct machine *m); /* the outermost function of the next task */
	struct stack_tcb tcb;
};

static_assert(offsetof(struct task, sp) == offsetof(struct kgo_stack_top, sp) &&
		      offsetof(struct task, g) == offsetof(struct kgo_stack_top, g) &&
		      offsetof(struct task, frames_top) ==
			      offsetof(struct kgo_stack_top, frames_top) &&
		      offsetof(struct task, wait_object) ==
			      offsetof(struct kgo_stack_top, wait_object) &&
		      offsetof(struct task, embedded_waiter.queue) ==
			      offsetof(struct kgo_stack_top, wait_queue),
	      "struct task must start with the fields of struct kgo_stack_top");

static inline struct task *g_get_task(const struct g *g)
{
	return (struct task *)(uintptr_t)g->shared.stack;
}

#endif
