/* SPDX-License-Identifier: MIT */
/*
 * The layout of a thread control block (TCB): glibc's thread descriptor, struct pthread, together
 * with the static thread-local storage. The thread pointer register points into it.
 */
#ifndef KGO_BASE_TCB_LAYOUT_H
#define KGO_BASE_TCB_LAYOUT_H

#include "base/compiler.h"

constexpr size_t TCB_MAX_SELF_POINTERS = 16;
constexpr size_t TCB_MAX_WORKER_WORDS = 3;

/* Bits of the descriptor's cancelhandling field. */
constexpr int TCB_CANCEL_DISABLED = 0x01;
constexpr int TCB_CANCEL_ASYNCHRONOUS = 0x02;
constexpr int TCB_CANCEL_REQUESTED = 0x04 | 0x08;
constexpr int TCB_SETXID_PENDING = 0x40;

/* A link of glibc's list of threads. */
struct tcb_link {
	struct tcb_link *next, *prev;
};

struct tcb_region {
	ptrdiff_t offset;
	size_t size;
	uintptr_t *initial_words; /* a copy from a thread that had just started */
};

/* Each offset is in bytes from the thread pointer. */
struct tcb_layout {
	/*
	 * Words that belong to the worker thread and not to the task, and are copied at each switch:
	 * the cache and arena of malloc(), or a sanitizer's record of the thread. Entry 0 is
	 * the caller's of tcb_layout_probe(), and unused entries repeat it.
	 */
	ptrdiff_t worker_words[TCB_MAX_WORKER_WORDS];
	size_t worker_word_count;
	bool thread_pointer_is_writable;

	ptrdiff_t start; /* of the whole TCB */
	size_t size, alignment;
	struct tcb_region descriptor;
	struct tcb_region libc_variables; /* the TLS segment that contains errno */

	ptrdiff_t tid, link, cancelhandling, robust_list;
	ptrdiff_t stack; /* two words: the stack's lowest address, and its size */
	ptrdiff_t errno_variable;
	ptrdiff_t rseq; /* libc has this area even where it has not registered it */
	ptrdiff_t random_state; /* the state of the vDSO's getrandom(), or 0 before glibc 2.41 */

	/* Words that point into the TCB itself. */
	struct {
		ptrdiff_t offset, target;
	} self_pointers[TCB_MAX_SELF_POINTERS];
	size_t self_pointer_count;

	/* The dynamic loader's functions. */
	void *(*allocate_tls)(void *thread_pointer);
	void (*deallocate_tls)(void *thread_pointer, bool free_tcb);
};

extern struct tcb_layout tcb_layout;

const char *tcb_layout_look_up(void);
const char *tcb_layout_probe(char *stack, size_t stack_size, ptrdiff_t first_worker_word);
void tcb_layout_free(void);

/* An lvalue of @type at @offset from @thread_pointer. */
#define tcb_field(type, thread_pointer, offset) (*(type *)((char *)(thread_pointer) + (offset)))

/* The offset of @address, which is in the caller's TCB. */
static inline ptrdiff_t tcb_get_offset(const void *address)
{
	return (const char *)address - (char *)arch_get_thread_pointer();
}

#endif
