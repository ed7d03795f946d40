// SPDX-License-Identifier: MIT
/*
 * Creation of the library's threads, on stacks that it maps itself. When glibc reuses a stack from its
 * cache, pthread_create() can deadlock with a concurrent dlopen() and setuid(), and a program does
 * not know when the library creates a thread.
 */

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/thread.h"
#include "base/libc_symbol.h"
#include "core/runtime_state.h"

/* From <linux/signal.h>, which conflicts with <signal.h>. */
constexpr int SS_AUTODISARM = INT_MIN;
constexpr size_t THREAD_GUARD_SIZE = KGO_STACK_GUARD;
/* For a libc that does not say how much of a stack it takes. */
constexpr size_t DEFAULT_MIN_STACK_SIZE = 8 << 20;

DECLARE_STATIC_LIBC_SYMBOL(__pthread_get_minstack);

/* Returns the size of the TCB, which libc places at the top of a stack, plus libc's own frames. */
static size_t get_min_stack_size(void)
{
	/* Cached, because dlsym() waits for a concurrent dlopen(). */
	static size_t min_size;
	size_t (*get_minstack)(const pthread_attr_t *attr);
	size_t size = kgo_load(min_size);
	pthread_attr_t attr;

	if (size)
		return size;
	get_minstack = find_libc_symbol(__pthread_get_minstack);
	pthread_attr_init(&attr);
	size = get_minstack ? get_minstack(&attr) : DEFAULT_MIN_STACK_SIZE;
	pthread_attr_destroy(&attr);
	kgo_store(min_size, size);
	return size;
}

/*
 * Returns the alternate signal stack of @m, which is the lowest part of its thread's stack. Preemption
 * must not consume a task's stack, and an overflow leaves none to use.
 */
stack_t m_get_signal_stack(const struct machine *m)
{
	/* Without this flag, the return from a handler on this stack may be unable to replace it. */
	int flags = extension_handles_signals() ? SS_AUTODISARM : 0;

	return (stack_t){ m->thread.stack, flags, SIGNAL_STACK_SIZE };
}

static bool thread_map_stack(struct thread *thread, size_t usable_size)
{
	char *guard;

	thread->stack_size = roundup(get_min_stack_size() + usable_size, getpagesize());
	guard = mmap(nullptr, THREAD_GUARD_SIZE + thread->stack_size, PROT_NONE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (guard == MAP_FAILED)
		return false;
	thread->stack = guard + THREAD_GUARD_SIZE;
	return !mprotect(thread->stack, thread->stack_size, PROT_READ | PROT_WRITE);
}

/* Maps the stack that thread_create() will use. Returns false if memory is exhausted. */
bool thread_prepare_stack(struct thread *thread)
{
	if (thread_map_stack(thread, SYSTEM_STACK_SIZE + SIGNAL_STACK_SIZE))
		return true;
	thread_free_stack(thread);
	return false;
}

void thread_free_stack(struct thread *thread)
{
	if (thread->stack)
		munmap(thread->stack - THREAD_GUARD_SIZE, THREAD_GUARD_SIZE + thread->stack_size);
	thread->stack = nullptr;
}

/*
 * Creates a thread that runs @fn(@arg) with all signals blocked. It reuses @thread->stack unless that
 * is NULL, in which case it maps a stack with @usable_size bytes for @fn. Returns 0, or a negative
 * errno after freeing the stack.
 */
int thread_create_with_stack_size(struct thread *thread, size_t usable_size, void *(*fn)(void *),
				  void *arg)
{
	pthread_attr_t attr;
	sigset_t all, old;
	int err = ENOMEM;

	if (thread->stack || thread_map_stack(thread, usable_size)) {
		pthread_attr_init(&attr);
		pthread_attr_setstack(&attr, thread->stack, thread->stack_size);
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &old);
		err = pthread_create(&thread->id, &attr, fn, arg);
		pthread_sigmask(SIG_SETMASK, &old, nullptr);
		pthread_attr_destroy(&attr);
	}
	if (err)
		thread_free_stack(thread);
	return -err;
}

/* Calls thread_create_with_stack_size() with the size for a thread of the runtime. */
int thread_create(struct thread *thread, void *(*fn)(void *), void *arg)
{
	return thread_create_with_stack_size(thread, SYSTEM_STACK_SIZE + SIGNAL_STACK_SIZE, fn,
					     arg);
}

/* Waits for @thread to exit, and frees its stack. */
void thread_join(struct thread *thread)
{
	pthread_join(thread->id, nullptr);
	thread_free_stack(thread);
}
