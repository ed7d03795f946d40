// SPDX-License-Identifier: MIT
/* Calls that concern the caller's kernel thread. tail_calls.c lists those that only need preparing. */

#include <setjmp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "posix/kernel_state.h"
#include "core/runtime_state.h"
#include "posix/binding.h"
#include "posix/thread_calls.h"
#include "posix/thread_id.h"

void prepare_for_signal_call(void)
{
	bind_caller();
}

void prepare_for_jump(const void *buffer)
{
	if (((const struct __jmp_buf_tag *)buffer)->__mask_was_saved)
		bind_caller();
}

void prepare_for_clone(void)
{
	if (caller_is_vfork_child())
		return;
	bind_caller();
	get_self()->forking_pid = getpid();
}

/* Workers inherit from the thread that starts the runtime, so an earlier change reaches all tasks. */
void prepare_for_state_change(void)
{
	if (caller_is_vfork_child())
		return;
	pin_caller();
	if (runtime_is_running())
		get_self()->has_own_kernel_state = true;
}

/* Returns the ID under which Linux describes @tid. All workers are alike, unless pinned. */
pid_t resolve_tid_for_query(pid_t tid)
{
	struct vthread *thread = vthread_find_by_tid(tid);

	if (!thread)
		return tid;
	return thread == current_vthread && !kgo_load(thread->is_pinned) ? 0 : vthread_pin(thread);
}

pid_t resolve_tid_for_change(pid_t tid)
{
	struct vthread *thread = vthread_find_by_tid(tid);

	if (!tid || (thread ? thread == current_vthread : tid == gettid()))
		prepare_for_state_change();
	if (!thread)
		return tid;
	kgo_store(thread->has_own_kernel_state, true);
	return vthread_pin(thread);
}

static bool prctl_changes_thread(int option)
{
	switch (option) {
	case PR_CAPBSET_DROP:
	case PR_CAP_AMBIENT:
	case PR_SET_KEEPCAPS:
	case PR_SET_NO_NEW_PRIVS:
	case PR_SET_PDEATHSIG:
	case PR_SET_SECCOMP:
	case PR_SET_SECUREBITS:
	case PR_SET_SPECULATION_CTRL:
	case PR_SET_SYSCALL_USER_DISPATCH:
	case PR_SET_TSC:
		return true;
	default:
		return false;
	}
}

/* Like libc's function, this reads four arguments however many the caller has passed. */
int wrap_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d)
{
	bool has_virtual_name = current_vthread && get_current_m() && a && !caller_is_vfork_child();
	char name[VTHREAD_NAME_SIZE] = {};

	if (has_virtual_name && option == PR_GET_NAME)
		return wrap_pthread_getname_np((pthread_t)current_vthread, (char *)a, sizeof(name));
	if (has_virtual_name && option == PR_SET_NAME) {
		memcpy(name, (char *)a, strnlen((char *)a, sizeof(name) - 1));
		return wrap_pthread_setname_np((pthread_t)current_vthread, name);
	}
	if (prctl_changes_thread(option))
		prepare_for_state_change();
	return prctl(option, a, b, c, d);
}

/* A thread's CPU time is that of its worker, which is monotonic only once it is pinned. */
WRAPPER int wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	if (unlikely(clock == CLOCK_THREAD_CPUTIME_ID))
		pin_caller();
	return clock_gettime(clock, time);
}

WRAPPER int wrap_getrusage(int who, struct rusage *usage)
{
	if (who == RUSAGE_THREAD)
		pin_caller();
	return getrusage(who, usage);
}

WRAPPER int wrap_timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
	struct vthread *thread = event && event->sigev_notify == SIGEV_THREAD_ID ?
					 vthread_find_by_tid(event->_sigev_un._tid) :
					 nullptr;
	struct sigevent copy;

	if (clock == CLOCK_THREAD_CPUTIME_ID)
		pin_caller();
	if (!thread)
		return timer_create(clock, event, timer);
	copy = *event;
	copy._sigev_un._tid = vthread_pin(thread);
	return timer_create(clock, &copy, timer);
}
