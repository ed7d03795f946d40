// SPDX-License-Identifier: MIT
/* Wraps the handlers of glibc's own signals. */

#include "base/libc_signal.h"
#include "base/syscall.h"

struct kernel_sigaction {
	libc_signal_handler *handler;
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

/*
 * Makes @wrapper the handler of @signo unless it is already, and stores libc's in *@original. Returns
 * false if libc has not installed one.
 */
bool libc_signal_wrap(int signo, libc_signal_handler *wrapper, libc_signal_handler **original)
{
	struct kernel_sigaction action = {};

	arch_syscall(SYS_rt_sigaction, signo, 0, (long)&action, KERNEL_SIGSET_SIZE);
	if (!(action.flags & SA_SIGINFO))
		return false;
	/* Another copy of libkgo may have wrapped the wrapper, which must not then call that. */
	if (!kgo_cas(*original, nullptr, action.handler) && kgo_load(*original) != action.handler)
		return true;
	action.handler = wrapper;
	/* The handlers of these edit the context that they interrupt, which must be the program's. */
	action.mask |= 1UL << (KGO_PREEMPT_SIGNAL - 1) | 1UL << (SIGSTKFLT - 1);
	return !arch_syscall(SYS_rt_sigaction, signo, (long)&action, 0, KERNEL_SIGSET_SIZE);
}
