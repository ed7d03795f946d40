// SPDX-License-Identifier: MIT
/* Sends signals to tasks. binding.c explains how they are delivered. */

#include <unistd.h>

#include "posix/signal_send.h"
#include "base/spinlock.h"
#include "interpose/thread.h"
#include "posix/binding.h"
#include "posix/park.h"
#include "posix/request.h"
#include "posix/signal_action.h"
#include "posix/thread_id.h"

/* Makes the unbound @thread bind, if need be by a signal. The caller holds @thread->lock. */
static void request_bind(struct machine *m, struct vthread *thread, enum signal_effect effect)
{
	vthread_post_request(m, thread, REQUEST_BIND);
	if (effect == EFFECT_NONE || thread->run_state != RUN_RUNNING || thread->kick_is_sent ||
	    thread == current_vthread)
		return;
	thread->kick_is_sent = true;
	signal_send_kick(thread_get_kernel_tid(thread->native), effect);
}

/* The caller holds @thread->lock. Returns 0 or -EAGAIN. */
static int queue_signal(struct vthread *thread, int signo, int code, union sigval value)
{
	struct queued_signal *newest = thread->newest_signal, *added;

	/* Linux would merge these too. */
	if (newest && newest->signo == signo && signo < SIGCANCEL)
		return 0;
	added = pool_get(&signal_pool);
	if (!added)
		return -EAGAIN;
	*added = (struct queued_signal){ newest ? newest->next : added, signo, code, value, {} };
	if (newest)
		newest->next = added;
	thread->newest_signal = added;
	return 0;
}

/* Sends the valid @signo to @thread, of @handle. Returns 0, a negative errno, or LEAVE_TO_KERNEL. */
static int vthread_send_signal(struct vthread *thread, pthread_t handle, int signo, int code,
			       union sigval value)
{
	enum signal_effect effect = signal_get_effect(signo);
	struct section section;
	int err = 0;

	if (signo == SIGKILL || signo == SIGSTOP)
		return call_libc(kill(getpid(), signo));
	section = section_enter();
	spin_lock(&thread->lock);
	if (thread->bound_tid) {
		err = send_to_kernel_thread(thread->bound_tid, signo, code, value);
	} else if (!vthread_is_virtual(thread) && thread->run_state == RUN_RUNNING) {
		/* It cannot park in a wrapper, and leave the signal to another task, without the lock. */
		pid_t tid = thread == get_self() ? 0 : thread_get_kernel_tid(handle);

		err = tid ? send_to_kernel_thread(tid, signo, code, value) : LEAVE_TO_KERNEL;
	} else if (thread->run_state != RUN_EXITED) {
		bool is_blocked = thread->signal_mask & SIGNAL_BIT(signo);

		if (is_blocked || effect != EFFECT_NONE) {
			err = queue_signal(thread, signo, code, value);
			request_bind(section.m, thread, is_blocked ? EFFECT_NONE : effect);
		}
	}
	if (thread->bound_tid || thread->newest_signal)
		__atomic_fetch_or(&thread->sent_signals, SIGNAL_BIT(signo), __ATOMIC_RELAXED);
	spin_unlock(&thread->lock);
	section_exit(section);
	return err;
}

struct routing {
	int signo;
	bool includes_running;
};

static bool thread_accepts(struct vthread *thread, const struct routing *routing)
{
	enum run_state state = kgo_load(thread->run_state);

	return (state == RUN_WAITING || (state == RUN_RUNNING && routing->includes_running)) &&
	       kgo_load(thread->magic) && !kgo_load(thread->bound_tid) &&
	       !(kgo_load(thread->signal_mask) & SIGNAL_BIT(routing->signo));
}

static bool try_route_to_thread(void *object, void *arg)
{
	struct routing *routing = arg;
	struct vthread *thread = object;
	enum signal_effect effect;
	struct section section;
	bool accepts;

	/* A bound thread may be about to unbind, without having seen the signal. */
	if (!kgo_load_acquire(thread->bound_tid) && !thread_accepts(thread, routing))
		return false;
	effect = signal_get_effect(routing->signo);
	section = section_enter();
	spin_lock(&thread->lock);
	accepts = thread_accepts(thread, routing);
	if (accepts)
		request_bind(section.m, thread, effect);
	spin_unlock(&thread->lock);
	section_exit(section);
	return accepts;
}

/* Binds a thread that does not block @signo, which is pending for the process. Linux does the rest. */
void route_process_signal(int signo)
{
	/* A parked thread is preferable, since a kick that comes too late interrupts a call. */
	if (!pool_find(&vthread_pool, try_route_to_thread, &(struct routing){ signo, false }))
		pool_find(&vthread_pool, try_route_to_thread, &(struct routing){ signo, true });
}

static bool is_sendable(int signo)
{
	return signo >= 0 && signo < _NSIG && (signo < SIGCANCEL || signo >= SIGRTMIN);
}

/* Returns 0 or an errno, or LEAVE_TO_KERNEL if @handle is for libc. */
static int send_to_handle(pthread_t handle, int signo, int code, union sigval value)
{
	struct vthread *thread = vthread_find(handle);
	int err;

	if (!thread || (!vthread_is_virtual(thread) && (!signo || caller_is_in_critical_section())))
		return LEAVE_TO_KERNEL;
	if (!is_sendable(signo))
		return EINVAL;
	/* As in libkgo, for code that was linked before glibc 2.34 and polls for ESRCH. */
	if (!signo)
		return kgo_load(thread->run_state) == RUN_EXITED ? ESRCH : 0;
	err = vthread_send_signal(thread, handle, signo, code, value);
	return err == LEAVE_TO_KERNEL ? err : -err;
}

WRAPPER int wrap_pthread_kill(pthread_t handle, int signo)
{
	int err = send_to_handle(handle, signo, SI_TKILL, (union sigval){});

	return err == LEAVE_TO_KERNEL ? pthread_kill(handle, signo) : err;
}

WRAPPER int wrap_pthread_sigqueue(pthread_t handle, int signo, const union sigval value)
{
	int err = send_to_handle(handle, signo, SI_QUEUE, value);

	return err == LEAVE_TO_KERNEL ? pthread_sigqueue(handle, signo, value) : err;
}

WRAPPER int wrap_raise(int signo)
{
	if (!current_vthread || !signo || caller_is_vfork_child() ||
	    caller_is_in_critical_section())
		return raise(signo);
	return set_errno_from_result(-wrap_pthread_kill((pthread_t)current_vthread, signo));
}

int wrap_tgkill(pid_t pid, pid_t tid, int signo)
{
	struct vthread *thread = vthread_find_by_tid(tid);

	if (!thread || pid != getpid())
		return tgkill(pid, tid, signo);
	return set_errno_from_result(-wrap_pthread_kill((pthread_t)thread, signo));
}
