// SPDX-License-Identifier: MIT
/* The functions that read or change the signal mask and the alternate signal stack. */

#include <unistd.h>

#include "posix/signal_mask.h"
#include "base/spinlock.h"
#include "posix/binding.h"
#include "posix/request.h"

uint64_t main_thread_mask;
uint64_t accepted_signals;

/* Called before a virtual thread gets @mask. */
void record_accepted_signals(uint64_t mask)
{
	if (unlikely(~mask & ~kgo_load(accepted_signals)))
		__atomic_fetch_or(&accepted_signals, ~mask, __ATOMIC_SEQ_CST);
}

static uint64_t apply_change(uint64_t mask, int how, uint64_t bits)
{
	return how == SIG_BLOCK ? mask | bits : how == SIG_UNBLOCK ? mask & ~bits : bits;
}

/* Returns false if the caller has to change Linux's mask instead. */
static bool change_virtual_mask(struct vthread *self, int how, uint64_t bits, uint64_t *old_mask)
{
	struct section section = section_enter();
	bool is_virtual;

	spin_lock(&self->lock);
	/* A signal that was sent under the old mask has to be delivered under it. */
	is_virtual = !self->bound_tid && !(self->requests & REQUEST_BIND);
	*old_mask = self->signal_mask;
	if (is_virtual) {
		self->signal_mask = apply_change(*old_mask, how, bits);
		record_accepted_signals(self->signal_mask);
	}
	spin_unlock(&self->lock);
	section_exit(section);
	/* The monitor has found no thread for a signal that is pending for the process. */
	if (is_virtual && (*old_mask & ~self->signal_mask) &&
	    (get_pending_signals() & ~self->signal_mask))
		bind_caller();
	return is_virtual;
}

static bool caller_is_main_thread(void)
{
	struct vthread *self = get_self();

	return self->is_main_thread && !caller_is_vfork_child();
}

/* Does what sigprocmask() does with a valid @how. Returns the old mask. */
uint64_t change_signal_mask_bits(int how, uint64_t bits)
{
	uint64_t old_mask;

	bits &= BLOCKABLE_SIGNALS;
	if (caller_is_unbound() && !caller_is_in_critical_section() &&
	    change_virtual_mask(current_vthread, how, bits, &old_mask))
		return old_mask;
	if (caller_is_main_thread()) {
		/* The monitor must never take the signal for one that this thread will handle. */
		if (how != SIG_UNBLOCK)
			__atomic_fetch_or(&main_thread_mask, bits, __ATOMIC_SEQ_CST);
		old_mask = change_kernel_mask(how, bits);
		kgo_store(main_thread_mask, apply_change(old_mask, how, bits));
		return old_mask;
	}
	old_mask = change_kernel_mask(how, bits);
	if (current_vthread)
		record_accepted_signals(apply_change(old_mask, how, bits));
	return old_mask;
}

int wrap_pthread_sigmask(int how, const sigset_t *set, sigset_t *old_set)
{
	uint64_t old_mask;

	if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
		return EINVAL;
	old_mask = set ? change_signal_mask_bits(how, sigset_to_bits(set)) :
			 change_signal_mask_bits(SIG_BLOCK, 0);
	if (old_set)
		sigset_set_bits(old_set, old_mask);
	return 0;
}

WRAPPER int wrap_sigprocmask(int how, const sigset_t *set, sigset_t *old_set)
{
	return set_errno_from_result(-wrap_pthread_sigmask(how, set, old_set));
}

static int change_one_signal(int how, int signo)
{
	sigset_t set;

	sigemptyset(&set);
	return sigaddset(&set, signo) ?: wrap_sigprocmask(how, &set, nullptr);
}

WRAPPER int wrap_sighold(int signo)
{
	return change_one_signal(SIG_BLOCK, signo);
}

WRAPPER int wrap_sigrelse(int signo)
{
	return change_one_signal(SIG_UNBLOCK, signo);
}

/* @mask and the result have a bit for each of the first 32 signals. */
WRAPPER int wrap_sigblock(int mask)
{
	return change_signal_mask_bits(SIG_BLOCK, (unsigned int)mask);
}

WRAPPER int wrap_sigsetmask(int mask)
{
	return change_signal_mask_bits(SIG_SETMASK, (unsigned int)mask);
}
