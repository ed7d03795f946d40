// SPDX-License-Identifier: MIT
/*
 * Functions that use the state of the calling kernel thread, and need no more than that it be the
 * caller's own: its signal state, which a virtual thread has once it is bound, or the rest, once pinned.
 */

#include <fcntl.h>
#include <sys/resource.h>

#include "posix/descriptor.h"
#include "posix/kernel_state.h"
#include "posix/startup.h"

/*
 * Defines a wrapper that evaluates @preparation, and then jumps to libc's @function with the arguments
 * a, b and so on. It leaves no frame, so @function may be variadic or return twice.
 */
#define DEFINE_WRAPPER(function, preparation) \
	long libc_##function(ARCH_REGISTER_PARAMETERS); \
	WRAPPER long wrap_##function(ARCH_REGISTER_PARAMETERS) \
	{ \
		preparation; \
		[[clang::musttail]] return libc_##function ARCH_REGISTER_ARGUMENTS; \
	} \
	static_assert(true)

/* The new program or process inherits the mask. */
DEFINE_WRAPPER(execl, prepare_for_signal_call());
DEFINE_WRAPPER(execle, prepare_for_signal_call());
DEFINE_WRAPPER(execlp, prepare_for_signal_call());
DEFINE_WRAPPER(execv, prepare_for_signal_call());
DEFINE_WRAPPER(execve, prepare_for_signal_call());
DEFINE_WRAPPER(execveat, prepare_for_signal_call());
DEFINE_WRAPPER(execvp, prepare_for_signal_call());
DEFINE_WRAPPER(execvpe, prepare_for_signal_call());
DEFINE_WRAPPER(fexecve, prepare_for_signal_call());
DEFINE_WRAPPER(popen, prepare_for_signal_call());
DEFINE_WRAPPER(posix_spawn, prepare_for_signal_call());
DEFINE_WRAPPER(posix_spawnp, prepare_for_signal_call());
DEFINE_WRAPPER(system, prepare_for_signal_call());
DEFINE_WRAPPER(wordexp, prepare_for_signal_call());

/* These run no fork handlers. */
DEFINE_WRAPPER(_Fork, prepare_for_clone());
DEFINE_WRAPPER(clone, prepare_for_clone());
DEFINE_WRAPPER(vfork, prepare_for_clone());

/* These read or set the mask, the pending signals or the alternate stack. */
DEFINE_WRAPPER(getcontext, prepare_for_signal_call());
DEFINE_WRAPPER(setcontext, prepare_for_signal_call());
DEFINE_WRAPPER(swapcontext, prepare_for_signal_call());
DEFINE_WRAPPER(sigaltstack, prepare_for_signal_call());
DEFINE_WRAPPER(sigpause, prepare_for_signal_call());
DEFINE_WRAPPER(__xpg_sigpause, prepare_for_signal_call());
DEFINE_WRAPPER(sigpending, prepare_for_signal_call());
DEFINE_WRAPPER(sigtimedwait, prepare_for_signal_call());
DEFINE_WRAPPER(sigwait, prepare_for_signal_call());
DEFINE_WRAPPER(sigwaitinfo, prepare_for_signal_call());

/* A signal for which the caller is the only receiver has to arrive before these return. */
DEFINE_WRAPPER(kill, prepare_for_signal_call());
DEFINE_WRAPPER(killpg, prepare_for_signal_call());
DEFINE_WRAPPER(sigqueue, prepare_for_signal_call());

/* Job control depends on whether the caller blocks SIGTTOU. */
DEFINE_WRAPPER(tcsetattr, prepare_for_signal_call());
DEFINE_WRAPPER(tcsetpgrp, prepare_for_signal_call());

DEFINE_WRAPPER(capset, prepare_for_state_change());
DEFINE_WRAPPER(nice, prepare_for_state_change());
DEFINE_WRAPPER(setfsgid, prepare_for_state_change());
DEFINE_WRAPPER(setfsuid, prepare_for_state_change());
DEFINE_WRAPPER(setns, prepare_for_state_change());
DEFINE_WRAPPER(unshare, prepare_for_state_change());
/* The tracer is a kernel thread. */
DEFINE_WRAPPER(ptrace, prepare_for_state_change());

DEFINE_WRAPPER(chroot, prepare_for_confinement());
DEFINE_WRAPPER(seteuid, prepare_for_confinement());
DEFINE_WRAPPER(setresuid, prepare_for_confinement());
DEFINE_WRAPPER(setreuid, prepare_for_confinement());
DEFINE_WRAPPER(setuid, prepare_for_confinement());

/* These save or restore the mask only if the jump buffer says so. */
DEFINE_WRAPPER(__sigsetjmp, (int)b ? prepare_for_signal_call() : (void)0);
DEFINE_WRAPPER(longjmp, prepare_for_jump((void *)a));
DEFINE_WRAPPER(siglongjmp, prepare_for_jump((void *)a));
DEFINE_WRAPPER(__longjmp_chk, prepare_for_jump((void *)a));

/* These take a thread ID, or 0 for the caller. */
DEFINE_WRAPPER(sched_getaffinity, a = resolve_tid_for_query(a));
DEFINE_WRAPPER(sched_getparam, a = resolve_tid_for_query(a));
DEFINE_WRAPPER(sched_getscheduler, a = resolve_tid_for_query(a));
DEFINE_WRAPPER(sched_setaffinity, a = resolve_tid_for_change(a));
DEFINE_WRAPPER(sched_setparam, a = resolve_tid_for_change(a));
DEFINE_WRAPPER(sched_setscheduler, a = resolve_tid_for_change(a));
DEFINE_WRAPPER(getpriority, b = (int)a == PRIO_PROCESS ? resolve_tid_for_query(b) : b);
DEFINE_WRAPPER(setpriority, b = (int)a == PRIO_PROCESS ? resolve_tid_for_change(b) : b);

/* A descriptor that becomes blocking is worth parking on again. */
DEFINE_WRAPPER(fcntl, (int)b == F_SETFL ? descriptor_clear_hints(a) : (void)0);
DEFINE_WRAPPER(fcntl64, (int)b == F_SETFL ? descriptor_clear_hints(a) : (void)0);
