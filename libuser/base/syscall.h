/* SPDX-License-Identifier: MIT */
/* Wrappers that call libc without changing the program's errno. */
#ifndef KGO_BASE_SYSCALL_H
#define KGO_BASE_SYSCALL_H

#include <signal.h>
#include <sys/syscall.h>

#include "base/compiler.h"

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

/* Saves errno, and restores it when the enclosing block exits. */
#define PRESERVE_ERRNO \
	[[gnu::cleanup(restore_errno), maybe_unused]] const int preserved_errno__ = errno

/* Evaluates to the result of @call, or to the negative errno if that is -1. Preserves errno. */
#define call_libc(call) \
	({ \
		PRESERVE_ERRNO; \
		long result__ = (long)(call); \
		result__ == -1 ? -errno : result__; \
	})

/* Evaluates to the result of @call, a libc call that returns a pointer. Preserves errno. */
#define call_allocator(call) \
	({ \
		PRESERVE_ERRNO; \
		call; \
	})

/* The bytes of a sigset_t that Linux reads and writes. */
constexpr size_t KERNEL_SIGSET_SIZE = 8;

#endif
