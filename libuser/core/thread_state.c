// SPDX-License-Identifier: MIT
/*
 * The rights to protection keys are saved and restored around a switch. A signal mask is not, since
 * the signals that it keeps pending cannot move: a task that changes it is locked to its thread.
 * The module reports each event that may change the mask, or put a key into use.
 */

#include <sys/syscall.h>

#include "core/thread_state.h"
#include "base/syscall.h"
#include "core/runtime_state.h"
#include "core/tcb.h"

static bool has_protection_keys;
static uint64_t initial_key_rights;

/* Called by kgo_start(), from whose caller the workers inherit their state. */
void thread_state_init(void)
{
	has_protection_keys = arch_has_protection_keys();
	initial_key_rights = thread_state_get_protection_keys();
}

uint64_t thread_state_get_protection_keys(void)
{
	return has_protection_keys ? arch_get_key_rights() : 0;
}

/* Returns the calling task's rights, and gives its thread the initial ones. */
uint64_t thread_state_save_protection_keys(void)
{
	uint64_t rights = thread_state_get_protection_keys();

	if (rights != initial_key_rights)
		arch_set_key_rights(initial_key_rights);
	return rights;
}

/* The thread has the initial rights. @rights is a result of the function above. */
void thread_state_restore_protection_keys(uint64_t rights)
{
	if (rights != initial_key_rights)
		arch_set_key_rights(rights);
}

/*
 * Like pthread_sigmask(), for a change that the library undoes before the task waits. It discards
 * the module's report of this call. A handler that runs meanwhile is reported as KGO_CHANGE_SIGNAL.
 */
void change_signal_mask(int how, const sigset_t *set, sigset_t *old_set)
{
	struct machine *m = get_current_m();
	bool was_reported = m && kgo_load(m->shared->changes[KGO_CHANGE_MASK]);

	arch_syscall(SYS_rt_sigprocmask, how, (long)set, (long)old_set, KERNEL_SIGSET_SIZE);
	if (m)
		kgo_store(m->shared->changes[KGO_CHANGE_MASK], was_reported);
}

static uint64_t get_kernel_bits(const sigset_t *set)
{
	return set->__val[0];
}

static bool has_own_signal_mask(void)
{
	uint64_t mask = 0;

	arch_syscall(SYS_rt_sigprocmask, SIG_BLOCK, 0, (long)&mask, KERNEL_SIGSET_SIZE);
	return mask != get_kernel_bits(&runtime.worker_sigmask);
}

/* Returns whether the running @task, whose thread_locks are not all clear, stays on its thread. */
[[gnu::noinline]] bool task_is_locked_slow(struct task *task)
{
	union thread_locks *locks = &task->thread_locks;

	if (locks->by_program || locks->by_mutex || locks->for_tls)
		return true;
	locks->mask_may_differ = has_own_signal_mask();
	return locks->mask_may_differ;
}

/* Whether a signal is pending that the workers' mask would let through. */
static bool has_own_pending_signal(void)
{
	uint64_t pending = 0;

	arch_syscall(SYS_rt_sigpending, (long)&pending, KERNEL_SIGSET_SIZE, 0, 0);
	return pending & ~get_kernel_bits(&runtime.worker_sigmask);
}

/*
 * Prepares the thread for another task, after @task has ended. Returns false if that is impossible,
 * and the thread must exit.
 */
bool thread_state_reset(struct task *task)
{
	union thread_locks locks = task->thread_locks;

	if (locks.by_program || locks.by_mutex || tcb_is_cancelled(task))
		return false;
	if (locks.mask_may_differ && has_own_signal_mask()) {
		if (has_own_pending_signal())
			return false;
		change_signal_mask(SIG_SETMASK, &runtime.worker_sigmask, nullptr);
	}
	task->thread_locks = runtime.initial_thread_locks;
	return true;
}
