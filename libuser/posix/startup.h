/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_STARTUP_H
#define KGO_POSIX_STARTUP_H

#include "base/compiler.h"

/* The size of a thread's stack if its attributes have none; valid once the runtime has started. */
extern size_t libc_default_stack_size;

bool threads_are_tasks(void);
void prepare_for_confinement(void);
bool start_runtime_for_threads(void);

#endif
