// SPDX-License-Identifier: MIT
/*
 * Signal actions. Linux calls dispatch_signal() in place of each of the program's handlers. That records
 * that the thread is in a handler, where it must not park, and that its current call was interrupted.
 *
 * The workers of virtual threads cannot block the signals that a thread causes itself, nor the kicks. If
 * one of those finds an unbound thread, dispatch_signal() binds it and sends the signal again. Linux then
 * applies the thread's own mask and alternate stack.
 */

#include <unistd.h>

#include "posix/signal_action.h"
#include "core/device.h"
#include "posix/binding.h"
#include "posix/request.h"
#include "posix/signal_mask.h"

constexpr uint64_t IGNORED_BY_DEFAULT =
	SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
/* While threads are tasks, these have a handler even if the program's action is the default. */
constexpr uint64_t INTERCEPTED_SIGNALS = WRITE_ERROR_SIGNALS | KICK_SIGNALS;

/* The program's action, valid while Linux has dispatch_signal() in its place. */
static struct action {
	signal_action_fn *handler;
	int flags;
	uint64_t mask;
} actions[_NSIG];

static bool is_taken_over;
/* The signals for which siginterrupt() has turned off the SA_RESTART of signal(). */
static uint64_t interrupting_signals;

static void dispatch_signal(int signo, siginfo_t *info, void *context);

static bool is_function(signal_action_fn *handler)
{
	return (void *)handler != (void *)SIG_DFL && (void *)handler != (void *)SIG_IGN;
}

/* Whether @handler is the runtime's, which the program has saved and now restores. */
static bool is_own_function(signal_action_fn *handler)
{
	[[gnu::visibility("hidden")]] extern const char __ehdr_start[], __etext[];

	return (const char *)handler >= __ehdr_start && (const char *)handler < __etext;
}

static bool is_intercepted(int signo)
{
	return kgo_load(is_taken_over) && (SIGNAL_BIT(signo) & INTERCEPTED_SIGNALS);
}

static bool is_kick_signal(int signo)
{
	return is_intercepted(signo) && (SIGNAL_BIT(signo) & KICK_SIGNALS);
}

static bool needs_dispatch(int signo, signal_action_fn *handler)
{
	if (is_function(handler))
		return !is_own_function(handler);
	/* SIG_IGN has to survive an exec. */
	return is_intercepted(signo) &&
	       ((void *)handler == (void *)SIG_DFL || (SIGNAL_BIT(signo) & KICK_SIGNALS));
}

/* Returns 0, or -1 with errno set. */
static int get_action(int signo, struct sigaction *action)
{
	if (sigaction(signo, nullptr, action))
		return -1;
	if (action->sa_sigaction != dispatch_signal &&
	    !(signo == KGO_PREEMPT_SIGNAL && is_intercepted(signo)))
		return 0;
	action->sa_sigaction = kgo_load(actions[signo].handler);
	action->sa_flags = kgo_load(actions[signo].flags) | (action->sa_flags & ARCH_SA_RESTORER);
	sigset_set_bits(&action->sa_mask, kgo_load(actions[signo].mask));
	return 0;
}

static void record_action(int signo, const struct sigaction *action)
{
	kgo_store(actions[signo].flags, action->sa_flags);
	kgo_store(actions[signo].mask, sigset_to_bits(&action->sa_mask) & BLOCKABLE_SIGNALS);
	kgo_store(actions[signo].handler, action->sa_sigaction);
}

