// SPDX-License-Identifier: MIT
/* Detects code that runs trampolines on its stack, as the nested functions of GNU C do. */

#include <link.h>

#include "base/executable_stack.h"

static int object_requests_executable_stack(struct dl_phdr_info *object, size_t, void *)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type == PT_GNU_STACK)
			return object->dlpi_phdr[i].p_flags & PF_X;
	}
	return 0;
}

/* Returns whether the program or one of its loaded libraries is linked with -z execstack. */
bool executable_stack_is_requested(void)
{
	return dl_iterate_phdr(object_requests_executable_stack, nullptr);
}
