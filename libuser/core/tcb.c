// SPDX-License-Identifier: MIT
/*
 * Builds and destroys the TCB of a stack. A stack gets one when a task first runs on it, and keeps it
 * for later tasks until its pages are reclaimed. From its top, a stack then holds:
 *
 *	struct task
 *	struct fiber, under a sanitizer
 *	the TCB
 *	the frame of task_main_first_use(), with the cleanup buffer for pthread_exit()
 *	the task's frames, from task->frames_top
 */

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/rseq.h>

#include "core/critical_section.h"
#include "core/fiber_list.h"
#include "core/sanitizer_fiber.h"
#include "core/tcb.h"
#include "core/tcb_list.h"
#include "core/virtual_tid.h"

/* Below the sizes at which malloc() maps a block by itself, and free() shrinks the heap. */
constexpr size_t HEAP_EXTENSION_SIZE = 48 << 10;
constexpr uint32_t TCBS_PER_HEAP_EXTENSION = 128;

thread_local struct task *tcb_owner;

/* Returns the lowest address of a TCB that ends at or below @top, and is aligned. */
char *tcb_get_bottom(char *top)
{
	uintptr_t thread_pointer = (uintptr_t)top - tcb_layout.size - tcb_layout.start;

	return (char *)(thread_pointer & -tcb_layout.alignment) + tcb_layout.start;
}

/* Returns the bounds of the stack of @task, which has a TCB. Its G may have another by now. */
struct stack_bounds tcb_get_stack(const struct task *task)
{
	char *bottom = tcb_field(char *, task->tcb.pointer, tcb_layout.stack);
	size_t size = tcb_field(size_t, task->tcb.pointer, tcb_layout.stack + sizeof(bottom));

	return (struct stack_bounds){ bottom - KGO_STACK_GUARD, bottom, bottom + size };
}

static void tcb_set_self_pointers(char *thread_pointer)
{
	for (size_t i = 0; i < tcb_layout.self_pointer_count; i++) {
		tcb_field(char *, thread_pointer, tcb_layout.self_pointers[i].offset) =
			thread_pointer + tcb_layout.self_pointers[i].target;
	}
}

static void tcb_init_descriptor(struct task *task, char *thread_pointer)
{
	const struct tcb_region *descriptor = &tcb_layout.descriptor;
	struct stack_bounds stack = stack_get_bounds(task->g);

	memcpy(thread_pointer + descriptor->offset, descriptor->initial_words, descriptor->size);
	tcb_field(pid_t, thread_pointer, tcb_layout.tid) = task->tcb.tid;
	tcb_field(int, thread_pointer, tcb_layout.cancelhandling) = 0;
	tcb_field(char *, thread_pointer, tcb_layout.stack) = stack.bottom;
	tcb_field(size_t, thread_pointer, tcb_layout.stack + sizeof(char *)) =
		stack.top - stack.bottom;
}

/* Linux updates only the worker's own area. This value makes sched_getcpu() use the vDSO. */
static void tcb_disable_rseq(char *thread_pointer)
{
	tcb_field(struct rseq, thread_pointer, tcb_layout.rseq) =
		(struct rseq){ .cpu_id = RSEQ_CPU_ID_REGISTRATION_FAILED };
}

/*
 * allocate_tls() takes a small block of malloc(), and glibc extends a thread's heap a page at a time,
 * with mprotect(). So a block for many TCBs is allocated and freed first, which extends it at once.
 */
static void tcb_extend_heap(const struct task *task)
{
	if (task->tcb.tid_index % TCBS_PER_HEAP_EXTENSION == TCBS_PER_HEAP_EXTENSION - 1) {
		void *volatile block = malloc(HEAP_EXTENSION_SIZE);

		free(block);
	}
}

/**
 * tcb_create() - give the running task a TCB, and switch to it
 * @m: the caller's M, in a critical section and on the worker's own TCB
 *
 * Leaves the critical section meanwhile, since the dynamic loader takes locks that a preempted task
 * may hold.
 *
 * Return: false, and the task stays on the worker's TCB, if memory or virtual TIDs are exhausted.
 */
bool tcb_create(struct machine *m)
{
	struct task *task = m->task;
	char *thread_pointer = tcb_get_bottom(task_get_header(task)) - tcb_layout.start;
	bool allocated;

	if (!virtual_tid_alloc(&task->tcb.tid, &task->tcb.tid_index))
		return false;
	tcb_init_descriptor(task, thread_pointer);
	/*
	 * A concurrent dlopen() initializes a new module's static TLS in each TCB on the list. If it
	 * has missed this one, allocate_tls() waits for it, and then initializes that module too.
	 */
	tcb_list_add(thread_pointer);
	sched_exit_as_task(m);
	tcb_extend_heap(task);
	do
		allocated = tcb_layout.allocate_tls(thread_pointer);
	while (!allocated && stacks_release_reserve_page());
	sched_enter_as_task(m);

	/* In either case the TCB is on the list, which only tcb_destroy() can undo. */
	task->tcb.pointer = thread_pointer;
	task->tcb.has_variables = allocated;
	tcb_variable(thread_pointer, tcb_owner) = task;
	if (!allocated)
		return false;
	tcb_set_self_pointers(thread_pointer);
	tcb_disable_rseq(thread_pointer);
	tcb_switch(task->thread_pointer, thread_pointer);
	task->thread_pointer = thread_pointer;
	/* Initializes the pointers that isalpha() and its kin follow. It takes no lock. */
	uselocale(LC_GLOBAL_LOCALE);
	if (sanitizer_is_active()) {
		sched_exit_as_task(m);
		fibers_initialize_tcb();
		sched_enter_as_task(m);
	}
	return true;
}

