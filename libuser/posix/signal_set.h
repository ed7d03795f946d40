/* SPDX-License-Identifier: MIT */
/* Sets of signals in Linux's format: one word, with bit 0 for signal 1. */
#ifndef KGO_POSIX_SIGNAL_SET_H
#define KGO_POSIX_SIGNAL_SET_H

#include "base/libc_signal.h"
#include "base/syscall.h"

#define SIGNAL_BIT(signo) (1ULL << ((signo) - 1))

constexpr uint64_t BLOCKABLE_SIGNALS = ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP) |
					 SIGNAL_BIT(SIGCANCEL) | SIGNAL_BIT(SIGSETXID));
/* An asynchronous cancellation must not unwind a critical section either. */
constexpr uint64_t CRITICAL_SECTION_MASK = BLOCKABLE_SIGNALS | SIGNAL_BIT(SIGCANCEL);
/* Linux sends these to the thread whose instruction or system call has caused them. */
constexpr uint64_t FAULT_SIGNALS = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
				   SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);
constexpr uint64_t WRITE_ERROR_SIGNALS = SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGXFSZ);

static inline uint64_t sigset_to_bits(const sigset_t *set)
{
	return set->__val[0];
}

/* Like Linux, this writes only the first word, which is all that a signal frame has. */
static inline void sigset_set_bits(sigset_t *set, uint64_t bits)
{
	set->__val[0] = bits;
}

/* Changes the mask of the calling kernel thread, as sigprocmask() does. Returns the old one. */
static inline uint64_t change_kernel_mask(int how, uint64_t bits)
{
	uint64_t old_bits;

	arch_syscall(SYS_rt_sigprocmask, how, (long)&bits, (long)&old_bits, sizeof(bits));
	return old_bits;
}

/* Returns the blocked signals that are pending for the calling kernel thread or the process. */
static inline uint64_t get_pending_signals(void)
{
	uint64_t bits = 0;

	arch_syscall(SYS_rt_sigpending, (long)&bits, sizeof(bits), 0, 0);
	return bits;
}

#endif
