// SPDX-License-Identifier: MIT
/* Signal masks of threads, and the delivery of signals to them. */

#include "actor.h"

#include <setjmp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/fd_pair.h"
#include "tests/support/file_io.h"
#include "tests/support/process.h"

static sem_t may_continue;
static struct fd_pair pair;

static sigset_t make_set(int signo)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signo);
	return set;
}

static void change_mask(int how, int signo)
{
	sigset_t set = make_set(signo);

	CHECK_EQ(pthread_sigmask(how, &set, nullptr), 0);
}

static bool is_blocked(int signo)
{
	sigset_t set;

	CHECK_EQ(pthread_sigmask(SIG_BLOCK, nullptr, &set), 0);
	return sigismember(&set, signo);
}

static long wait_for_post(void *)
{
	return sem_wait(&may_continue);
}

static long get_blocked_signals(void *)
{
	return is_blocked(SIGUSR1) + 2 * is_blocked(SIGUSR2);
}

static long block_and_create(void *)
{
	change_mask(SIG_BLOCK, SIGUSR2);
	CHECK_EQ(wait_for_post(nullptr), 0);
	return run_actor(get_blocked_signals, nullptr);
}

TEST(a_mask_is_inherited_and_holds_no_thread)
{
	struct actor *actor;

	sem_init(&may_continue, 0, 0);
	change_mask(SIG_BLOCK, SIGUSR1);
	actor = start_parked_actor(block_and_create, nullptr);
	change_mask(SIG_UNBLOCK, SIGUSR1);
	CHECK_EQ(run_actor(get_blocked_signals, nullptr), 0);
	sem_post(&may_continue);
	CHECK_EQ(join_actor(actor), 3);
}

static long unblock_after_post(void *)
{
	sigset_t pending;

	change_mask(SIG_BLOCK, SIGUSR1);
	CHECK_EQ(wait_for_post(nullptr), 0);
	CHECK(!sigpending(&pending) && sigismember(&pending, SIGUSR1) && !handler_call_count);
	change_mask(SIG_UNBLOCK, SIGUSR1);
	CHECK_EQ(handler_thread, pthread_self());
	return handler_call_count;
}

TEST(a_blocked_signal_stays_pending_for_its_thread)
{
	struct actor *actor;

	sem_init(&may_continue, 0, 0);
	install_counting_handler(SIGUSR1, 0);
	actor = start_parked_actor(unblock_after_post, nullptr);
	CHECK(!pthread_kill(actor->thread, SIGUSR1) && !pthread_kill(actor->thread, SIGUSR1));
	CHECK_EQ(run_actor(get_blocked_signals, nullptr), 0);
	sem_post(&may_continue);
	CHECK_EQ(join_actor(actor), 1);
}

static long raise_blocked_signal(void *)
{
	change_mask(SIG_BLOCK, SIGUSR1);
	return raise(SIGUSR1);
}

static long unblock_everything(void *)
{
	sigset_t pending, none = {};

	pthread_sigmask(SIG_SETMASK, &none, nullptr);
	return sigpending(&pending) ?: !sigisemptyset(&pending);
}

TEST(a_pending_signal_ends_with_its_thread)
{
	for (int i = 0; i < 4; i++) {
		CHECK_EQ(run_actor(raise_blocked_signal, nullptr), 0);
		CHECK_EQ(run_actor(unblock_everything, nullptr), 0);
	}
}

static _Atomic bool is_spinning;

static long spin_until_signal(void *)
{
	is_spinning = true;
	while (!handler_call_count)
		;
	return 0;
}

TEST(a_signal_reaches_a_running_thread)
{
	struct actor *actor;

	install_counting_handler(SIGUSR1, SA_RESTART | SA_ONSTACK);
	actor = start_actor(spin_until_signal, nullptr);
	WAIT_UNTIL(is_spinning);
	interrupt_actor(actor);
	CHECK_EQ(join_actor(actor), 0);
}

/* libc calls read() directly. */
static long read_from_stream(void *)
{
	return fgetc(fdopen(pair.in, "r"));
}

TEST(a_signal_interrupts_or_restarts_a_call_inside_libc)
{
	struct actor *actor;

	pair = fd_pair_open(PIPE);
	install_counting_handler(SIGUSR1, 0);
	actor = start_actor(read_from_stream, nullptr);
	wait_until_blocked();
	interrupt_actor(actor);
	CHECK_EQ(join_actor(actor), -EINTR);

	install_counting_handler(SIGUSR1, SA_RESTART);
	actor = start_actor(read_from_stream, nullptr);
	wait_until_blocked();
	interrupt_actor(actor);
	CHECK_EQ(write(pair.out, "x", 1), 1);
	CHECK_EQ(join_actor(actor), 'x');
}

static long suspend_for_signal(void *)
{
	sigset_t none = {};

	CHECK(sigsuspend(&none) < 0 && errno == EINTR);
	CHECK_EQ(handler_thread, pthread_self());
	return is_blocked(SIGUSR1);
}

