// SPDX-License-Identifier: MIT
/*
 * The functions that take a pthread_t. Most give libc the handle of the virtual thread's TCB. One that
 * changes or exposes the state of a kernel thread first pins the virtual thread to its worker.
 */

#include <string.h>
#include <unistd.h>

#include "posix/thread_calls.h"
#include "base/spinlock.h"
#include "core/runtime_state.h"
#include "core/thread_state.h"
#include "interpose/cancel.h"
#include "interpose/thread.h"
#include "posix/binding.h"
#include "posix/monitor.h"
#include "posix/request.h"
#include "posix/sleep.h"
#include "posix/thread_id.h"

enum access_mode {
	ACCESS_ONCE_STARTED,
	ACCESS_PINNED,
	ACCESS_TO_CANCEL, /* a thread that has not started is only marked */
};

/* An access to the TCB of a thread, which delays its exit. */
struct access {
	struct vthread *counted; /* the thread in whose @accessor_count this is, or NULL */
	pthread_t native; /* or 0 if the thread has exited */
};

/* Returns false if the caller must retry. The caller holds @thread->lock. */
static bool try_access(struct machine *m, struct vthread *thread, enum access_mode mode,
		       struct access *access)
{
	if (thread->run_state == RUN_EXITED)
		return true;
	if (mode == ACCESS_PINNED) {
		kgo_store(thread->is_pinned, true);
		/* It runs at its next park_begin() at the latest, and then stays on its worker. */
		if (thread->run_state != RUN_RUNNING) {
			vthread_post_request(m, thread, REQUEST_RETRY);
			return false;
		}
	}
	if (!thread->native) {
		thread->is_cancelled |= mode == ACCESS_TO_CANCEL;
		return mode == ACCESS_TO_CANCEL;
	}
	access->native = thread->native;
	access->counted = thread;
	thread->accessor_count++;
	return true;
}

static struct access access_begin(pthread_t handle, enum access_mode mode)
{
	struct vthread *thread = vthread_from_handle(handle);
	struct access access = { .native = thread ? 0 : handle };

	for (unsigned int attempt_count = 0; thread; sleep_before_retry(&attempt_count)) {
		struct section section = section_enter();
		bool is_done;

		spin_lock(&thread->lock);
		is_done = try_access(section.m, thread, mode, &access);
		spin_unlock(&thread->lock);
		section_exit(section);
		if (is_done)
			break;
	}
	return access;
}

static void access_end(struct access *access)
{
	struct section section;

	if (!access->counted)
		return;
	section = section_enter();
	spin_lock(&access->counted->lock);
	access->counted->accessor_count--;
	spin_unlock(&access->counted->lock);
	section_exit(section);
}

#define ACCESS_THREAD(name, handle, mode) \
	[[gnu::cleanup(access_end)]] struct access name = access_begin(handle, mode)

/* Keeps @thread on its worker until it exits. Returns that worker's ID, or -1 if it has exited. */
pid_t vthread_pin(struct vthread *thread)
{
	ACCESS_THREAD(access, (pthread_t)thread, ACCESS_PINNED);

	return access.native ? thread_get_kernel_tid(access.native) : -1;
}

void pin_caller(void)
{
	if (current_vthread && !kgo_load(current_vthread->is_pinned) && !caller_is_vfork_child())
		vthread_pin(current_vthread);
}

static int cancel_thread(pthread_t handle)
{
	ACCESS_THREAD(access, handle, ACCESS_TO_CANCEL);
	struct vthread *thread = vthread_find(handle);
	struct section section;
	bool needs_signal;

	if (!access.native)
		return 0;
	if (!thread || thread == get_self() || !thread_get_task(access.native))
		return pthread_cancel(access.native);
	/* Makes the end of a task of kgo_spawn() check for a cancellation that it has not acted on. */
	if (!vthread_is_virtual(thread))
		switch_enable_thread_state();
	needs_signal = task_mark_cancelled(access.native);
	section = section_enter();
	spin_lock(&thread->lock);
	/* The last worker of a parked task may be in a call of another, which the signal would end. */
	if (needs_signal && thread->run_state == RUN_RUNNING)
		task_send_cancel_signal(access.native);
	vthread_post_request(section.m, thread, REQUEST_RETRY);
	spin_unlock(&thread->lock);
	section_exit(section);
	return 0;
}

/* POSIX requires this function to be safe under asynchronous cancellation. */
WRAPPER int wrap_pthread_cancel(pthread_t handle)
{
	int old_type, err;

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &old_type);
	err = cancel_thread(handle);
	pthread_setcanceltype(old_type, nullptr);
	return err;
}

WRAPPER int wrap_pthread_getattr_np(pthread_t handle, pthread_attr_t *attr)
{
	ACCESS_THREAD(access, handle, ACCESS_ONCE_STARTED);
	struct vthread *thread = vthread_from_handle(handle);
	int err = access.native ? pthread_getattr_np(access.native, attr) : ESRCH;

	if (!err && thread && kgo_load(thread->join_state) == JOIN_DETACHED)
		pthread_attr_setdetachstate(attr, PTHREAD_CREATE_DETACHED);
	return err;
}

