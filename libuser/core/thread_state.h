/* SPDX-License-Identifier: MIT */
/* State that Linux or the CPU keeps for each thread, and that must not pass from task to task. */
#ifndef KGO_CORE_THREAD_STATE_H
#define KGO_CORE_THREAD_STATE_H

#include <signal.h>

#include "core/m.h"
#include "core/switch_mode.h"

void thread_state_init(void);
uint64_t thread_state_get_protection_keys(void);
uint64_t thread_state_save_protection_keys(void);
void thread_state_restore_protection_keys(uint64_t rights);
void change_signal_mask(int how, const sigset_t *set, sigset_t *old_set);
bool thread_state_reset(struct task *task);
bool task_is_locked_slow(struct task *task);

/*
 * Returns whether the running @task must stay on its thread, and so waits by blocking it. The result
 * accounts for the signal mask as of the last sched_enter().
 */
static __always_inline bool task_is_locked(struct task *task)
{
	return unlikely(task->thread_locks.any) && task_is_locked_slow(task);
}

#endif