/*
 * Gives the variables in the TCB of the running task their initial values, once their destructors have
 * run. libc keeps its own, since they may point to buffers that only the exit of a thread frees. If
 * memory is exhausted, it leaves the TCB to be retired. Called outside the critical section.
 */
void tcb_reset(void)
{
	const struct tcb_region *region = &tcb_layout.libc_variables;
	struct machine *m = sched_enter();
	struct task *task = m->task;
	char *thread_pointer = task->tcb.pointer, *own_pointer = m->system_task.thread_pointer;
	char libc_variables[region->size];

	__atomic_fetch_and(&tcb_field(int, thread_pointer, tcb_layout.cancelhandling),
			   TCB_SETXID_PENDING, __ATOMIC_RELAXED);
	/* On this TCB no wrapper parks, so @m stays valid even if the allocator has to wait. */
	tcb_switch(thread_pointer, own_pointer);
	memcpy(libc_variables, thread_pointer + region->offset, region->size);
	sched_exit_as_task(m);
	tcb_layout.deallocate_tls(thread_pointer, false);
	task->tcb.has_variables = tcb_layout.allocate_tls(thread_pointer);
	sched_enter_as_task(m);
	memcpy(thread_pointer + region->offset, libc_variables, region->size);
	tcb_variable(thread_pointer, tcb_owner) = task;
	if (task->tcb.has_variables) {
		tcb_disable_rseq(thread_pointer);
		tcb_switch(own_pointer, thread_pointer);
		uselocale(LC_GLOBAL_LOCALE);
	} else {
		task->thread_pointer = own_pointer;
		task->thread_locks.by_program = PERMANENT_THREAD_LOCK;
	}
	sched_exit_as_task(m);
}

static bool is_worker_word(ptrdiff_t offset)
{
	for (size_t i = 0; i < tcb_layout.worker_word_count; i++) {
		if (offset == tcb_layout.worker_words[i])
			return true;
	}
	return false;
}

/* Whether a word of @region that starts as 0 now has a value that kgo did not put there. */
static bool tcb_region_has_new_state(const struct task *task, const struct tcb_region *region)
{
	const uintptr_t *words = (uintptr_t *)(task->tcb.pointer + region->offset);
	struct stack_bounds stack = tcb_get_stack(task);

	for (size_t i = 0; i < region->size / sizeof(*words); i++) {
		ptrdiff_t offset = region->offset + i * sizeof(*words);
		char *value = (char *)kgo_load(words[i]);

		if (value && !region->initial_words[i] && !is_worker_word(offset) &&
		    (value < stack.bottom || value >= stack.top) && offset != tcb_layout.rseq)
			return true;
	}
	return false;
}

/*
 * Whether the exit of a thread would have anything to destroy in the TCB of @task, which has ended.
 * Keys, C++ destructors and libc's own buffers are all registered by setting a word that starts as 0.
 */
bool tcb_needs_destructors(struct task *task)
{
	if (!task->tcb.has_variables)
		return false;
	tcb_field(int, task->tcb.pointer, tcb_layout.errno_variable) = 0;
	return tcb_region_has_new_state(task, &tcb_layout.descriptor) ||
	       tcb_region_has_new_state(task, &tcb_layout.libc_variables);
}

/* Whether pthread_cancel() was called for @task. */
bool tcb_is_cancelled(const struct task *task)
{
	return task->tcb.pointer &&
	       kgo_load(tcb_field(int, task->tcb.pointer, tcb_layout.cancelhandling)) &
		       TCB_CANCEL_REQUESTED;
}

/* Switches the calling thread, which is about to exit, to the TCB of @task, which has ended. */
void tcb_adopt(struct task *task)
{
	char *own_pointer = arch_get_thread_pointer();
	ptrdiff_t random_state = tcb_layout.random_state;

	/* A destructor must not act on a cancellation that was meant for the task. */
	__atomic_fetch_and(&tcb_field(int, task->tcb.pointer, tcb_layout.cancelhandling),
			   TCB_SETXID_PENDING, __ATOMIC_SEQ_CST);
	/* libc releases this state from the thread's own descriptor, and the rest from the current. */
	if (random_state)
		kgo_store(tcb_field(uintptr_t, own_pointer, random_state),
			  kgo_xchg(tcb_field(uintptr_t, task->tcb.pointer, random_state), 0));
	task->tcb.adopter = own_pointer;
	tcb_switch(own_pointer, task->tcb.pointer);
	/* libc caches the thread's own TCB for a later thread, and expects no key to be set in it. */
	for (size_t i = 0; i < tcb_layout.worker_word_count; i++)
		tcb_field(uintptr_t, own_pointer, tcb_layout.worker_words[i]) = 0;
}

/* Frees what the TCB of @task holds. It is off the list, and no thread of libc can still reach it. */
void tcb_destroy(struct task *task)
{
	if (task->tcb.has_variables)
		tcb_layout.deallocate_tls(task->tcb.pointer, false);
	if (task->tcb.pointer)
		virtual_tid_free(task->tcb.tid_index);
	task->tcb = (struct stack_tcb){};
	task->frames_top = nullptr;
}

/* Returns the pointer to the calling thread's own TCB, which Linux and pthread_join() know. */
void *tcb_get_native_pointer(void)
{
	struct machine *m = get_current_m();

	if (m)
		return m->system_task.thread_pointer;
	return tcb_owner && tcb_owner->tcb.adopter ? tcb_owner->tcb.adopter :
						     arch_get_thread_pointer();
}
