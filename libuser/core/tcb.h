/* SPDX-License-Identifier: MIT */
/* The thread control block of each warm stack, which makes a task a thread to libc. */
#ifndef KGO_CORE_TCB_H
#define KGO_CORE_TCB_H

#include "base/tcb_layout.h"
#include "core/m.h"
#include "core/stack.h"

/* The task whose TCB this variable is in. It is NULL in the TCB of a thread. */
extern thread_local struct task *tcb_owner;

char *tcb_get_bottom(char *top);
bool tcb_create(struct machine *m);
void tcb_reset(void);
struct stack_bounds tcb_get_stack(const struct task *task);
void tcb_adopt(struct task *task);
bool tcb_needs_destructors(struct task *task);
bool tcb_is_cancelled(const struct task *task);
void tcb_destroy(struct task *task);
void *tcb_get_native_pointer(void);

/* Returns @variable, one of the library's thread-local ones, of the TCB at @thread_pointer. */
#define tcb_variable(thread_pointer, variable) \
	tcb_field(typeof(variable), thread_pointer, tcb_get_offset(&(variable)))

static inline void tcb_set_thread_pointer(void *thread_pointer)
{
	arch_set_thread_pointer(thread_pointer, tcb_layout.thread_pointer_is_writable);
}

/*
 * Changes the thread pointer from @from to @to. The worker words, of which current_m is the first,
 * are copied beforehand, so that a signal handler finds the right M in either TCB.
 */
static __always_inline void tcb_switch(void *from, void *to)
{
#pragma GCC unroll 3
	for (size_t i = 0; i < TCB_MAX_WORKER_WORDS; i++) {
		ptrdiff_t offset = tcb_layout.worker_words[i];

		tcb_field(uintptr_t, to, offset) = tcb_field(uintptr_t, from, offset);
	}
	tcb_set_thread_pointer(to);
}

#endif