TEST(a_signal_of_the_process_goes_to_the_main_thread_or_else_to_one_that_accepts_it)
{
	struct actor *actor;

	install_counting_handler(SIGUSR1, 0);
	change_mask(SIG_BLOCK, SIGUSR1);
	actor = start_parked_actor(suspend_for_signal, nullptr);
	change_mask(SIG_UNBLOCK, SIGUSR1);
	kill(getpid(), SIGUSR1);
	CHECK_EQ(handler_thread, pthread_self());
	change_mask(SIG_BLOCK, SIGUSR1);
	kill(getpid(), SIGUSR1);
	CHECK_EQ(join_actor(actor), true);

	/* It stays pending until a thread accepts it. */
	kill(getpid(), SIGUSR1);
	CHECK_EQ(handler_call_count, 2);
	CHECK_EQ(run_actor(suspend_for_signal, nullptr), true);
}

static long wait_for_signal(void *)
{
	sigset_t set = make_set(SIGRTMIN);
	siginfo_t info;

	CHECK_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
	return info.si_value.sival_int;
}

static long read_signalfd(void *)
{
	sigset_t set = make_set(SIGRTMIN);
	struct signalfd_siginfo info;

	CHECK_EQ(read(signalfd(-1, &set, 0), &info, sizeof(info)), sizeof(info));
	return info.ssi_int;
}

TEST(sigwait_and_signalfd_take_signals_of_the_thread_and_of_the_process)
{
	change_mask(SIG_BLOCK, SIGRTMIN);
	for (int i = 0; i < 4; i++) {
		struct actor *actor = start_actor(i / 2 ? read_signalfd : wait_for_signal, nullptr);
		union sigval value = { .sival_int = 10 + i };

		wait_until_blocked();
		CHECK_EQ(i % 2 ? sigqueue(getpid(), SIGRTMIN, value) :
				 pthread_sigqueue(actor->thread, SIGRTMIN, value),
			 0);
		CHECK_EQ(join_actor(actor), 10 + i);
	}
}

static _Atomic pid_t actor_tid;

static long publish_tid_and_wait(void *)
{
	pid_t tid = gettid();

	usleep(100);
	actor_tid = tid;
	CHECK(wait_for_post(nullptr) && errno == EINTR);
	return syscall(SYS_gettid) == tid;
}

TEST(tgkill_accepts_the_stable_result_of_gettid)
{
	struct actor *actor;

	sem_init(&may_continue, 0, 0);
	install_counting_handler(SIGUSR1, 0);
	actor = start_actor(publish_tid_and_wait, nullptr);
	WAIT_UNTIL(actor_tid);
	wait_until_parked(1);
	CHECK_NE(actor_tid, gettid());
	CHECK_EQ(syscall(SYS_tgkill, getpid(), actor_tid, SIGUSR1), 0);
	CHECK_EQ(join_actor(actor), true);
	WAIT_UNTIL(tgkill(getpid(), actor_tid, 0) && errno == ESRCH);
}

static thread_local sigjmp_buf jump_buffer;
static thread_local char *handler_stack_address;

static void jump_out(int)
{
	handler_stack_address = __builtin_frame_address(0);
	siglongjmp(jump_buffer, 1);
}

static long read_until_jump(void *)
{
	change_mask(SIG_BLOCK, SIGUSR2);
	if (!sigsetjmp(jump_buffer, true))
		FAIL("read() returned %zd", read(pair.in, &(char){ 0 }, 1));
	handler_call_count++;
	CHECK_EQ(wait_for_post(nullptr), 0);
	return get_blocked_signals(nullptr);
}

TEST(a_handler_can_jump_out_of_a_wait)
{
	struct actor *actor;

	pair = fd_pair_open(UNIX_STREAM);
	sem_init(&may_continue, 0, 0);
	signal(SIGUSR1, jump_out);
	actor = start_parked_actor(read_until_jump, nullptr);
	pthread_kill(actor->thread, SIGUSR1);
	WAIT_UNTIL(handler_call_count);
	wait_until_parked(1);
	fd_pair_close(pair);
	sem_post(&may_continue);
	CHECK_EQ(join_actor(actor), 2);
}

static long fault_on_alternate_stack(void *)
{
	stack_t stack = { .ss_sp = malloc(1 << 18), .ss_size = 1 << 18 }, old_stack;

	CHECK(!sigaltstack(&stack, &old_stack) && old_stack.ss_flags == SS_DISABLE);
	if (!sigsetjmp(jump_buffer, true)) {
		CHECK_EQ(wait_for_post(nullptr), 0);
		*(volatile int *)(uintptr_t)handler_call_count = 0;
	}
	return (size_t)(handler_stack_address - (char *)stack.ss_sp) < stack.ss_size;
}

TEST(a_fault_is_handled_on_the_alternate_stack_of_its_thread)
{
	struct sigaction action = { .sa_handler = jump_out, .sa_flags = SA_ONSTACK | SA_RESETHAND };
	struct actor *actor;

	sem_init(&may_continue, 0, 0);
	actor = start_parked_actor(fault_on_alternate_stack, nullptr);
	sigaction(SIGSEGV, &action, nullptr);
	sem_post(&may_continue);
	CHECK_EQ(join_actor(actor), true);
	CHECK(!sigaction(SIGSEGV, nullptr, &action) && action.sa_handler == SIG_DFL);
}

