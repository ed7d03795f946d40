// SPDX-License-Identifier: GPL-2.0
/*
 * Time slice accounting and preemption. The library switches Gs without a system call, so the
 * module detects a switch by sampling p->shared->switches. tick.c provides the timer for that.
 */

#include "kmod/core/state.h"
#include "kmod/core/trace.h"
#include "kmod/core/work.h"
#include "kmod/sched/dispatch.h"
#include "kmod/sched/policy.h"
#include "kmod/sched/preempt.h"
#include "kmod/sched/steal.h"

/*
 * Longer than Linux's tick period, because starting an hrtimer that is not the earliest on its CPU
 * does not reprogram the clock event device.
 */
#define KGO_TICK_PERIOD_NS (5 * NSEC_PER_MSEC)

/* Restarts the slice of @m at @now if its P has switched Gs since the last sample. */
void kgo_preempt_sample_switches(struct kgo_m *m, ktime_t now)
{
	u32 switches = READ_ONCE(m->p->shared->switches);

	if (switches != m->observed_switches) {
		m->observed_switches = switches;
		m->slice_start = now;
		m->was_preempted = false;
	}
}

/*
 * Starts a slice for @m at @now. With @new_g, the library is about to pick a G, and the resulting
 * increment of the switch counter does not restart the slice.
 */
void kgo_preempt_start_slice(struct kgo_m *m, ktime_t now, bool new_g)
{
	/* Each new slice restarts the tick, which therefore may never expire. */
	bool is_overdue = now >= m->p->next_fairness_check;

	m->observed_switches = READ_ONCE(m->p->shared->switches) + new_g;
	m->slice_start = now;
	m->charged_at = now;
	kgo_p_update_shared(m->p, now);
	kgo_policy_update(m, !new_g);
	/* After a resumed G, the fast path would rely on what the P's previous owner observed. */
	WRITE_ONCE(m->p->shared->pending.fairness_check_due, !new_g || is_overdue);
	if (new_g && is_overdue)
		m->p->next_fairness_check = now + KGO_TICK_PERIOD_NS;
}

/* Returns the time at which the tick of @m should next expire. */
ktime_t kgo_preempt_get_next_tick(struct kgo_m *m, ktime_t now)
{
	struct kgo_sched *sched = m->sched;
	ktime_t next = now + min_t(ktime_t, sched->slice / 2, KGO_TICK_PERIOD_NS);

	if (!m->p)
		return now + KGO_DETACHED_BUDGET_NS;
	if (kgo_p_is_retiring(m->p))
		return now;
	return min(next, m->preempt_at);
}

/* Takes the P from @m and dispatches it. The G stays on the thread of @m, which is detached. */
static void kgo_preempt_m(struct kgo_m *m, ktime_t now)
{
	struct kgo_p *p = m->p;

	trace_kgo_preempt(m, now - m->slice_start);
	if (!m->was_preempted)
		kgo_policy_charge_thread(m);
	kgo_p_release(m, KGO_M_DETACHED);
	WRITE_ONCE(p->preemptions, p->preemptions + 1);
	kgo_m_set_g_state(m, KGO_G_PREEMPTED);
	m->preempted_early = !m->was_preempted && now - m->slice_start < m->sched->slice;
	m->detached_by_preemption = true;
	m->was_preempted = true;
	kgo_dispatch_p(p, smp_processor_id());
}

/*
 * Charges the run time of @m, which is the current M and is running. Preempts it if its P is
 * retiring, or if the policy prefers other work. With @preempt_disabled the library is using the P,
 * so the preemption is only flagged as pending.
 */
void kgo_preempt_check_m(struct kgo_m *m, ktime_t now, bool preempt_disabled)
{
	struct kgo_p *p = m->p;

	lockdep_assert_held(&m->sched->lock);
	kgo_preempt_sample_switches(m, now);
	kgo_policy_charge_runtime(m, now);
	if (!preempt_disabled)
		kgo_steal_for_normal_class(m);
	kgo_policy_update(m, true);
	kgo_p_update_shared(p, now);
	WRITE_ONCE(p->shared->pending.fairness_check_due, 1);
	/* Wakeups are delayed by a G that would take a thread, or by many that are too short. */
	if (!m->was_preempted && kgo_p_get_work(p).wakeups)
		p->granularity_shift += p->granularity_shift < KGO_MAX_GRANULARITY_SHIFT;

	if (!kgo_p_is_retiring(p) && now < m->preempt_at)
		WRITE_ONCE(m->shared->p, p->id);
	else if (preempt_disabled)
		WRITE_ONCE(m->shared->p, KGO_P_PREEMPT_PENDING);
	else
		kgo_preempt_m(m, now);
}
