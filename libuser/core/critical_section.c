// SPDX-License-Identifier: MIT
/* The slow path of sched_enter(). */

#include "core/critical_section.h"
#include "core/device.h"
#include "core/switch_mode.h"

/*
 * Blocks until @m owns a P, and updates @m->p. Called with @preempt_disabled set, when the module
 * may have revoked the P, marked it for preemption, or replaced it with another.
 */
void reacquire_p(struct machine *m)
{
	uint32_t id;

	while ((id = kgo_load(m->shared->p)) >= KGO_MAX_PROCS)
		device_command_allowing(KGO_IOC_ACQUIRE, 0, -EINTR);
	m_set_p(m, id);
}

static bool take_change(struct machine *m, enum kgo_thread_change change)
{
	if (!kgo_load(m->shared->changes[change]))
		return false;
	kgo_store(m->shared->changes[change], 0);
	return true;
}

/*
 * Attributes the changes that the module has reported to the running task. A signal that arrives
 * during a switch, or on an idle worker, therefore counts as delivered to the next task.
 */
static void collect_thread_changes(struct machine *m)
{
	if (take_change(m, KGO_CHANGE_MASK))
		m->task->thread_locks.mask_may_differ = true;
	if (take_change(m, KGO_CHANGE_SIGNAL))
		m->task->thread_locks.mask_may_differ = true;
	if (take_change(m, KGO_CHANGE_PKEY))
		switch_enable_thread_state();
}

[[gnu::noinline]] void sched_enter_slow(struct machine *m)
{
	reacquire_p(m);
	collect_thread_changes(m);
}
