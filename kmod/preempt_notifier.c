// SPDX-License-Identifier: GPL-2.0
/*
 * The preempt notifier that binds an M to its thread. It runs at each of the thread's context
 * switches, to pause and resume the tick, to hand off the P when the thread blocks, and to detect
 * exit and exec.
 */

#include <linux/module.h>
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>

#include "kmod/core/compat.h"
#include "kmod/core/state.h"
#include "kmod/core/trace.h"
#include "kmod/m_lifecycle.h"
#include "kmod/preempt_notifier.h"
#include "kmod/sched/dispatch.h"
#include "kmod/sched/policy.h"
#include "kmod/sched/tick.h"
#include "kmod/sched/wakeup.h"

/*
 * Returns true if the current thread is being switched out to sleep. A stopped, traced, frozen or
 * killed thread does not count, because it is not waiting for anything that another G could do.
 */
static bool kgo_current_is_blocked(void)
{
	unsigned int state = READ_ONCE(current->__state);

	return state && kgo_current_is_dequeued() &&
	       !(state & (__TASK_STOPPED | __TASK_TRACED | TASK_FROZEN)) &&
	       !kgo_current_is_frozen_by_cgroup() && !(current->flags & PF_SIGNALED);
}

/*
 * Called when the current M, @m, has blocked. Dispatches its P, if it owns one. The caller must
 * flush the wake queue.
 */
void kgo_m_hand_off_p(struct kgo_m *m)
{
	unsigned long flags;

	kgo_sched_lock(m->sched, flags);
	if (m->p)
		kgo_policy_charge_runtime(m, m->sched_out_at);
	m->detached_by_preemption = false;
	m->was_preempted = false;
	kgo_m_set_g_state(m, KGO_G_SYSCALL);
	kgo_tick_reset_detached_budget(m);
	if (m->p) {
		WRITE_ONCE(m->p->handoffs, m->p->handoffs + 1);
		trace_kgo_handoff(m);
		/* This CPU is about to be free, so a thread that last ran here starts soonest. */
		kgo_dispatch_p(kgo_p_release(m, KGO_M_DETACHED), smp_processor_id());
	}
	kgo_sched_balance_unlock_noflush(m->sched, flags);
}

/*
 * Runs under the runqueue lock with interrupts disabled, so it must not wake a task.
 *
 * The library sets shared->preempt_disabled while it uses its P. The module reads the flag only on
 * the M's own thread, here and in the tick, so neither side needs a fence:
 *
 *	library				module, interrupting that thread
 *	preempt_disabled = 1		if (!preempt_disabled)
 *	if (shared->p has changed)		release the P; shared->p = KGO_NO_P
 *		KGO_IOC_ACQUIRE		else if (the tick must preempt)
 *	use the P				shared->p = KGO_P_PREEMPT_PENDING
 *	preempt_disabled = 0
 */
static void kgo_m_sched_out(struct preempt_notifier *notifier, struct task_struct *next)
{
	struct kgo_m *m = container_of(notifier, struct kgo_m, notifier);
	struct kgo_sched *sched = m->sched;
	bool exited = kgo_m_has_exited(m);

	if (exited) {
		kgo_m_mark_dead(m);
	} else if (m->tick_enabled) {
		WRITE_ONCE(m->user_fp, frame_pointer(current_pt_regs()));
		WRITE_ONCE(m->user_lr, kgo_regs_get_link_register(current_pt_regs()));
		kgo_tick_pause(m);
		if ((m->p || m->detached_by_preemption) &&
		    !READ_ONCE(m->shared->preempt_disabled) && kgo_current_is_blocked())
			kgo_m_hand_off_p(m);
	}
	if (!llist_empty(&sched->wake_list))
		irq_work_queue(&sched->wake_work);
	if (exited)
		kgo_m_queue_for_reap(m);
}

static void kgo_m_sched_in(struct preempt_notifier *notifier, int cpu)
{
	struct kgo_m *m = container_of(notifier, struct kgo_m, notifier);

	if (m->tick_enabled)
		kgo_tick_resume(m);
}

struct preempt_ops kgo_preempt_ops = {
	.sched_in = kgo_m_sched_in,
	.sched_out = kgo_m_sched_out,
};

/*
 * Returns the M of the current thread in its current address space, or NULL. The M needs no
 * reference, because it dies only when this thread exits or calls exec.
 */
struct kgo_m *kgo_m_get_current(void)
{
	struct preempt_notifier *notifier;
	struct kgo_m *found = NULL;

	/* A context switch would unlink an M that predates an exec during the traversal. */
	preempt_disable();
	hlist_for_each_entry(notifier, &current->preempt_notifiers, link) {
		struct kgo_m *m = container_of(notifier, struct kgo_m, notifier);

		if (notifier->ops == &kgo_preempt_ops && !kgo_m_has_exited(m))
			found = m;
	}
	preempt_enable();
	return found;
}

/*
 * Implements KGO_IOC_JOIN: creates an M for the current thread. Returns its slot in the shared
 * memory, or a negative errno.
 */
int kgo_m_join(struct kgo_sched *sched)
{
	struct kgo_m *m;

	if (kgo_m_get_current())
		return -EEXIST;
	if (READ_ONCE(sched->stopped))
		return -ESHUTDOWN;
	/*
	 * Force a context switch, which unlinks any M that predates an exec. Otherwise repeated
	 * exec and join could leave an unbounded number of Ms for one context switch to process.
	 */
	if (!hlist_empty(&current->preempt_notifiers))
		schedule_timeout_uninterruptible(1);
	m = kgo_m_alloc(sched);
	if (IS_ERR(m))
		return PTR_ERR(m);
	WRITE_ONCE(m->shared->changes[KGO_CHANGE_PKEY], kgo_current_has_pkeys());
	__module_get(THIS_MODULE);
	preempt_notifier_init(&m->notifier, &kgo_preempt_ops);
	preempt_disable();
	preempt_notifier_register(&m->notifier);
	preempt_enable();
	return m->slot;
}
