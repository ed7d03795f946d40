// SPDX-License-Identifier: MIT
/* Voluntary rescheduling of the calling task. */

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/critical_section.h"
#include "core/device.h"
#include "core/g_table.h"
#include "core/runtime_state.h"
#include "core/thread_state.h"
#include "sched/context_switch.h"
#include "sched/pick.h"
#include "sched/run_queue.h"

/* Queues @m, with its task, behind the preempted Ms. */
static void yield_p(struct machine *m)
{
	device_command_allowing(KGO_IOC_YIELD, 0, -EINTR);
	reacquire_p(m);
}

/*
 * Replaces libc's function. Its caller usually spins on a lock, whose holder may be a preempted
 * task. Linux cannot run that task, since it waits for a P. The caller stays on its thread.
 */
[[gnu::visibility("default")]] int sched_yield(void)
{
	struct machine *m = get_current_m();

	/* A child of _Fork() or clone() inherits @m, but is no M and may lack the shared memory. */
	if (!m || gettid() != m->tid || kgo_load(m->shared->preempt_disabled) ||
	    !(kgo_load(runtime.shared->hints) & KGO_HINT_PREEMPTED_MS))
		return arch_syscall(SYS_sched_yield, 0, 0, 0, 0);
	sched_enter_as_task(m);
	yield_p(m);
	sched_exit_as_task(m);
	return 0;
}

void kgo_yield(void)
{
	struct machine *m = get_current_m();
	uint32_t self, next;

	if (unlikely(!m)) {
		arch_syscall(SYS_sched_yield, 0, 0, 0, 0);
		return;
	}
	sched_enter_as_task(m);
	if (task_is_locked(m->task)) {
		yield_p(m);
		sched_exit(m);
		return;
	}
	self = m->task->index;
	g_mark_runnable(m->p, m->task->g, self);
	/* From the tail of the local backlog, the task would run before the global backlog. */
	if (unlikely((m->task->g->shared.flags & G_PRIORITY_FLAGS) ||
		     !kgo_global_queue_is_empty(&runtime.shared->global[KGO_QUEUE_BACKLOG])))
		global_queue_push(m, KGO_KIND_BACKLOG, self);
	else if (unlikely(!kgo_run_queue_push(&m->p_shared->run_queue, self)))
		run_queue_overflow(m, KGO_KIND_BACKLOG, self);
	next = pick_next_g(m);
	if (next) {
		/*
		 * Every dequeue is an atomic read-modify-write, which serves as the fence after the
		 * push.
		 */
		arch_fence_after_atomic();
		wake_idle_p(m);
	}
	sched_exit_as_task(switch_to_g(m, next));
}
