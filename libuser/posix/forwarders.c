// SPDX-License-Identifier: MIT
/* Defines libc_NAME() for each wrapper, as a jump to the next definition of NAME; see wrapper.h. */

#include <dlfcn.h>

#include "base/syscall.h"

typedef long (*untyped_function_t)(ARCH_REGISTER_PARAMETERS);

[[gnu::noinline]] static untyped_function_t resolve(untyped_function_t *function, const char *name)
{
	PRESERVE_ERRNO;

	kgo_store(*function, (untyped_function_t)dlsym(RTLD_NEXT, name));
	return kgo_load(*function);
}

/*
 * A constructor resolves each function, since dlsym() is not async-signal-safe. Another library's
 * constructor, or a replacement of malloc(), may call earlier.
 */
#define FORWARD(name) \
	static untyped_function_t next_##name; \
\
	[[gnu::constructor(101)]] static void resolve_##name(void) \
	{ \
		resolve(&next_##name, #name); \
	} \
\
	[[gnu::weak]] long libc_##name(ARCH_REGISTER_PARAMETERS) \
	{ \
		untyped_function_t next = kgo_load(next_##name) ?: resolve(&next_##name, #name); \
\
		[[clang::musttail]] return next ARCH_REGISTER_ARGUMENTS; \
	}

/* rules.mk generates a line FORWARD(NAME) for each wrapper. */
#include "wrapper_list.inc"
