// SPDX-License-Identifier: MIT
/*
 * Parks that a request can end. A wrapper loops over these steps, and signal handlers and cancellation
 * act only in the first and the last, so they find nothing of the wrapper's in any queue:
 *
 *	park_begin()		tests for handlers and cancellation, and enters the critical section
 *	wait_prepare(), and the wrapper adds its waiter or poller
 *	park_wait()		parks, and returns inside the critical section
 *	park_end()		exits it, and handles the requests
 */

#include "posix/park.h"
#include "base/spinlock.h"
#include "core/critical_section.h"
#include "wait/park.h"
#include "wait/wake.h"
#include "posix/binding.h"
#include "posix/request.h"

bool caller_can_park_slow(struct vthread *self)
{
	struct machine *m = get_current_m();

	if (caller_is_vfork_child())
		return false;
	if (kgo_load(m->shared->preempt_disabled) || vthread_is_in_handler(self))
		return false;
	if (kgo_load(self->requests))
		vthread_handle_requests(self);
	return (!self->bound_tid || vthread_try_unbind(self)) && task_may_wait(m->task);
}

/* Whether a handler has run since begin_call() that ends a call with @flags. */
bool call_is_interrupted(const struct vthread *self, enum wait_flags flags)
{
	enum interruption interruption = kgo_load(self->interruption);

	return unlikely(interruption) &&
	       ((flags & WAIT_FAILS_AFTER_HANDLER) ||
		((flags & WAIT_FAILS_WITHOUT_RESTART) && interruption == INTERRUPTED));
}

/*
 * Returns 0 inside the critical section, or else -EINTR or LEAVE_TO_KERNEL. The caller has passed
 * begin_call(), from which on a handler counts as an interruption.
 */
__always_inline int park_begin(struct park *park, enum wait_flags flags)
{
	struct vthread *self = get_self();

	park->self = self;
	for (;;) {
		bool can_park = caller_can_park(), is_ready;

		if (flags & WAIT_IS_CANCELLATION_POINT)
			test_cancel();
		if (call_is_interrupted(self, flags))
			return -EINTR;
		if (unlikely(!can_park))
			return LEAVE_TO_KERNEL;
		park->defers_cancellation = defer_asynchronous_cancellation();
		park->m = get_current_m();
		sched_enter_as_task(park->m);
		is_ready = task_may_wait(park->m->task);
		spin_lock(&self->lock);
		/* After this, nobody kicks the worker, which will soon run another task. */
		is_ready &= !self->requests && !self->bound_tid && !self->is_pinned &&
			    !call_is_interrupted(self, flags);
		if (likely(is_ready))
			self->run_state = RUN_WAITING;
		spin_unlock(&self->lock);
		if (likely(is_ready))
			return 0;
		sched_exit_as_task(park->m);
		resume_asynchronous_cancellation(park->defers_cancellation);
		if (self->is_pinned)
			bind_caller();
	}
}

/* Parks until @park->wait ends. Returns as wait_park() does, or PARK_REQUESTED. */
__always_inline int park_wait(struct park *park, struct poller *poller)
{
	struct kgo__waiter *waiter = &park->request_waiter;
	struct vthread *self = park->self;
	bool has_requests;
	int result;

	waiter->wait = &park->wait;
	waiter->result = PARK_REQUESTED;
	spin_lock(&self->lock);
	self->waiter = waiter;
	has_requests = self->requests;
	spin_unlock(&self->lock);
	if (unlikely(has_requests))
		wait_complete_early(park->m, waiter, PARK_REQUESTED);
	result = poller ? wait_park_with_poller(park->m, &park->wait, poller) :
			  wait_park(park->m, &park->wait);
	park->m = get_current_m();
	sched_enter_as_task(park->m);
	return result;
}

/* Ends @park, whether or not the task has called park_wait(). */
__always_inline void park_end(struct park *park)
{
	struct vthread *self = park->self;

	spin_lock(&self->lock);
	self->waiter = nullptr;
	self->run_state = RUN_RUNNING;
	spin_unlock(&self->lock);
	sched_exit_as_task(park->m);
	if (unlikely(kgo_load(self->requests)))
		vthread_handle_requests(self);
	resume_asynchronous_cancellation(park->defers_cancellation);
}

/* Lets other tasks and threads run. */
void park_yield(void)
{
	struct park park;

	if (!caller_can_park() || park_begin(&park, 0)) {
		sched_yield();
		return;
	}
	sched_exit_as_task(park.m);
	kgo_yield();
	if (kgo_load(runtime.shared->hints) & KGO_HINT_PREEMPTED_MS)
		sched_yield();
	park.m = sched_enter();
	park_end(&park);
}
