/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_PARK_H
#define KGO_POSIX_PARK_H

#include "core/thread_state.h"
#include "wait/poller.h"
#include "posix/vthread.h"

/* The result of a park that a request has ended. */
constexpr int PARK_REQUESTED = -ERESTART;
/* The task cannot park, or parking would change the call's meaning: the caller must block instead. */
constexpr int LEAVE_TO_KERNEL = -4096;

/* How a call responds to signal handlers and to pthread_cancel(). */
enum wait_flags : uint8_t {
	WAIT_IS_CANCELLATION_POINT = 0x1,
	WAIT_FAILS_WITHOUT_RESTART = 0x2, /* with EINTR, after a handler that lacks SA_RESTART */
	WAIT_FAILS_AFTER_HANDLER = 0x4, /* with EINTR, after any handler */
	WAIT_IS_INTERRUPTIBLE = WAIT_FAILS_WITHOUT_RESTART | WAIT_FAILS_AFTER_HANDLER,
};

/* The state of one park, from park_begin() to park_end(). */
struct park {
	struct vthread *self;
	struct machine *m;
	bool defers_cancellation;
	struct wait wait;
	struct kgo__waiter request_waiter;
};

bool caller_can_park_slow(struct vthread *self);
bool call_is_interrupted(const struct vthread *self, enum wait_flags flags);
int park_begin(struct park *park, enum wait_flags flags);
int park_wait(struct park *park, struct poller *poller);
void park_end(struct park *park);
void park_yield(void);

/* A locked task blocks its thread either way, but only a wait of the library obeys its context. */
static __always_inline bool task_may_wait(struct task *task)
{
	return !task_is_locked(task) || (task->local.ctx && !current_vthread);
}

/* Whether the caller is a task that can wait in the library. It may run signal handlers. */
static __always_inline bool caller_can_park(void)
{
	struct machine *m = get_current_m();
	struct vthread *self;

	if (!m || !tcb_owner)
		return false;
	self = get_self();
	if (unlikely(self->bound_tid || self->handler_frame || self->forking_pid ||
		     kgo_load(self->requests)))
		return caller_can_park_slow(self);
	return !kgo_load(m->shared->preempt_disabled) && task_may_wait(m->task);
}

/* Starts a call that a signal handler can interrupt. Returns caller_can_park(). */
static __always_inline bool begin_call(void)
{
	if (!caller_can_park())
		return false;
	kgo_store(get_self()->interruption, NOT_INTERRUPTED);
	return true;
}

/* Like begin_call(), for a cancellation point. */
static __always_inline bool begin_cancellable_call(void)
{
	if (!begin_call())
		return false;
	test_cancel();
	return true;
}

#endif
