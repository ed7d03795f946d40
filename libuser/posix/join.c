// SPDX-License-Identifier: MIT
/* The end of a virtual thread's handle: pthread_join() and pthread_detach(). */

#include "posix/join.h"
#include "posix/futex_table.h"
#include "posix/request.h"

void vthread_free(struct vthread *thread)
{
	struct section section = section_enter();

	kgo_store(thread->join_state, JOIN_RELEASED);
	pool_put(&vthread_pool, thread);
	section_exit(section);
}

/* The last access of an exiting thread to its handle. */
void vthread_report_exit(struct vthread *thread)
{
	enum join_state state;

	do
		state = kgo_load(thread->join_state);
	while (state != JOIN_DETACHED && !kgo_cas(thread->join_state, state, JOIN_EXITED));
	if (state == JOIN_DETACHED)
		vthread_free(thread);
	else if (state == JOIN_AWAITED)
		futex_wake_one(&thread->join_state);
}

/* A join that times out or is cancelled leaves the thread joinable. */
static void withdraw_joiner(struct vthread **thread)
{
	if (*thread)
		kgo_cas((*thread)->join_state, JOIN_AWAITED, JOIN_JOINABLE);
}

static int wait_for_exit(struct vthread *awaited, struct deadline deadline)
{
	[[gnu::cleanup(withdraw_joiner)]] struct vthread *thread = awaited;
	struct futex_request request = {
		.word = &thread->join_state,
		.expected = JOIN_AWAITED,
		.deadline = deadline,
		.flags = WAIT_IS_CANCELLATION_POINT,
		.reason = KGO_WAIT_WAIT_GROUP,
		.object = thread,
	};

	while (kgo_load_acquire(thread->join_state) == JOIN_AWAITED) {
		if (futex_park_or_block(&request) == -ETIMEDOUT)
			return ETIMEDOUT;
	}
	thread = nullptr;
	return 0;
}

static int vthread_join(struct vthread *thread, void **result, clockid_t clock,
			const struct timespec *time)
{
	enum join_state state = kgo_load_acquire(thread->join_state);
	struct deadline deadline;
	int err = 0;

	if (state == JOIN_RELEASED)
		return ESRCH;
	if (state == JOIN_DETACHED)
		return EINVAL;
	if (thread == current_vthread)
		return EDEADLK;
	if (state != JOIN_EXITED && !deadline_init(&deadline, clock, time))
		return EINVAL;
	if (state != JOIN_EXITED && kgo_cas(thread->join_state, JOIN_JOINABLE, JOIN_AWAITED))
		err = wait_for_exit(thread, deadline);
	if (err || !kgo_cas(thread->join_state, JOIN_EXITED, JOIN_RELEASED))
		return err ?: EINVAL;
	if (result)
		*result = thread->value;
	vthread_free(thread);
	return 0;
}

int wrap_pthread_join(pthread_t handle, void **result)
{
	struct vthread *thread = vthread_from_handle(handle);

	return thread ? vthread_join(thread, result, CLOCK_REALTIME, nullptr) :
			pthread_join(handle, result);
}

WRAPPER int wrap_pthread_clockjoin_np(pthread_t handle, void **result, clockid_t clock,
				      const struct timespec *time)
{
	struct vthread *thread = vthread_from_handle(handle);

	return thread ? vthread_join(thread, result, clock, time) :
			pthread_clockjoin_np(handle, result, clock, time);
}

WRAPPER int wrap_pthread_timedjoin_np(pthread_t handle, void **result, const struct timespec *time)
{
	return wrap_pthread_clockjoin_np(handle, result, CLOCK_REALTIME, time);
}

WRAPPER int wrap_pthread_tryjoin_np(pthread_t handle, void **result)
{
	struct vthread *thread = vthread_from_handle(handle);

	if (!thread)
		return pthread_tryjoin_np(handle, result);
	return kgo_load(thread->join_state) == JOIN_EXITED ? wrap_pthread_join(handle, result) :
							     EBUSY;
}

int wrap_pthread_detach(pthread_t handle)
{
	struct vthread *thread = vthread_from_handle(handle);

	if (!thread)
		return pthread_detach(handle);
	if (kgo_cas(thread->join_state, JOIN_JOINABLE, JOIN_DETACHED))
		return 0;
	if (kgo_cas(thread->join_state, JOIN_EXITED, JOIN_RELEASED)) {
		vthread_free(thread);
		return 0;
	}
	switch (kgo_load(thread->join_state)) {
	case JOIN_RELEASED:
		return ESRCH;
	case JOIN_DETACHED:
		return EINVAL;
	default:
		/* As in glibc, the joiner frees the handle. */
		return 0;
	}
}
