// SPDX-License-Identifier: GPL-2.0
/*
 * State transitions of Ms and Ps. These functions keep the lists, the counters and the shared
 * memory consistent with each state. They neither wake a thread nor dispatch a P.
 */

#include "kmod/core/clock.h"
#include "kmod/core/g_table.h"
#include "kmod/core/state.h"
#include "kmod/core/trace.h"
#include "uapi/state_names.h"

/* The maximum number of idle Ps to examine for one with a given preferred_cpu. */
#define KGO_IDLE_P_SCAN_LIMIT 8

/*
 * Adds @m, which is returning or preempted, to that queue of its class. An M that was preempted
 * before its slice expired goes to the head, so that it resumes first.
 */
static void kgo_m_add_to_waiting_ms(struct kgo_m *m)
{
	enum kgo_class class = kgo_queue_get_class(kgo_m_get_queue(m));
	struct list_head *waiting_ms = m->sched->waiting_ms;

	if (m->state == KGO_M_RETURNING) {
		WRITE_ONCE(m->shared->queue, KGO_QUEUE(class, KGO_KIND_WOKEN));
		list_add_tail(&m->node, &waiting_ms[KGO_QUEUE(class, KGO_KIND_WOKEN)]);
	} else if (m->preempted_early) {
		list_add(&m->node, &waiting_ms[KGO_QUEUE_PREEMPTED(class)]);
	} else {
		list_add_tail(&m->node, &waiting_ms[KGO_QUEUE_PREEMPTED(class)]);
	}
}

/* Moves @m to @state and to that state's list. */
void kgo_m_set_state(struct kgo_m *m, enum kgo_m_state state)
{
	struct kgo_sched *sched = m->sched;

	lockdep_assert_held(&sched->lock);
	WRITE_ONCE(sched->nr_ms[m->state], sched->nr_ms[m->state] - 1);
	WRITE_ONCE(sched->nr_ms[state], sched->nr_ms[state] + 1);
	WRITE_ONCE(m->state, state);
	trace_kgo_m_state(m);
	sched->quiescence_scanned = false;
	list_del_init(&m->node);
	if (state == KGO_M_IDLE)
		list_add(&m->node, &sched->idle_ms);
	else if (state == KGO_M_RETURNING || state == KGO_M_PREEMPTED)
		kgo_m_add_to_waiting_ms(m);
}

/* Records that @m is no longer one of the starting Ms, which defer KGO_EVENT_NEED_M. */
void kgo_m_mark_started(struct kgo_m *m)
{
	lockdep_assert_held(&m->sched->lock);
	m->sched->nr_started_workers += !m->has_started;
	m->has_started = true;
}

/* Publishes @state in the G table entry of the G that runs on @m. */
void kgo_m_set_g_state(struct kgo_m *m, enum kgo_g_state state)
{
	struct kgo_g *g = kgo_g_lookup(&m->sched->memory, READ_ONCE(m->shared->g));

	/* A G that is locked to its thread waits by blocking it, and stays KGO_G_WAITING. */
	if (!g || READ_ONCE(g->state) == KGO_G_WAITING)
		return;
	if (kgo_g_state_is_timed(state))
		WRITE_ONCE(g->since, kgo_to_coarse_time(m->sched, ktime_get_coarse()));
	WRITE_ONCE(g->state, state);
}

/* Returns the number of Ms that are neither unscheduled nor dead. */
u32 kgo_sched_count_ms(struct kgo_sched *sched)
{
	u32 count = 0;

	for (int state = KGO_M_IDLE; state < KGO_M_DEAD; state++)
		count += READ_ONCE(sched->nr_ms[state]);
	return count;
}

/* Updates sched->nr_held and the held time as @p enters (@held) or leaves KGO_P_HELD. */
static void kgo_p_account_held(struct kgo_p *p, bool held)
{
	struct kgo_sched *sched = p->sched;

	WRITE_ONCE(sched->nr_held, sched->nr_held + (held ? 1 : -1));
	if (held)
		p->held_since = ktime_get();
	else
		p->total_held_time += ktime_get() - p->held_since;
}

