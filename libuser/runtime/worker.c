// SPDX-License-Identifier: MIT
/*
 * A worker thread, which is an M. On its system stack it only asks the module for work; tasks
 * switch to each other directly.
 */

/*
 * Select the setjmp() form of pthread_cleanup_push(). With -fexceptions it would rely on the
 * unwinder, which cannot continue from a task's stack to the system stack.
 */
#undef __EXCEPTIONS

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "runtime/worker.h"
#include "base/sanitizer.h"
#include "core/critical_section.h"
#include "core/device.h"
#include "core/runtime_state.h"
#include "core/sanitizer_fiber.h"
#include "core/thread.h"
#include "sched/context_switch.h"
#include "sched/pick.h"
#include "sched/procs.h"
#include "task/task_main.h"
#include "runtime/reserve.h"
#include "runtime/thread_pool.h"

/* NULL unless the program links a C++ runtime. */
[[gnu::weak]] struct exception_state *__cxa_get_globals(void);

/*
 * Wakes the manager if kgo_finish() is waiting and the last task has ended. Called when @p runs out
 * of work:
 *
 *	this P					kgo_finish()
 *	ended++					state = RUNTIME_FINISHING
 *	full fence				full fence
 *	if (finishing && no live tasks)		kick the manager, which
 *		kick the manager			counts the live tasks
 *
 * At least one side sees the other's write. The same fence ensures that if two Ps end the last two
 * tasks, at least one of them sees both.
 */
static void worker_report_ended_tasks(struct proc *p)
{
	if (p->ended_at_last_idle == p->shared->ended)
		return;
	p->ended_at_last_idle = p->shared->ended;
	arch_fence();
	if (kgo_load(runtime.state) == RUNTIME_FINISHING && !procs_count_live_tasks())
		device_command(KGO_IOC_KICK, 0);
}

/* Returns the result of KGO_IOC_FIND_WORK. A reserve thread ignores the idle timeout. */
static int worker_find_work(struct machine *m)
{
	int result;

	if (m->is_reserve) {
		result = reserve_wait_until_active() ? device_ioctl(KGO_IOC_FIND_WORK, 0) :
						       -ESHUTDOWN;
		return result == -ETIMEDOUT ? -EINTR : result;
	}
	reserve_add_available_workers(1);
	result = device_ioctl(KGO_IOC_FIND_WORK, 0);
	reserve_add_available_workers(-1);
	return result;
}

static void worker_set_name(const struct machine *m)
{
	pthread_setname_np(pthread_self(), m->is_reserve ? "kgo-reserve" : "kgo-worker");
}

static void worker_run_tasks(struct machine *m)
{
	uint32_t next;

	if (m->is_reserve) {
		next = reserve_run_tasks(m);
		if (!m->is_reserve)
			worker_set_name(m);
	} else {
		next = pick_next_g(m);
	}
	for (; next; next = m->deferred_g) {
		reserve_deactivate();
		switch_from_system_stack(m, next);
	}
}

/* Runs Gs until the idle timeout expires, the scheduler stops, or @m->exiting is set. */
static void worker_run_loop(struct machine *m)
{
	for (;;) {
		int id = worker_find_work(m);

		if (id == -ETIMEDOUT || id == -ESHUTDOWN)
			return;
		if (id == -EINTR)
			continue;
		if (id < 0)
			device_abort("KGO_IOC_FIND_WORK", id);
		/*
		 * The P may already be marked for preemption, but an M without a G cannot wait in
		 * reacquire_p().
		 */
		m_set_p(m, id);
		m->p->global_queue_is_next = true;
		worker_run_tasks(m);
		worker_report_ended_tasks(m->p);
		if (m->exiting)
			return;
	}
}

/* The thread state that a worker changes, and restores before it exits. */
struct worker {
	struct machine *m;
	stack_t signal_stack, old_stack;
	sigset_t old_mask;
	struct exception_state fallback_exceptions; /* used if there is no C++ runtime */
};

/* Initializes the calling thread as the M in @slot, the result of KGO_IOC_JOIN. */
static void worker_begin(struct worker *worker, int slot)
{
	struct machine *m = worker->m;

	m->shared = (struct kgo_m_shared *)((char *)runtime.shared + KGO_OFF_MS) + slot;
	m->task = &m->system_task;
	m->system_task.thread_pointer = arch_get_thread_pointer();
	kgo_store(m->tid, gettid());
	m->errno_location = &errno;
	m->exceptions = __cxa_get_globals ? __cxa_get_globals() : &worker->fallback_exceptions;
	kgo_store(m->shared->preempt_disabled, 1);

	sigaltstack(&worker->signal_stack, &worker->old_stack);
	current_m = m;
	pthread_sigmask(SIG_SETMASK, &runtime.worker_sigmask, &worker->old_mask);
	if (sanitizer_is_active())
		fibers_attach_thread(&worker->signal_stack);
}

/*
 * Reverts worker_begin(). As a cleanup handler, it also runs after a task's pthread_exit() has
 * unwound that task's stack, if the task was on the worker's TCB.
 */
static void worker_end(void *arg)
{
	struct worker *worker = arg;
	struct machine *m = worker->m;

	/* In the forked child of a task there is no runtime to update. */
	if (!get_current_m())
		return;
	if (m->task != &m->system_task) {
		task_end_after_unwind(m);
		worker_report_ended_tasks(m->p);
	}
	reserve_record_exit(m);
	pthread_sigmask(SIG_SETMASK, &worker->old_mask, nullptr);
	current_m = nullptr;
	kgo_store(m->tid, 0);
	/*
	 * An exiting M may own a P until its thread ends, so allow a hand-off if a destructor
	 * blocks.
	 */
	kgo_store(m->shared->preempt_disabled, 0);
	if (sanitizer_is_active())
		fibers_detach_thread(&worker->signal_stack);
	sigaltstack(&worker->old_stack, nullptr);
	thread_pool_record_exit(m);
}

void *worker_main(void *machine)
{
	struct worker worker = { .m = machine, .signal_stack = m_get_signal_stack(machine) };
	int slot = device_ioctl(KGO_IOC_JOIN, 0);

	worker_set_name(worker.m);
	thread_pool_record_join(machine, slot);
	if (slot < 0) {
		thread_pool_record_exit(machine);
		return nullptr;
	}
	worker_begin(&worker, slot);
	pthread_cleanup_push(worker_end, &worker);
	worker_run_loop(worker.m);
	pthread_cleanup_pop(true);
	return nullptr;
}
