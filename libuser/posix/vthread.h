/* SPDX-License-Identifier: MIT */
/*
 * What libkgo-posix knows about a flow of control. A virtual thread is a task that pthread_create() has
 * started, and its pthread_t is the address of its struct vthread. Any other task, and each kernel
 * thread, has a struct vthread in its TCB, of which it uses the first part.
 */
#ifndef KGO_POSIX_VTHREAD_H
#define KGO_POSIX_VTHREAD_H

#include "core/tcb.h"
#include "posix/pool.h"
#include "posix/signal_set.h"

constexpr size_t VTHREAD_NAME_SIZE = 16;

enum run_state : uint8_t {
	RUN_RUNNING, /* or blocked in the kernel; it stays on its worker */
	RUN_WAITING, /* not started, or parked by a wrapper; it handles its requests when it resumes */
	RUN_EXITED,
};

/* What other threads ask of a task. Any request ends its current or next park. */
enum request : uint8_t {
	REQUEST_RETRY = 0x1, /* test the conditions of the wait again, and for cancellation */
	REQUEST_BIND = 0x2, /* receive the pending signals; see binding.c */
	REQUEST_RENAME = 0x4, /* copy @name to the G */
};

/* The effect that the signal handlers which have run during a call have on it. */
enum interruption : uint8_t {
	NOT_INTERRUPTED,
	INTERRUPTED_WITH_RESTART, /* each handler had SA_RESTART */
	INTERRUPTED,
};

enum join_state : uint32_t {
	JOIN_RELEASED, /* the handle is free */
	JOIN_JOINABLE,
	JOIN_AWAITED, /* a thread is in pthread_join() */
	JOIN_DETACHED,
	JOIN_EXITED,
};

struct queued_signal {
	struct queued_signal *next; /* a circular list */
	int signo, code;
	union sigval value;
	struct pool_link link;
};

struct vthread {
	const void *magic; /* &vthread_pool in a virtual thread */

	/* Written under @lock, inside the critical section. */
	struct kgo__lock lock;
	enum run_state run_state;
	enum request requests;
	bool is_pinned; /* it stays bound until it exits */
	bool kick_is_sent; /* since it was last bound */
	struct kgo__waiter *waiter; /* selecting it ends the current park */
	struct queued_signal *newest_signal; /* of those that were sent while it was not bound */
	pid_t bound_tid; /* the kernel thread that has its signal mask, or 0 */

	/* Private to the thread and its signal handlers. */
	pid_t owner_id; /* what it stores in a lock that it owns, or 0 before its first use */
	pid_t forking_pid; /* of a process that has called vfork() or clone() on this TCB, or 0 */
	char *handler_frame; /* of the outermost signal handler, which may have left by longjmp() */
	enum interruption interruption;
	bool is_binding;
	bool is_main_thread;
	bool has_own_kernel_state; /* so its new threads are kernel threads, which inherit that */
	uint8_t fork_depth; /* it stays bound while this is not 0 */

	/* The rest is valid in a virtual thread. */
	uint32_t fork_generation; /* differs from vthread_fork_generation in a child */
	uint32_t join_state; /* an enum join_state, and a futex word */
	uint32_t accessor_count; /* the threads that use @native, which delays the exit */
	pid_t tid; /* the result of gettid(), or 0 before the first call */
	pthread_t native; /* libc's handle of its TCB, or 0 before it has started */
	struct task *task;
	uint64_t signal_mask; /* while it is not bound */
	uint64_t sent_signals; /* those that may be pending for @bound_tid alone */
	stack_t signal_stack; /* while it is not bound */
	char name[VTHREAD_NAME_SIZE];
	struct vthread *next_by_tid;
	uint32_t tid_index;
	bool is_named;
	bool is_cancelled; /* before it has started */
	bool has_new_mask; /* its attributes had a signal mask */
	struct arch_fp_mode fp_mode;
	uint64_t key_rights;
	void *(*function)(void *arg);
	void *value; /* the argument of @function, and later its result */
	struct pool_link link;
};

extern struct pool vthread_pool;
extern uint32_t vthread_fork_generation;
/* NULL unless the caller is a virtual thread, or was one before it forked. */
extern thread_local struct vthread *current_vthread;
extern thread_local struct vthread embedded_vthread;

static inline struct vthread *get_self(void)
{
	return current_vthread ?: &embedded_vthread;
}

static inline bool vthread_is_virtual(const struct vthread *thread)
{
	return thread->magic == &vthread_pool;
}

void vthread_mark_lost_in_fork(struct vthread *thread);

/* Returns the virtual thread whose handle is @handle, or NULL if that is one of libc's. */
static inline struct vthread *vthread_from_handle(pthread_t handle)
{
	struct vthread *thread = (struct vthread *)handle;

	if (!vthread_is_virtual(thread))
		return nullptr;
	if (unlikely(thread->fork_generation != vthread_fork_generation))
		vthread_mark_lost_in_fork(thread);
	return thread;
}

pid_t assign_owner_id(struct vthread *self);

static inline pid_t get_owner_id(void)
{
	struct vthread *self = get_self();

	return likely(self->owner_id) ? self->owner_id : assign_owner_id(self);
}

/* Returns the TCB_CANCEL_* bits of the caller, which is a task with a TCB. */
static inline int get_cancel_flags(void)
{
	return kgo_load(tcb_field(int, arch_get_thread_pointer(), tcb_layout.cancelhandling));
}

/* A cheaper pthread_testcancel() for a task with a TCB. */
static inline void test_cancel(void)
{
	if (unlikely(get_cancel_flags() & TCB_CANCEL_REQUESTED))
		pthread_testcancel();
}

struct vthread *vthread_find(pthread_t handle);
void vthreads_reset_after_fork(void);
bool caller_is_vfork_child(void);
bool vthread_is_in_handler(struct vthread *self);

#endif
