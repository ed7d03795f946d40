// SPDX-License-Identifier: MIT
/* A task's signal mask and its rights to protection keys reach no other task. */
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "arch.h"
#include "signal_exception.h"
#include "tests/support/process.h"
#include "tests/support/timing.h"
#include "tls_test.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static bool is_blocked(int signo)
{
	sigset_t mask;

	CHECK_EQ(pthread_sigmask(SIG_BLOCK, nullptr, &mask), 0);
	return sigismember(&mask, signo);
}

enum mask_method {
	BY_PTHREAD_SIGMASK,
	BY_SIGPROCMASK,
	BY_SIGHOLD,
	BY_SIGSET,
	BY_SIGBLOCK,
	BY_SYSCALL,
	BY_SETCONTEXT,
	BY_SWAPCONTEXT,
	BY_ASSEMBLY,
	BY_ASSEMBLY_BEFORE_PIPE_WRITE,
	BY_LONGJMP,
	BY_EXCEPTION,
	BY_EDITED_CONTEXT,
	BY_EDITED_CONTEXT_AFTER_WAIT,
	BY_EDITED_CONTEXT_IN_PPOLL,
	METHOD_COUNT
};

static sigjmp_buf jump_target;
static ucontext_t linked_context;

static void jump_out_of_handler(int)
{
	siglongjmp(jump_target, 1);
}

/* Linux blocks @signo for its handler, and the jump does not restore the mask. */
static void block_by_jump(int signo)
{
	signal(signo, jump_out_of_handler);
	if (!sigsetjmp(jump_target, false))
		raise(signo);
	signal(signo, SIG_DFL);
}

static void edit_context(int signo, siginfo_t *, void *context)
{
	sigaddset(&((ucontext_t *)context)->uc_sigmask, signo);
}

/* The wait finds the workers' mask, and only the return from the handler changes it. */
static void wait_and_edit_context(int signo, siginfo_t *info, void *context)
{
	kgo_yield();
	edit_context(signo, info, context);
}

static void raise_with_handler(int signo, typeof(edit_context) handler)
{
	struct sigaction action = { .sa_sigaction = handler,
				    .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESETHAND };

	CHECK_EQ(sigaction(signo, &action, nullptr), 0);
	CHECK_EQ(raise(signo), 0);
}

/* The signal is delivered under the temporary mask of ppoll(). */
static void block_in_ppoll(int signo)
{
	struct sigaction action = { .sa_sigaction = edit_context,
				    .sa_flags = SA_SIGINFO | SA_RESETHAND };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signo };
	struct itimerspec delay = { .it_value.tv_nsec = 5 * KGO_MS };
	sigset_t none;
	timer_t timer;

	sigemptyset(&none);
	event._sigev_un._tid = gettid();
	CHECK_EQ(sigaction(signo, &action, nullptr), 0);
	CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
	CHECK_EQ(timer_settime(timer, 0, &delay, nullptr), 0);
	while (!is_blocked(signo))
		ppoll(nullptr, 0, &delay.it_value, &none);
	CHECK_EQ(timer_delete(timer), 0);
}

static void block_by_assembly(const sigset_t *set)
{
	CHECK_EQ(arch_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)set, 0, NSIG / 8), 0);
}

/* The library blocks SIGPIPE around the write, and discards the report of its own change. */
static void block_before_pipe_write(const sigset_t *set)
{
	int fds[2];

	CHECK_EQ(pipe(fds), 0);
	CHECK_EQ(kgo_write(fds[1], "a", 1, KGO_FOREVER), 1);
	block_by_assembly(set);
	CHECK_EQ(kgo_write(fds[1], "b", 1, KGO_FOREVER), 1);
	CHECK_OK(kgo_close(fds[0]));
	CHECK_OK(kgo_close(fds[1]));
}