/* get_action() has accepted @signo. Returns as that does. */
static int set_action(int signo, const struct sigaction *action)
{
	struct sigaction substitute = *action;

	/* A child of vfork() shares the table with its parent. */
	if (!needs_dispatch(signo, action->sa_sigaction) || caller_is_vfork_child())
		return sigaction(signo, action, nullptr);
	record_action(signo, action);
	if (signo == KGO_PREEMPT_SIGNAL && is_intercepted(signo))
		return 0;
	substitute.sa_sigaction = dispatch_signal;
	/* Linux would reset the handler for a delivery that is only going to be repeated. */
	substitute.sa_flags = (action->sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
	if (is_kick_signal(signo)) {
		substitute.sa_flags = SA_SIGINFO | SA_ONSTACK;
		sigset_set_bits(&substitute.sa_mask, CRITICAL_SECTION_MASK);
	}
	return sigaction(signo, &substitute, nullptr);
}

enum signal_effect signal_get_effect(int signo)
{
	PRESERVE_ERRNO;
	struct sigaction action;

	if (get_action(signo, &action) || action.sa_handler == SIG_IGN)
		return EFFECT_NONE;
	if (action.sa_handler == SIG_DFL)
		return SIGNAL_BIT(signo) & IGNORED_BY_DEFAULT ? EFFECT_NONE : EFFECT_RESTARTS_CALLS;
	return action.sa_flags & SA_RESTART ? EFFECT_RESTARTS_CALLS : EFFECT_INTERRUPTS_CALLS;
}

/* Ends the process, as the default action of each signal that can get here does. */
static void take_default_action(int signo)
{
	sigaction(signo, &(struct sigaction){ .sa_handler = SIG_DFL }, nullptr);
	change_kernel_mask(SIG_UNBLOCK, SIGNAL_BIT(signo));
	send_to_kernel_thread(gettid(), signo, SI_TKILL, (union sigval){});
}

static void run_handler(int signo, siginfo_t *info, void *context)
{
	signal_action_fn *handler = kgo_load(actions[signo].handler);
	int flags = kgo_load(actions[signo].flags);
	struct vthread *self = get_self();
	bool is_nested = vthread_is_in_handler(self);
	enum interruption earlier = self->interruption;
	uint64_t main_mask = kgo_load(main_thread_mask);

	if (!is_function(handler)) {
		if ((void *)handler == (void *)SIG_DFL && !(SIGNAL_BIT(signo) & IGNORED_BY_DEFAULT))
			take_default_action(signo);
		return;
	}
	if (flags & SA_RESETHAND)
		call_libc(set_action(signo, &(struct sigaction){ .sa_flags = flags }));
	if (!is_nested)
		self->handler_frame = __builtin_frame_address(0);
	/* A handler without SA_SIGINFO ignores the other two arguments. */
	handler(signo, info, context);
	if (!is_nested)
		self->handler_frame = nullptr;
	if (self->is_main_thread)
		kgo_store(main_thread_mask, main_mask);
	self->interruption =
		max(earlier, flags & SA_RESTART ? INTERRUPTED_WITH_RESTART : INTERRUPTED);
}

/* Makes the virtual thread that runs on @tid bind. It interrupts a system call as @effect does. */
void signal_send_kick(pid_t tid, enum signal_effect effect)
{
	send_to_kernel_thread(
		tid, effect == EFFECT_INTERRUPTS_CALLS ? KICK_WITHOUT_RESTART : KICK_WITH_RESTART,
		SI_QUEUE, (union sigval){ .sival_ptr = actions });
}

static bool is_kick(int signo, const siginfo_t *info)
{
	/* At RLIMIT_SIGPENDING, Linux delivers a signal without its sender and value. */
	return is_kick_signal(signo) &&
	       (info->si_code == SI_QUEUE ?
			info->si_value.sival_ptr == actions :
			info->si_code == SI_USER && !info->si_pid && !info->si_uid);
}

/* Whether @context has the worker's signal state, as it may if a nested handler has bound. */
static bool is_worker_context(const ucontext_t *context)
{
	struct machine *m = get_current_m();

	return kgo_load(is_taken_over) && m &&
	       (!get_self()->bound_tid || context->uc_stack.ss_sp == m->thread.stack);
}

/* A thread that cannot bind here tests its requests before it returns to the program. */
static bool caller_can_bind(void)
{
	struct vthread *self = current_vthread;

	return self && self->run_state == RUN_RUNNING && !self->is_binding &&
	       !caller_is_in_critical_section();
}

static void handle_kick(ucontext_t *context)
{
	if (is_worker_context(context) && caller_can_bind() &&
	    (kgo_load(current_vthread->requests) & REQUEST_BIND))
		vthread_bind(current_vthread, context);
}

/* Returns false if the handler is to run in this @context after all. */
static bool redeliver_signal(int signo, siginfo_t *info, ucontext_t *context)
{
	if (caller_can_bind()) {
		vthread_bind(current_vthread, context);
		/* Only abort() raises this without binding, and it overrides the mask. */
		if (signo == SIGABRT && info->si_code == SI_TKILL)
			sigdelset(&context->uc_sigmask, signo);
		__atomic_fetch_or(&current_vthread->sent_signals, SIGNAL_BIT(signo),
				  __ATOMIC_RELAXED);
		arch_syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signo, (long)info);
		return true;
	}
	if ((SIGNAL_BIT(signo) & FAULT_SIGNALS) && info->si_code > 0)
		return false;
	/* It was sent to the process, and the worker runs none of the program's threads. */
	return signo != SIGABRT &&
	       !send_to_kernel_thread(getpid(), signo, SI_TKILL, (union sigval){});
}

