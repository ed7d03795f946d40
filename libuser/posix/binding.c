// SPDX-License-Identifier: MIT
/*
 * Linux delivers every signal, and runs every handler. A virtual thread is normally unbound: its signal
 * mask and alternate stack are only recorded, and its worker blocks all asynchronous signals. To receive
 * a signal, or before a call that reads the mask, it binds: it locks itself to its worker, and gives that
 * its mask, its alternate stack and the signals that were sent to it. It then is a kernel thread in every
 * respect, until a later wait finds that it can unbind.
 *
 * A task of kgo_spawn() always has its real mask. For it, binding only passes on the queued signals.
 */

#include <unistd.h>

#include "posix/binding.h"
#include "base/spinlock.h"
#include "core/critical_section.h"
#include "core/thread.h"

struct pool signal_pool = { .object_size = sizeof(struct queued_signal) };

/* @code is SI_TKILL or SI_QUEUE. Returns 0 or a negative errno. */
int send_to_kernel_thread(pid_t tid, int signo, int code, union sigval value)
{
	siginfo_t info = { .si_signo = signo, .si_code = code };

	if (code == SI_TKILL)
		return arch_syscall(SYS_tgkill, getpid(), tid, signo, 0);
	info.si_pid = getpid();
	info.si_uid = getuid();
	info.si_value = value;
	return arch_syscall(SYS_rt_tgsigqueueinfo, info.si_pid, tid, signo, (long)&info);
}

/* Sends the queued signals to @tid. The caller holds @self->lock. */
static void flush_signals(struct vthread *self, pid_t tid)
{
	while (self->newest_signal) {
		struct queued_signal *oldest = self->newest_signal->next;

		self->newest_signal->next = oldest->next;
		if (oldest == self->newest_signal)
			self->newest_signal = nullptr;
		send_to_kernel_thread(tid, oldest->signo, oldest->code, oldest->value);
		pool_put(&signal_pool, oldest);
	}
	self->requests &= ~REQUEST_BIND;
}

static uint64_t get_worker_mask(void)
{
	return sigset_to_bits(&runtime.worker_sigmask);
}

static void set_kernel_signal_stack(const stack_t *stack, stack_t *old_stack)
{
	arch_syscall(SYS_sigaltstack, (long)stack, (long)old_stack, 0, 0);
}

/* Returns with all signals blocked. @kernel_mask is the worker's mask before the call. */
static void transfer_to_worker(struct vthread *self, uint64_t kernel_mask)
{
	struct machine *m = sched_enter();
	pid_t tid;

	spin_lock(&self->lock);
	/* A kick that is still pending arrives on return from this system call, and is ignored. */
	tid = gettid();
	change_kernel_mask(SIG_BLOCK, CRITICAL_SECTION_MASK);
	if (vthread_is_virtual(self) && !self->bound_tid) {
		/* Keep what a system call in assembly has unblocked. */
		self->signal_mask &= kernel_mask | ~get_worker_mask();
		self->bound_tid = tid;
		self->kick_is_sent = false;
		m->task->thread_locks.by_program++;
	}
	flush_signals(self, tid);
	spin_unlock(&self->lock);
	sched_exit(m);
}

/**
 * vthread_bind() - bind the calling task, which runs the handlers of its pending signals
 * @self: its struct vthread
 * @context: NULL, or in a signal handler the interrupted context, in which the binding takes effect
 *
 * Called outside the critical section. Without @context, a virtual thread must be unbound.
 */
void vthread_bind(struct vthread *self, ucontext_t *context)
{
	uint64_t old_mask;

	self->is_binding = true;
	old_mask = change_kernel_mask(SIG_SETMASK, CRITICAL_SECTION_MASK & ~KICK_SIGNALS);
	/* A kick may have bound it since the caller's test. */
	if (!context && self->bound_tid) {
		self->is_binding = false;
		change_kernel_mask(SIG_SETMASK, old_mask);
		return;
	}
	transfer_to_worker(self, context ? sigset_to_bits(&context->uc_sigmask) : old_mask);
	self->is_binding = false;
	if (context) {
		sigset_set_bits(&context->uc_sigmask, self->signal_mask);
		context->uc_stack = self->signal_stack;
	} else if (vthread_is_virtual(self)) {
		set_kernel_signal_stack(&self->signal_stack, nullptr);
		change_kernel_mask(SIG_SETMASK, self->signal_mask);
	} else {
		change_kernel_mask(SIG_SETMASK, old_mask);
	}
}

/* Makes Linux's view of the caller's signal state the true one, at least until its next wait. */
void bind_caller(void)
{
	if (caller_is_unbound() && !kgo_load(get_current_m()->shared->preempt_disabled))
		vthread_bind(current_vthread, nullptr);
}

/*
 * Unbinds the calling virtual thread, which is not in a signal handler. Returns false if it is pinned,
 * or if Linux holds a signal that it could not give to another worker.
 */
bool vthread_try_unbind(struct vthread *self)
{
	struct machine *m;
	stack_t worker_stack;
	uint64_t mask;
	bool unbinds;

	if (kgo_load(self->is_pinned) || self->fork_depth)
		return false;
	mask = change_kernel_mask(SIG_BLOCK, CRITICAL_SECTION_MASK);
	m = sched_enter();
	worker_stack = m_get_signal_stack(m);
	spin_lock(&self->lock);
	unbinds = !self->is_pinned &&
		  !(get_pending_signals() & (self->sent_signals | WRITE_ERROR_SIGNALS | ~mask));
	if (unbinds) {
		self->signal_mask = mask & BLOCKABLE_SIGNALS;
		/* Pairs with the acquire in try_route_to_thread(). */
		kgo_store_release(self->bound_tid, 0);
		self->sent_signals = 0;
		m->task->thread_locks.by_program--;
		set_kernel_signal_stack(&worker_stack, &self->signal_stack);
	}
	spin_unlock(&self->lock);
	sched_exit(m);
	change_kernel_mask(SIG_SETMASK, unbinds ? get_worker_mask() : mask);
	return unbinds && !self->bound_tid;
}