static long write_to_closed_stream(void *blocks_sigpipe)
{
	FILE *stream;

	pair = fd_pair_open(PIPE);
	stream = fdopen(pair.out, "w");
	close(pair.in);
	if (blocks_sigpipe)
		change_mask(SIG_BLOCK, SIGPIPE);
	fputc('x', stream);
	return fflush(stream);
}

static long call_abort(void *)
{
	change_mask(SIG_BLOCK, SIGABRT);
	abort();
}

static void run_in_thread(void *function)
{
	run_actor(function, nullptr);
}

static void terminate_parked_thread(void *)
{
	struct actor *actor = start_parked_actor(wait_for_post, nullptr);

	change_mask(SIG_BLOCK, SIGTERM);
	kill(getpid(), SIGTERM);
	join_actor(actor);
}

TEST(default_actions_end_the_process_silently)
{
	sem_init(&may_continue, 0, 0);
	CHECK(!*check_killed_by(SIGPIPE, run_in_thread, write_to_closed_stream));
	CHECK(!*check_killed_by(SIGABRT, run_in_thread, call_abort));
	CHECK(!*check_killed_by(SIGTERM, terminate_parked_thread, nullptr));
	CHECK_EQ(run_actor(write_to_closed_stream, (void *)true), -EPIPE);
}

static void raise_sigkill(int)
{
	raise(SIGKILL);
}

TEST(abort_runs_the_handler)
{
	signal(SIGABRT, raise_sigkill);
	check_killed_by(SIGKILL, run_in_thread, abort);
}

static long raise_each_signal(void *)
{
	int count = 0;

	for (int signo = 1; signo <= SIGRTMAX; signo++) {
		struct sigaction action;

		if (signo == SIGKILL || signo == SIGSTOP || sigaction(signo, nullptr, &action))
			continue;
		CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
		install_counting_handler(signo, SA_RESTART);
		CHECK(!sigaction(signo, nullptr, &action) && !(action.sa_flags & SA_SIGINFO));
		usleep(1);
		CHECK_EQ(raise(signo), 0);
		CHECK_EQ(handler_call_count, ++count);
	}
	return count;
}

TEST(every_signal_belongs_to_the_program)
{
	CHECK_EQ(run_actor(raise_each_signal, nullptr), 60);
}

static void check_own_mask(void *)
{
	CHECK_EQ(get_blocked_signals(nullptr), 2);
}

static long start_children(void *)
{
	char *const argv[] = { "grep", "-q", "SigBlk:.0*800$", "/proc/self/status", nullptr };
	pid_t pid;

	change_mask(SIG_BLOCK, SIGUSR2);
	run_process(check_own_mask, nullptr);
	usleep(1000);
	CHECK_EQ(posix_spawnp(&pid, argv[0], nullptr, nullptr, argv, environ), 0);
	CHECK_EQ(wait_process(pid), 0);
	usleep(1000);
	pid = vfork();
	if (!pid) {
		signal(SIGUSR1, SIG_DFL);
		execvp(argv[0], argv);
		_exit(127);
	}
	CHECK_EQ(wait_process(pid), 0);
	return raise(SIGUSR1);
}

TEST(a_child_process_has_the_mask_of_the_thread_that_started_it)
{
	install_counting_handler(SIGUSR1, 0);
	CHECK_EQ(run_actor(start_children, nullptr), 0);
	CHECK_EQ(handler_call_count, 1);
}

static sem_t acknowledged;
static thread_local int received_count;
static _Atomic bool is_stopping;

static void acknowledge(int)
{
	received_count++;
	sem_post(&acknowledged);
}

static void *alternate_between_states(void *)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	for (unsigned int i = 0; !is_stopping; i++) {
		change_mask(i % 3 ? SIG_UNBLOCK : SIG_BLOCK, SIGRTMIN);
		pthread_mutex_lock(&mutex);
		sched_yield();
		pthread_mutex_unlock(&mutex);
		if (i % 4 == 0)
			usleep(50);
	}
	return (void *)(long)received_count;
}

TEST(no_signal_is_lost_or_misdirected_while_threads_change_state)
{
	long round_count = scale_count(150);
	pthread_t threads[4];

	sem_init(&acknowledged, 0, 0);
	signal(SIGRTMIN, acknowledge);
	for (int i = 0; i < 4; i++)
		threads[i] = start_thread(alternate_between_states, nullptr);
	for (long round = 0; round < round_count; round++) {
		for (int i = 0; i < 4; i++)
			CHECK_EQ(pthread_kill(threads[i], SIGRTMIN), 0);
		for (int i = 0; i < 4; i++)
			CHECK_EQ(sem_wait(&acknowledged), 0);
	}
	is_stopping = true;
	for (int i = 0; i < 4; i++) {
		void *count;

		CHECK_EQ(pthread_join(threads[i], &count), 0);
		CHECK_EQ(count, round_count);
	}
}