/* The action of a kick's signal blocks all others, so this applies the program's mask itself. */
static void restore_handler_mask(int signo, const ucontext_t *context)
{
	uint64_t mask = sigset_to_bits(&context->uc_sigmask) | kgo_load(actions[signo].mask);

	if (!(kgo_load(actions[signo].flags) & SA_NODEFER))
		mask |= SIGNAL_BIT(signo);
	change_kernel_mask(SIG_SETMASK, mask);
}

static void dispatch_signal(int signo, siginfo_t *info, void *context)
{
	if (is_kick(signo, info)) {
		handle_kick(context);
	} else if (!is_worker_context(context) || !redeliver_signal(signo, info, context)) {
		if (is_kick_signal(signo))
			restore_handler_mask(signo, context);
		run_handler(signo, info, context);
	}
}

/* Called by handle_preemption(), with a NULL @info after a preemption, which may hide a kick. */
void signal_handle_shared_with_preemption(siginfo_t *info, ucontext_t *context)
{
	if (info)
		dispatch_signal(KGO_PREEMPT_SIGNAL, info, context);
	else
		handle_kick(context);
}

static void set_taken_over(bool value)
{
	struct sigaction program_actions[_NSIG];

	for (int signo = 1; signo < _NSIG; signo++) {
		if (SIGNAL_BIT(signo) & INTERCEPTED_SIGNALS)
			get_action(signo, &program_actions[signo]);
	}
	kgo_store(is_taken_over, value);
	for (int signo = 1; signo < _NSIG; signo++) {
		if (SIGNAL_BIT(signo) & INTERCEPTED_SIGNALS)
			set_action(signo, &program_actions[signo]);
	}
}

/* Called before the runtime of the virtual threads starts. */
void signal_actions_take_over(void)
{
	set_taken_over(true);
}

/* Called when that runtime no longer exists. */
void signal_actions_give_back(void)
{
	set_taken_over(false);
}

WRAPPER int wrap_sigaction(int signo, const struct sigaction *action, struct sigaction *old_action)
{
	struct sigaction old;

	if (get_action(signo, &old) || (action && set_action(signo, action)))
		return -1;
	if (old_action)
		*old_action = old;
	return 0;
}

static sighandler_t set_handler(int signo, sighandler_t handler, int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	if (handler == SIG_ERR) {
		errno = EINVAL;
		return SIG_ERR;
	}
	return wrap_sigaction(signo, &action, &action) ? SIG_ERR : action.sa_handler;
}

WRAPPER sighandler_t wrap_signal(int signo, sighandler_t handler)
{
	bool interrupts =
		signo > 0 && signo < _NSIG && (kgo_load(interrupting_signals) & SIGNAL_BIT(signo));

	return set_handler(signo, handler, interrupts ? 0 : SA_RESTART);
}

WRAPPER sighandler_t wrap_bsd_signal(int signo, sighandler_t handler)
{
	return wrap_signal(signo, handler);
}

WRAPPER sighandler_t wrap_sysv_signal(int signo, sighandler_t handler)
{
	return set_handler(signo, handler, SA_RESETHAND | SA_NODEFER);
}

/* The name of signal() in strict ISO C. */
WRAPPER sighandler_t wrap___sysv_signal(int signo, sighandler_t handler)
{
	return wrap_sysv_signal(signo, handler);
}

WRAPPER int wrap_sigignore(int signo)
{
	return set_handler(signo, SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

WRAPPER sighandler_t wrap_sigset(int signo, sighandler_t disposition)
{
	struct sigaction action = { .sa_handler = disposition };
	bool is_hold = disposition == SIG_HOLD;
	uint64_t old_mask;

	if (wrap_sigaction(signo, is_hold ? nullptr : &action, &action))
		return SIG_ERR;
	old_mask = change_signal_mask_bits(is_hold ? SIG_BLOCK : SIG_UNBLOCK, SIGNAL_BIT(signo));
	return old_mask & SIGNAL_BIT(signo) ? SIG_HOLD : action.sa_handler;
}

WRAPPER int wrap_siginterrupt(int signo, int interrupts)
{
	struct sigaction action;

	if (get_action(signo, &action))
		return -1;
	if (interrupts)
		__atomic_fetch_or(&interrupting_signals, SIGNAL_BIT(signo), __ATOMIC_RELAXED);
	else
		__atomic_fetch_and(&interrupting_signals, ~SIGNAL_BIT(signo), __ATOMIC_RELAXED);
	action.sa_flags = (action.sa_flags & ~SA_RESTART) | (interrupts ? 0 : SA_RESTART);
	return set_action(signo, &action);
}
