// SPDX-License-Identifier: MIT
/* Requests from one thread to a task, and the critical section in which they are made. */

#include <string.h>

#include "posix/request.h"
#include "base/spinlock.h"
#include "core/critical_section.h"
#include "core/task_name.h"
#include "wait/wait_queue.h"
#include "wait/wake.h"
#include "posix/binding.h"

/* True only in a signal handler that has interrupted the runtime, which must not enter again. */
bool caller_is_in_critical_section(void)
{
	struct machine *m = get_current_m();

	return m ? kgo_load(m->shared->preempt_disabled) : external_m_is_held();
}

/* Called by a task with a TCB. Returns the argument for the function below. */
__always_inline bool defer_asynchronous_cancellation(void)
{
	if (likely(!(get_cancel_flags() & TCB_CANCEL_ASYNCHRONOUS)))
		return false;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, nullptr);
	return true;
}

/* Acts on a pending cancellation if @was_deferred. */
__always_inline void resume_asynchronous_cancellation(bool was_deferred)
{
	if (unlikely(was_deferred))
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
}

/*
 * An unbound virtual thread need not block signals, since it ignores a kick in the critical section.
 * Other tasks do not either, so their handlers must test caller_is_in_critical_section().
 */
__always_inline struct section section_enter(void)
{
	struct section section = { .blocks_signals = !get_current_m() || get_self()->bound_tid };

	if (unlikely(section.blocks_signals))
		section.old_mask = change_kernel_mask(SIG_BLOCK, CRITICAL_SECTION_MASK);
	else if (tcb_owner)
		section.defers_cancellation = defer_asynchronous_cancellation();
	section.m = sched_enter();
	/* A kick has bound it meanwhile. */
	if (unlikely(!section.blocks_signals && get_self()->bound_tid)) {
		section.blocks_signals = true;
		section.old_mask = change_kernel_mask(SIG_BLOCK, CRITICAL_SECTION_MASK);
	}
	return section;
}

__always_inline void section_exit(struct section section)
{
	sched_exit(section.m);
	if (unlikely(section.blocks_signals))
		change_kernel_mask(SIG_SETMASK, section.old_mask);
	else if (unlikely(kgo_load(get_self()->requests) & REQUEST_BIND))
		vthread_bind(get_self(), nullptr);
	resume_asynchronous_cancellation(section.defers_cancellation);
}

/* Adds @request, and ends the park of @thread. The caller holds @thread->lock. */
void vthread_post_request(struct machine *m, struct vthread *thread, enum request request)
{
	kgo_store(thread->requests, thread->requests | request);
	/* The waiter stays valid, since the woken task takes the lock before it returns. */
	if (thread->waiter && waiter_claim(thread->waiter))
		waiter_wake(m, thread->waiter);
}

/*
 * Shows the name of @thread in task dumps and to the kgo command. The caller holds @thread->lock, and
 * @thread is in RUN_RUNNING, so no waker writes its G.
 */
void vthread_publish_name(struct vthread *thread)
{
	char padded_name[KGO_NAME_SIZE + 1] = {};

	strcpy(padded_name, thread->name);
	task_set_name(thread->task->index, padded_name);
}

/* Called by a task outside the critical section. It may run signal handlers. */
[[gnu::noinline]] void vthread_handle_requests(struct vthread *self)
{
	struct section section = section_enter();

	spin_lock(&self->lock);
	if (self->requests & REQUEST_RENAME)
		vthread_publish_name(self);
	/* section_exit() handles this one. */
	self->requests &= REQUEST_BIND;
	spin_unlock(&self->lock);
	section_exit(section);
}
