// SPDX-License-Identifier: MIT
/* The identity of threads. */

#include <unistd.h>

#include "posix/vthread.h"
#include "interpose/thread.h"

/* Above every thread ID, whether it is Linux's or a TCB's. */
constexpr pid_t FIRST_OWNER_ID = 1 << 30;

static_assert(offsetof(struct vthread, link) + sizeof(struct pool_link) == sizeof(struct vthread),
	      "link must be the last member of struct vthread");

struct pool vthread_pool = { .object_size = sizeof(struct vthread) };
uint32_t vthread_fork_generation;
thread_local struct vthread *current_vthread;
thread_local struct vthread embedded_vthread;

/*
 * A TCB's thread ID passes to the next task at once, which would then own the locks that an exited
 * thread has left locked. So each virtual thread takes a serial number instead.
 */
pid_t assign_owner_id(struct vthread *self)
{
	static uint32_t serial;

	if (vthread_is_virtual(self))
		self->owner_id = FIRST_OWNER_ID +
				 __atomic_fetch_add(&serial, 1, __ATOMIC_RELAXED) % FIRST_OWNER_ID;
	else
		self->owner_id = tcb_owner ? tcb_owner->tcb.tid : gettid();
	return self->owner_id;
}

/* Returns the struct vthread of the task with @handle, or NULL if that is a kernel thread's. */
struct vthread *vthread_find(pthread_t handle)
{
	struct task *task;

	if (vthread_from_handle(handle))
		return vthread_from_handle(handle);
	task = thread_get_task(handle);
	return task ? &tcb_variable(task->tcb.pointer, embedded_vthread) : nullptr;
}

void vthreads_reset_after_fork(void)
{
	pool_reset_after_fork(&vthread_pool);
	get_self()->fork_generation = ++vthread_fork_generation;
}

/* As in glibc, the other threads of the parent appear to have exited. */
void vthread_mark_lost_in_fork(struct vthread *thread)
{
	bool is_joinable =
		thread->join_state != JOIN_DETACHED && thread->join_state != JOIN_RELEASED;

	*thread = (struct vthread){
		.magic = &vthread_pool,
		.run_state = RUN_EXITED,
		.fork_generation = vthread_fork_generation,
		.join_state = is_joinable ? JOIN_EXITED : thread->join_state,
	};
}

/* A child of vfork() or clone() has its parent's TCB, but is no M and may lack the shared memory. */
bool caller_is_vfork_child(void)
{
	struct vthread *self = get_self();

	if (self->forking_pid && self->forking_pid == getpid())
		self->forking_pid = 0;
	return self->forking_pid;
}

static bool is_on_task_stack(const char *address)
{
	struct stack_bounds stack = tcb_get_stack(tcb_owner);

	return address >= stack.bottom && address < stack.top;
}

/*
 * Returns whether the caller may be in a signal handler. After a longjmp() out of one, a task finds
 * itself above the handler's frame, or off the alternate stack.
 */
bool vthread_is_in_handler(struct vthread *self)
{
	char *frame = __builtin_frame_address(0);

	if (self->handler_frame && tcb_owner && is_on_task_stack(frame) &&
	    (frame > self->handler_frame || !is_on_task_stack(self->handler_frame)))
		self->handler_frame = nullptr;
	return self->handler_frame;
}