WRAPPER int wrap_pthread_getcpuclockid(pthread_t handle, clockid_t *clock)
{
	ACCESS_THREAD(access, handle, ACCESS_PINNED);

	return access.native ? pthread_getcpuclockid(access.native, clock) : ESRCH;
}

/*
 * Returns a kernel thread that has the scheduling state of @handle, or 0. The last worker of an unpinned
 * thread may since have been pinned by another, but the monitor stays as the workers began.
 */
static pthread_t get_representative(pthread_t handle, const struct access *access)
{
	struct vthread *thread = vthread_from_handle(handle);

	return thread && access->native && !kgo_load(thread->is_pinned) ? monitor_get_handle() :
									  access->native;
}

WRAPPER int wrap_pthread_getaffinity_np(pthread_t handle, size_t size, cpu_set_t *set)
{
	ACCESS_THREAD(access, handle, ACCESS_ONCE_STARTED);
	pthread_t native = get_representative(handle, &access);

	return native ? pthread_getaffinity_np(native, size, set) : ESRCH;
}

WRAPPER int wrap_pthread_getschedparam(pthread_t handle, int *policy, struct sched_param *param)
{
	ACCESS_THREAD(access, handle, ACCESS_ONCE_STARTED);
	pthread_t native = get_representative(handle, &access);

	return native ? pthread_getschedparam(native, policy, param) : ESRCH;
}

/* Records a change that the threads which @handle creates have to inherit, unless @err. */
static int record_state_change(pthread_t handle, int err)
{
	struct vthread *thread = vthread_from_handle(handle);

	if (!thread && handle == pthread_self())
		thread = &embedded_vthread;
	if (!err && thread && runtime_is_running())
		kgo_store(thread->has_own_kernel_state, true);
	return err;
}

WRAPPER int wrap_pthread_setaffinity_np(pthread_t handle, size_t size, const cpu_set_t *set)
{
	ACCESS_THREAD(access, handle, ACCESS_PINNED);

	return record_state_change(
		handle, access.native ? pthread_setaffinity_np(access.native, size, set) : ESRCH);
}

WRAPPER int wrap_pthread_setschedparam(pthread_t handle, int policy,
				       const struct sched_param *param)
{
	struct sched_param old_param;
	int old_policy;

	/* Some libraries set the default policy of every thread. */
	if (vthread_from_handle(handle) && policy == SCHED_OTHER && !param->sched_priority &&
	    !wrap_pthread_getschedparam(handle, &old_policy, &old_param) && old_policy == policy)
		return 0;

	ACCESS_THREAD(access, handle, ACCESS_PINNED);

	return record_state_change(
		handle,
		access.native ? pthread_setschedparam(access.native, policy, param) : ESRCH);
}

/* The policy of an unpinned thread has only one priority, so this then only validates. */
WRAPPER int wrap_pthread_setschedprio(pthread_t handle, int priority)
{
	ACCESS_THREAD(access, handle, ACCESS_ONCE_STARTED);
	pthread_t native = get_representative(handle, &access);

	return native ? pthread_setschedprio(native, priority) : ESRCH;
}

int wrap_pthread_setname_np(pthread_t handle, const char *name)
{
	struct vthread *thread = vthread_from_handle(handle);
	char copy[VTHREAD_NAME_SIZE] = {};
	struct section section;

	if (!thread)
		return pthread_setname_np(handle, name);
	if (strlen(name) >= sizeof(copy))
		return ERANGE;
	strcpy(copy, name);
	section = section_enter();
	spin_lock(&thread->lock);
	memcpy(thread->name, copy, sizeof(copy));
	thread->is_named = true;
	if (thread->task && thread->run_state == RUN_RUNNING)
		vthread_publish_name(thread);
	else if (thread->task && thread->run_state == RUN_WAITING)
		vthread_post_request(section.m, thread, REQUEST_RENAME);
	spin_unlock(&thread->lock);
	section_exit(section);
	return 0;
}

int wrap_pthread_getname_np(pthread_t handle, char *name, size_t size)
{
	struct vthread *thread = vthread_from_handle(handle);
	char copy[VTHREAD_NAME_SIZE];
	struct section section;

	if (!thread)
		return pthread_getname_np(handle, name, size);
	if (size < sizeof(copy))
		return ERANGE;
	section = section_enter();
	spin_lock(&thread->lock);
	memcpy(copy, thread->name, sizeof(copy));
	spin_unlock(&thread->lock);
	section_exit(section);
	strcpy(name, copy);
	return 0;
}

/* New in glibc 2.42. */
WRAPPER pid_t wrap_pthread_gettid_np(pthread_t handle)
{
	pid_t pthread_gettid_np(pthread_t handle);
	ACCESS_THREAD(access, handle, ACCESS_ONCE_STARTED);
	struct vthread *thread = vthread_from_handle(handle);

	if (!thread)
		return pthread_gettid_np(handle);
	return access.native ? vthread_get_tid(thread) : -1;
}
