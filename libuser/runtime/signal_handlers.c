// SPDX-License-Identifier: MIT
/*
 * The handlers of KGO_PREEMPT_SIGNAL and SIGSEGV. A signal that is neither a preemption nor a stack
 * overflow is forwarded to the program's handler.
 */

#include <signal.h>

#include "runtime/signal_handlers.h"
#include "base/libc_signal.h"
#include "core/critical_section.h"
#include "core/device.h"
#include "core/g_table.h"
#include "core/log.h"
#include "core/runtime_state.h"
#include "core/stack.h"
#include "core/task_name.h"
#include "runtime/backtrace.h"
#include "runtime/fatal_signal.h"

/* The kernel may fail to push a signal frame if fewer than this many stack bytes remain. */
constexpr int MAX_SIGNAL_FRAME_SIZE = 16 << 10;

struct intercepted_signal {
	int signo;
	signal_action_fn *handler;
	struct sigaction old; /* the program's action */
};

static void handle_fault(int signo, siginfo_t *info, void *context);

static struct intercepted_signal preempt_signal = { .signo = KGO_PREEMPT_SIGNAL,
						    .handler = handle_preemption };
static struct intercepted_signal fault_signal = { .signo = SIGSEGV, .handler = handle_fault };

/*
 * Calls the program's handler with the mask and flags that it requested. Returns false if there is
 * none.
 */
static bool forward_signal(struct intercepted_signal *intercepted, siginfo_t *info,
			   ucontext_t *context)
{
	struct sigaction old = intercepted->old;
	sigset_t mask;

	if (old.sa_handler == SIG_DFL || old.sa_handler == SIG_IGN)
		return false;
	/*
	 * The program's handler may chain back to this one, which it saved during an earlier
	 * runtime. Detect that recursion by marking @uc_link, which the kernel ignores.
	 */
	if (context->uc_link == context)
		return false;
	context->uc_link = context;
	if (old.sa_flags & SA_RESETHAND)
		intercepted->old.sa_handler = SIG_DFL;
	sigorset(&mask, &context->uc_sigmask, &old.sa_mask);
	if (!(old.sa_flags & SA_NODEFER))
		sigaddset(&mask, intercepted->signo);
	pthread_sigmask(SIG_SETMASK, &mask, nullptr);
	if (old.sa_flags & SA_SIGINFO)
		old.sa_sigaction(intercepted->signo, info, context);
	else
		old.sa_handler(intercepted->signo);
	return true;
}

/*
 * Blocks until the M has a P again, after the module has revoked it. The task stays on this thread,
 * so the locks and thread-local state of libc remain valid.
 */
void handle_preemption(int, siginfo_t *info, void *context)
{
	struct machine *m = get_current_m();
	bool is_preemption = m && kgo_load(m->shared->signalled);

	if (is_preemption) {
		kgo_store(m->shared->signalled, 0);
		sched_exit(sched_enter());
	}
	if (extension_handles_signals())
		runtime.extension->handle_signal(is_preemption ? nullptr : info, context);
	else if (!is_preemption)
		forward_signal(&preempt_signal, info, context);
}

/*
 * Returns whether the SIGSEGV in @info is an access to the guard region of @g, or a failure of the
 * kernel (SI_KERNEL) to push a signal frame on its stack.
 */
static bool is_stack_overflow(struct g *g, const siginfo_t *info, const ucontext_t *context)
{
	struct stack_bounds stack = stack_get_bounds(g);
	char *sp = (char *)arch_get_signal_sp(context), *address = info->si_addr;

	if (info->si_code == SI_KERNEL)
		return sp >= stack.guard && sp < stack.bottom + min(MAX_SIGNAL_FRAME_SIZE,
								    (stack.top - stack.bottom) / 4);
	return info->si_code > 0 && address >= stack.guard && address < stack.bottom;
}

/*
 * Returns the G whose stack overflowed, or 0. During a context switch @m->task is already the next
 * task, so inside the critical section it searches all Gs.
 */
static uint32_t find_overflowed_g(struct machine *m, const siginfo_t *info,
				  const ucontext_t *context)
{
	uint32_t count =
		kgo_load(m->shared->preempt_disabled) ? kgo_load_acquire(g_table.count) : 0;

	if (m->task->g && is_stack_overflow(m->task->g, info, context))
		return m->task->index;
	for (uint32_t index = 1; index < count; index++) {
		if (is_stack_overflow(g_lookup(index), info, context))
			return index;
	}
	return 0;
}

static bool is_execution_fault(const siginfo_t *info, const ucontext_t *context)
{
	return info->si_code == SEGV_ACCERR &&
	       (uintptr_t)info->si_addr == arch_get_signal_pc(context);
}

static void handle_fault(int signo, siginfo_t *info, void *context)
{
	struct machine *m = get_current_m();
	uint32_t index;

	if (is_execution_fault(info, context) && stacks_handle_execution_fault(info->si_addr))
		return;
	index = m ? find_overflowed_g(m, info, context) : 0;
	if (index) {
		char label[TASK_LABEL_SIZE];

		task_format_label(label, index);
		log_message(
			"stack overflow in %s, which has %zu KiB: raise KGO_STACK_SIZE, or stack_size in its kgo_attr or in the kgo_config",
			label, stack_class_to_size(g_get_stack_class(g_lookup(index))) >> 10);
		backtrace_log_interrupted_frames();
	} else if (forward_signal(&fault_signal, info, context) ||
		   (info->si_code <= 0 && fault_signal.old.sa_handler == SIG_IGN)) {
		return;
	}
	fatal_signal_terminate(signo, info->si_code > 0);
}

static void install_handler(struct intercepted_signal *intercepted)
{
	struct sigaction action = {
		.sa_sigaction = intercepted->handler,
		.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART,
	};

	/*
	 * A preempted thread can stay in the handler for long, so let other threads take the
	 * signals.
	 */
	sigfillset(&action.sa_mask);
	/* An asynchronous cancellation must not unwind the handler either. libc omits this signal. */
	action.sa_mask.__val[0] |= 1UL << (SIGCANCEL - 1);
	sigaction(intercepted->signo, &action, &intercepted->old);
	sigdelset(&runtime.worker_sigmask, intercepted->signo);
}

/* Restores the program's action, unless the program has installed another since. */
static void restore_handler(struct intercepted_signal *intercepted)
{
	struct sigaction current;

	if (!sigaction(intercepted->signo, nullptr, &current) &&
	    current.sa_sigaction == intercepted->handler)
		sigaction(intercepted->signo, &intercepted->old, nullptr);
}

/*
 * Also sets runtime.worker_sigmask to the caller's mask, with the two intercepted signals
 * unblocked.
 */
void signal_handlers_install(void)
{
	pthread_sigmask(SIG_BLOCK, nullptr, &runtime.worker_sigmask);
	backtrace_init();
	install_handler(&preempt_signal);
	if (extension_handles_signals())
		return;
	install_handler(&fault_signal);
	fatal_signals_install();
}

void signal_handlers_restore(void)
{
	restore_handler(&preempt_signal);
	restore_handler(&fault_signal);
	fatal_signals_restore();
}