static void block_by_setcontext(int signo)
{
	ucontext_t context;

	CHECK_EQ(getcontext(&context), 0);
	if (is_blocked(signo))
		return;
	sigaddset(&context.uc_sigmask, signo);
	CHECK_EQ(setcontext(&context), 0);
}

/* The wait finds the workers' mask, and the return to uc_link then changes it. */
static void block_in_linked_context(void)
{
	kgo_yield();
	sigaddset(&linked_context.uc_sigmask, SIGUSR1);
}

static void block_by_swapcontext(void)
{
	static char stack[64 << 10];
	ucontext_t coroutine;

	CHECK_EQ(getcontext(&coroutine), 0);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	coroutine.uc_link = &linked_context;
	makecontext(&coroutine, block_in_linked_context, 0);
	CHECK_EQ(swapcontext(&linked_context, &coroutine), 0);
}

static void block_signal(enum mask_method method)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	if (method == BY_PTHREAD_SIGMASK)
		CHECK_EQ(pthread_sigmask(SIG_BLOCK, &set, nullptr), 0);
	else if (method == BY_SIGPROCMASK)
		CHECK_EQ(sigprocmask(SIG_BLOCK, &set, nullptr), 0);
	else if (method == BY_SIGHOLD)
		CHECK_EQ(sighold(SIGUSR1), 0);
	else if (method == BY_SIGSET)
		CHECK_EQ(sigset(SIGUSR1, SIG_HOLD), SIG_DFL);
	else if (method == BY_SIGBLOCK)
		CHECK_EQ(sigblock(1 << (SIGUSR1 - 1)), 0);
	else if (method == BY_SYSCALL)
		CHECK_EQ(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, nullptr, NSIG / 8), 0);
	else if (method == BY_SETCONTEXT)
		block_by_setcontext(SIGUSR1);
	else if (method == BY_SWAPCONTEXT)
		block_by_swapcontext();
	else if (method == BY_ASSEMBLY)
		block_by_assembly(&set);
	else if (method == BY_ASSEMBLY_BEFORE_PIPE_WRITE)
		block_before_pipe_write(&set);
	else if (method == BY_LONGJMP)
		block_by_jump(SIGUSR1);
	else if (method == BY_EXCEPTION)
		block_by_exception(SIGUSR1);
	else if (method == BY_EDITED_CONTEXT)
		raise_with_handler(SIGUSR1, edit_context);
	else if (method == BY_EDITED_CONTEXT_AFTER_WAIT)
		raise_with_handler(SIGUSR1, wait_and_edit_context);
	else
		block_in_ppoll(SIGUSR1);
}

static void check_unblocked(void *)
{
	for (int i = 0; i < 3; i++) {
		CHECK(!is_blocked(SIGUSR1));
		kgo_yield();
	}
}

/* With an odd @index the task ends with the signal pending, which would kill the process. */
static void wait_with_signal_blocked(void *index)
{
	kgo_wg others = {};

	/* Consume the report of the mask that the worker set as it started. */
	kgo_yield();
	CHECK(!is_blocked(SIGUSR1));
	block_signal((long)index);
	if ((long)index % 2)
		CHECK_EQ(raise(SIGUSR1), 0);
	spawn_tasks(&others, 2, check_unblocked);
	join_tasks(&others);
	CHECK(is_blocked(SIGUSR1));
	spawn_tasks(nullptr, 2, check_unblocked);
}

static void end_with_signal_blocked(void *method)
{
	kgo_yield();
	block_signal((long)method);
	spawn_tasks(nullptr, 2, check_unblocked);
}

static void run_with_each_method(kgo_fn *fn)
{
	for (long method = 0; method < METHOD_COUNT; method++)
		run_with_procs(1, fn, (void *)method);
}

TEST(a_signal_mask_stays_with_its_task)
{
	run_with_each_method(wait_with_signal_blocked);
}

TEST(a_signal_mask_ends_with_its_task)
{
	run_with_each_method(end_with_signal_blocked);
}

static void block_in_handler(int)
{
	block_signal(BY_PTHREAD_SIGMASK);
}

