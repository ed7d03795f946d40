// SPDX-License-Identifier: MIT
/* syscall(), through which the C++ library, Rust and others use futexes and thread IDs. */

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdcountof.h>
#include <string.h>
#include <unistd.h>

#include "posix/futex_table.h"
#include "posix/kernel_state.h"
#include "posix/signal_mask.h"
#include "posix/signal_send.h"
#include "posix/thread_id.h"

/* The arguments of futex(2). */
struct futex_call {
	uint32_t *word;
	int operation;
	int value;
	const struct timespec *timeout;
	uint32_t *second_word;
	uint32_t bitset;
};

static char *heap_start = (char *)UINTPTR_MAX;

[[gnu::constructor]] static void find_heap_start(void)
{
	heap_start = sbrk(0);
}

/*
 * Whether a futex without FUTEX_PRIVATE_FLAG is certain to be private. libstdc++ omits the flag for
 * futures, for the guards of static variables and, in its headers, for atomic waits.
 */
static bool is_known_private(void *word, void *caller)
{
	struct stack_bounds stack = tcb_get_stack(tcb_owner);
	struct dl_find_object object;

	if (!_dl_find_object(word, &object) ||
	    ((char *)word >= stack.bottom && (char *)word < stack.top) ||
	    ((char *)word >= heap_start && word < sbrk(0)))
		return true;
	return !_dl_find_object(caller, &object) &&
	       strstr(object.dlfo_link_map->l_name, "/libstdc++.so");
}

/* Returns the result of the call, or LEAVE_TO_KERNEL. */
static int futex_call_wait(const struct futex_call *call, bool has_bitset, void *caller)
{
	struct futex_request request = {
		.word = call->word,
		.expected = call->value,
		.bitset = has_bitset ? call->bitset : FUTEX_BITSET_MATCH_ANY,
		.flags = call->timeout ? WAIT_FAILS_AFTER_HANDLER : WAIT_FAILS_WITHOUT_RESTART,
		.reason = KGO_WAIT_COND,
	};
	bool is_realtime = call->operation & FUTEX_CLOCK_REALTIME;
	bool is_private = call->operation & FUTEX_PRIVATE_FLAG;
	int result = LEAVE_TO_KERNEL;

	if (!call->word || (uintptr_t)call->word % sizeof(*call->word) || !request.bitset ||
	    (call->timeout && !timespec_is_valid(call->timeout)) || (is_realtime && !has_bitset))
		return result;
	deadline_init(&request.deadline, is_realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC,
		      call->timeout);
	if (!has_bitset)
		request.deadline = deadline_after(request.deadline.time);
	if (begin_call() && (is_private || is_known_private(call->word, caller)))
		result = futex_park(&request);
	return result == LEAVE_TO_KERNEL && is_private ? futex_block(&request) : result;
}

static long call_kernel_futex(const struct futex_call *call)
{
	return arch_syscall6(SYS_futex, (long)call->word, call->operation, call->value,
			     (long)call->timeout, (long)call->second_word, call->bitset);
}

static long futex_call_wake(struct futex_call call, uint32_t bitset)
{
	int count = max(call.value, 1), woken_count;

	arch_fence();
	woken_count = futex_wake_tasks(call.word, count, bitset);
	if (woken_count == count) {
		/* Otherwise a thread could starve behind tasks. A spurious wakeup is harmless. */
		if (futex_may_have_blocked_threads(call.word))
			call_kernel_futex(&call);
		return count;
	}
	call.value = count - woken_count;
	return woken_count ? woken_count + max(call_kernel_futex(&call), 0) :
			     call_kernel_futex(&call);
}

/* Returns a non-negative result, or a negative errno. */
static long futex_call_run(struct futex_call call, void *caller)
{
	int command = call.operation & FUTEX_CMD_MASK;
	long result;

	switch (command) {
	case FUTEX_WAIT:
	case FUTEX_WAIT_BITSET:
		result = futex_call_wait(&call, command == FUTEX_WAIT_BITSET, caller);
		return result == LEAVE_TO_KERNEL ? call_kernel_futex(&call) : result;
	case FUTEX_WAKE:
		return futex_call_wake(call, FUTEX_BITSET_MATCH_ANY);
	case FUTEX_WAKE_BITSET:
		return futex_call_wake(call, call.bitset);
	case FUTEX_REQUEUE:
	case FUTEX_CMP_REQUEUE:
	case FUTEX_WAKE_OP:
		/* All tasks are woken, which each user of a futex has to allow for. */
		result = call_kernel_futex(&call);
		if (result >= 0)
			result += futex_wake_tasks(call.word, INT_MAX, FUTEX_BITSET_MATCH_ANY);
		if (result >= 0 && command == FUTEX_WAKE_OP)
			result +=
				futex_wake_tasks(call.second_word, INT_MAX, FUTEX_BITSET_MATCH_ANY);
		return result;
	default:
		return call_kernel_futex(&call);
	}
}

/* Prepares for system call @number, and may replace a thread ID in @args. */
static void prepare_for_syscall(long number, long *args)
{
	switch (number) {
	case SYS_clone:
	case SYS_clone3:
#ifdef SYS_fork
	case SYS_fork:
#endif
		prepare_for_clone();
		break;
	case SYS_execve:
	case SYS_execveat:
	case SYS_kill:
	case SYS_rt_sigpending:
	case SYS_rt_sigprocmask:
	case SYS_rt_sigqueueinfo:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
	case SYS_sigaltstack:
		prepare_for_signal_call();
		break;
	case SYS_capset:
	case SYS_landlock_restrict_self:
	case SYS_seccomp:
	case SYS_set_mempolicy:
	case SYS_setgid:
	case SYS_setgroups:
	case SYS_setns:
	case SYS_setregid:
	case SYS_setresgid:
	case SYS_setresuid:
	case SYS_setreuid:
	case SYS_setuid:
	case SYS_unshare:
		prepare_for_state_change();
		break;
	case SYS_sched_getaffinity:
	case SYS_sched_getattr:
		args[0] = resolve_tid_for_query(args[0]);
		break;
	case SYS_sched_setaffinity:
	case SYS_sched_setattr:
	case SYS_sched_setscheduler:
		args[0] = resolve_tid_for_change(args[0]);
		break;
	case SYS_rt_tgsigqueueinfo:
		if (vthread_find_by_tid(args[1])) {
			args[1] = resolve_tid_for_change(args[1]);
			prepare_for_signal_call();
		}
		break;
	}
}

/* Like libc's function, this reads six arguments however many the caller has passed. */
WRAPPER long wrap_syscall(long number, ...)
{
	long args[6];
	va_list list;

	va_start(list);
	for (size_t i = 0; i < countof(args); i++)
		args[i] = va_arg(list, long);
	va_end(list);
	switch (number) {
	case SYS_futex:
		return set_errno_from_result(
			futex_call_run((struct futex_call){ (uint32_t *)args[0], args[1], args[2],
							    (struct timespec *)args[3],
							    (uint32_t *)args[4], args[5] },
				       __builtin_return_address(0)));
	case SYS_gettid:
		return wrap_gettid();
	case SYS_tgkill:
		return wrap_tgkill(args[0], args[1], args[2]);
	case SYS_tkill:
		if (vthread_find_by_tid(args[0]))
			return wrap_tgkill(getpid(), args[0], args[1]);
		break;
	case SYS_prctl:
		return wrap_prctl(args[0], args[1], args[2], args[3], args[4]);
	}
	prepare_for_syscall(number, args);
	return syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
