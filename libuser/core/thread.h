/* SPDX-License-Identifier: MIT */
#ifndef KGO_CORE_THREAD_H
#define KGO_CORE_THREAD_H

#include <signal.h>

#include "core/m.h"

/* A worker thread's stack is divided into the system stack and the alternate signal stack. */
constexpr int SYSTEM_STACK_SIZE = 128 << 10;
constexpr int SIGNAL_STACK_SIZE = 128 << 10;

stack_t m_get_signal_stack(const struct machine *m);
int thread_create_with_stack_size(struct thread *thread, size_t usable_size, void *(*fn)(void *),
				  void *arg);
int thread_create(struct thread *thread, void *(*fn)(void *), void *arg);
bool thread_prepare_stack(struct thread *thread);
void thread_free_stack(struct thread *thread);
void thread_join(struct thread *thread);

#endif
