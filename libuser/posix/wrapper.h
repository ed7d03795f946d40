/* SPDX-License-Identifier: MIT */
/*
 * In the sources of libkgo-posix, read() is libc's function and wrap_read() is the one that the program
 * calls. rules.mk renames both after it has combined this directory with the rest of the library:
 *
 *	wrap_read	becomes read
 *	read		becomes libc_read, which forwarders.c defines unless libuser/interpose/ does
 *
 * So the runtime's own calls of libc never reach a wrapper.
 */
#ifndef KGO_POSIX_WRAPPER_H
#define KGO_POSIX_WRAPPER_H

#include "base/compiler.h"

#define WRAPPER __attribute__((visibility("default")))

/* Converts @result, which may be a negative errno, to libc's convention. */
static inline long set_errno_from_result(long result)
{
	if (likely(result >= 0))
		return result;
	errno = -result;
	return -1;
}

[[noreturn]] void __chk_fail(void);

/* The check of _FORTIFY_SOURCE, in the functions whose names end with _chk. */
static inline void check_capacity(size_t size, size_t capacity)
{
	if (unlikely(size > capacity))
		__chk_fail();
}

#endif
