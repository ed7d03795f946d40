/* SPDX-License-Identifier: MIT */
/*
 * The scheduler's critical section, from sched_enter() to sched_exit(). Inside it, the module lets
 * the M keep its P even if the thread blocks or its slice expires, so the M has exclusive use of
 * @m->p. An external thread holds external_m instead.
 *
 * Code in the critical section must not call a libc function that takes a lock, such as malloc(),
 * because a preempted task may hold that lock. In sched/, wait/, sync/, task/ and io/, a non-static
 * function with a parameter @m is called inside the critical section unless its comment says
 * otherwise.
 */
#ifndef KGO_CORE_CRITICAL_SECTION_H
#define KGO_CORE_CRITICAL_SECTION_H

#include "base/backoff.h"
#include "base/compiler.h"
#include "core/external_thread.h"
#include "core/runtime_state.h"

void reacquire_p(struct machine *m);
void sched_enter_slow(struct machine *m);

static inline void m_set_p(struct machine *m, uint32_t id)
{
	m->p_id = id;
	m->p = runtime.procs[id];
	m->p_shared = m->p->shared;
}

/*
 * Enters the critical section. Returns false if @m no longer owns @m->p, or the module has reported
 * a change of its thread's state; the caller must then call sched_enter(). The module reads
 * @preempt_disabled only on this thread, so a compiler barrier suffices.
 */
static inline bool sched_try_enter(struct machine *m)
{
	struct kgo_m_shared *shared = m->shared;

	kgo_store(shared->preempt_disabled, 1);
	barrier();
	return likely(kgo_load(shared->p_and_changes) == m->p_id);
}

static inline void sched_enter_as_task(struct machine *m)
{
	if (!sched_try_enter(m))
		sched_enter_slow(m);
}

/* Enters the critical section and returns the caller's M, or &external_m on an external thread. */
static __always_inline struct machine *sched_enter(void)
{
	struct machine *m = get_current_m();

	if (unlikely(!m))
		return external_m_lock();
	sched_enter_as_task(m);
	return m;
}

static inline void sched_exit_as_task(struct machine *m)
{
	barrier();
	kgo_store(m->shared->preempt_disabled, 0);
}

static inline void sched_exit(struct machine *m)
{
	if (unlikely(m == &external_m))
		external_m_unlock();
	else
		sched_exit_as_task(m);
}

/*
 * Calls contention_backoff_wait() from outside the critical section. It does nothing on an external
 * thread, which has no P to hold the backoff state.
 */
static inline void back_off_after_contention(void)
{
	struct machine *m = get_current_m();

	if (!m)
		return;
	sched_enter_as_task(m);
	contention_backoff_wait(&m->p->backoff);
	sched_exit_as_task(m);
}

/* Publishes @task as the running task of @m. */
static inline void m_set_running_task(struct machine *m, struct task *task)
{
	kgo_store(m->shared->g, task->index);
	kgo_store(task->g->shared.state, KGO_G_RUNNING);
	m->task = task;
}

#endif