static void restore_mask_and_migrate(void *index)
{
	block_signal((long)index);
	CHECK_EQ(sigrelse(SIGUSR1), 0);
	CHECK_EQ(raise(SIGUSR2), 0);
	change_thread();
}

TEST(a_task_whose_mask_is_restored_can_migrate)
{
	signal(SIGUSR2, block_in_handler);
	run_tasks(restore_mask_and_migrate);
}

static void jump_and_migrate(void *)
{
	jmp_buf target;

	if (!setjmp(target))
		longjmp(target, 1);
	change_thread();
}

TEST(a_jump_that_keeps_the_mask_does_not_lock_its_task)
{
	run_tasks(jump_and_migrate);
}

static void resume_linked_context(void)
{
	CHECK_EQ(setcontext(&linked_context), 0);
}

TEST(a_context_that_swapcontext_saved_can_be_resumed_twice)
{
	static char stack[64 << 10];
	static volatile int resume_count;
	static ucontext_t coroutine;

	CHECK_EQ(getcontext(&coroutine), 0);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&coroutine, resume_linked_context, 0);
	CHECK_EQ(swapcontext(&linked_context, &coroutine), 0);
	CHECK(!is_blocked(SIGUSR1));
	if (++resume_count == 1)
		resume_linked_context();
	CHECK_EQ(resume_count, 2);
}

static void clear_mask(int)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, nullptr);
}

static void let_others_clear_mask(void *)
{
	kgo_wg others = {};
	pid_t child;

	block_signal(BY_PTHREAD_SIGMASK);
	CHECK_EQ(raise(SIGUSR2), 0);
	for (int i = 0; i < 2; i++) {
		/* Neither runs the handlers of pthread_atfork(). */
		child = i ? _Fork() : vfork();
		if (!child) {
			clear_mask(0);
			_exit(0);
		}
		CHECK_EQ(wait_process(child), 0);
	}
	spawn_tasks(&others, 2, check_unblocked);
	join_tasks(&others);
	CHECK(is_blocked(SIGUSR1));
}

TEST(the_mask_of_a_handler_or_a_child_is_not_the_tasks)
{
	signal(SIGUSR2, clear_mask);
	run_with_procs(1, let_others_clear_mask, nullptr);
}

static int protection_key;

static void keep_key_rights(void *index)
{
	int rights = (long)index % 2 ? 0 : PKEY_DISABLE_WRITE;

	CHECK_EQ(pkey_get(protection_key), PKEY_DISABLE_ACCESS);
	CHECK_EQ(pkey_set(protection_key, rights), 0);
	change_thread();
	CHECK_EQ(pkey_get(protection_key), rights);
	if ((long)index < TASK_COUNT)
		spawn_task(nullptr, keep_key_rights, (char *)index + TASK_COUNT);
}

static void set_protection_key(long key)
{
	if (key < 0)
		SKIP("the guest has no protection keys");
	protection_key = key;
}

static void allocate_key_by_assembly(void *)
{
	set_protection_key(arch_syscall(SYS_pkey_alloc, 0, PKEY_DISABLE_ACCESS, 0, 0));
}

TEST(protection_key_rights_stay_with_their_task)
{
	allocate_key_by_assembly(nullptr);
	run_tasks(keep_key_rights);
}

static void allocate_key_and_spawn(void *)
{
	allocate_key_by_assembly(nullptr);
	spawn_tasks(nullptr, TASK_COUNT, keep_key_rights);
}

TEST(a_protection_key_may_be_allocated_by_a_task)
{
	run_with_procs(1, allocate_key_and_spawn, nullptr);
}

TEST(a_protection_key_may_be_allocated_by_an_external_thread)
{
	start_runtime(1);
	allocate_key_by_assembly(nullptr);
	spawn_tasks(nullptr, TASK_COUNT, keep_key_rights);
	CHECK_OK(kgo_finish());
}