/* Moves @p to @state and to that state's list. */
void kgo_p_set_state(struct kgo_p *p, enum kgo_p_state state)
{
	struct kgo_sched *sched = p->sched;

	lockdep_assert_held(&sched->lock);
	if ((state == KGO_P_HELD) != (p->state == KGO_P_HELD))
		kgo_p_account_held(p, state == KGO_P_HELD);
	if (state != p->state) {
		WRITE_ONCE(p->state, state);
		trace_kgo_p_state(p);
	}
	list_del_init(&p->node);
	if (state != KGO_P_HELD) {
		memset(p->vruntime, 0, sizeof(p->vruntime));
		memset(p->debt, 0, sizeof(p->debt));
		p->granularity_shift = 0;
		WRITE_ONCE(p->shared->steal_threshold, 0);
	}
	if (state == KGO_P_IDLE)
		list_add(&p->node, &sched->idle_ps);
	else if (state == KGO_P_STARVED)
		list_add_tail(&p->node, &sched->starved_ps);
	else if (state == KGO_P_RETIRED)
		irq_work_queue(&sched->resize_work);
}

/* Makes @m the owner of @p, and moves @m to @state. */
void kgo_p_assign(struct kgo_p *p, struct kgo_m *m, enum kgo_m_state state)
{
	kgo_p_set_state(p, KGO_P_HELD);
	p->m = m;
	WRITE_ONCE(m->p, p);
	kgo_m_set_state(m, state);
	WRITE_ONCE(m->shared->p, p->id);
	if (state == KGO_M_RUNNING)
		kgo_m_set_g_state(m, KGO_G_RUNNING);
}

/*
 * Takes the P from @m, and moves @m to @state. Returns the P, which is still KGO_P_HELD: the caller
 * must dispatch it before releasing sched->lock.
 */
struct kgo_p *kgo_p_release(struct kgo_m *m, enum kgo_m_state state)
{
	struct kgo_p *p = m->p;

	p->m = NULL;
	WRITE_ONCE(m->p, NULL);
	m->last_p = p;
	kgo_m_set_state(m, state);
	WRITE_ONCE(m->shared->p, KGO_NO_P);
	return p;
}

/* Returns an idle P, preferably one whose preferred_cpu is @cpu, or NULL if no P is idle. */
struct kgo_p *kgo_p_find_idle(struct kgo_sched *sched, int cpu)
{
	unsigned int scanned = 0;
	struct kgo_p *p;

	list_for_each_entry(p, &sched->idle_ps, node) {
		if (p->preferred_cpu == cpu)
			return p;
		if (++scanned == KGO_IDLE_P_SCAN_LIMIT)
			break;
	}
	return list_first_entry_or_null(&sched->idle_ps, struct kgo_p, node);
}

/*
 * Assigns an unowned P to @m, which is the current M and is detached. Tries @m->last_p, then any
 * idle P, then a starved P. Returns false if every enabled P has an owner.
 */
bool kgo_m_try_acquire_p(struct kgo_m *m)
{
	struct kgo_sched *sched = m->sched;
	struct kgo_p *p = m->last_p;

	lockdep_assert_held(&sched->lock);
	if (!p || p->state != KGO_P_IDLE)
		p = kgo_p_find_idle(sched, smp_processor_id());
	if (!p)
		p = list_first_entry_or_null(&sched->starved_ps, struct kgo_p, node);
	if (p)
		kgo_p_assign(p, m, KGO_M_RUNNING);
	return p;
}

/*
 * Publishes the coarse time and whether kgo_switch is being traced to the owner of @p. The library
 * needs both at each context switch, where querying them would be too slow.
 */
void kgo_p_update_shared(struct kgo_p *p, ktime_t now)
{
	WRITE_ONCE(p->shared->clock, kgo_to_coarse_time(p->sched, now));
	WRITE_ONCE(p->shared->pending.traced, trace_kgo_switch_enabled());
}
