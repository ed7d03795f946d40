/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_KERNEL_STATE_H
#define KGO_POSIX_KERNEL_STATE_H

#include <sys/types.h>

#include "posix/wrapper.h"

void prepare_for_signal_call(void);
void prepare_for_jump(const void *buffer);
void prepare_for_clone(void);
void prepare_for_state_change(void);
pid_t resolve_tid_for_query(pid_t tid);
pid_t resolve_tid_for_change(pid_t tid);
WRAPPER int wrap_prctl(int option, unsigned long a, unsigned long b, unsigned long c,
		       unsigned long d);

#endif
