// SPDX-License-Identifier: MIT
/* The functions that take a pthread_t work on a task's, and still work on a thread's. */
#include <grp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/units.h"
#include "tls_test.h"

#define UNPRIVILEGED_ID 65534

/* Returns the size of the caller's stack, after checking that its frame is within that. */
static size_t check_stack_bounds(void)
{
	char *frame = __builtin_frame_address(0);
	pthread_attr_t attr;
	size_t size;
	void *bottom;

	CHECK_EQ(pthread_getattr_np(pthread_self(), &attr), 0);
	CHECK_EQ(pthread_attr_getstack(&attr, &bottom, &size), 0);
	CHECK_EQ(pthread_attr_destroy(&attr), 0);
	CHECK_GT(frame, bottom);
	CHECK_LT(frame, (char *)bottom + size);
	return size;
}

static void check_task_stack(void *)
{
	CHECK_GE(check_stack_bounds(), MIB);
	change_thread();
	CHECK_LT(check_stack_bounds(), 2 * MIB);
}

static void check_small_stack(void *)
{
	CHECK_LT(check_stack_bounds(), 16 * KIB + 8 * PAGE);
}

static void *check_thread_stack(void *)
{
	CHECK_EQ(check_stack_bounds(), 4 * MIB);
	return nullptr;
}

TEST(pthread_getattr_np_describes_the_callers_stack)
{
	pthread_attr_t attr;
	pthread_t thread;

	CHECK_OK(kgo_run(&(struct kgo_config){ .stack_size = MIB }, check_task_stack, nullptr));
	CHECK_OK(kgo_run(&(struct kgo_config){ .stack_size = 16 * KIB }, check_small_stack,
			 nullptr));
	CHECK_GT(check_stack_bounds(), MIB);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 4 * MIB);
	CHECK_EQ(pthread_create(&thread, &attr, check_thread_stack, nullptr), 0);
	join_thread(thread);
}

static thread_local int received_count;
static atomic_int last_value;
static _Atomic pthread_t target;
static atomic_int target_tid;

static void count_signal(int, siginfo_t *info, void *)
{
	last_value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
	received_count++;
}

static void *receive_two_signals(void *)
{
	target_tid = gettid();
	target = pthread_self();
	while (*(volatile int *)&received_count < 2)
		usleep(1000);
	return nullptr;
}

static void receive_on_task(void *)
{
	receive_two_signals(nullptr);
}

static void control_target(void)
{
	struct sched_param param = {};
	struct timespec cpu_time;
	clockid_t clock;
	cpu_set_t cpus;
	char name[16];
	int policy;

	WAIT_UNTIL(target);
	CHECK_EQ(pthread_setname_np(target, "target"), 0);
	CHECK_EQ(pthread_getname_np(target, name, sizeof(name)), 0);
	CHECK(!strcmp(name, "target"));
	CHECK_EQ(pthread_setname_np(target, "sixteen letters."), ERANGE);
	CHECK_EQ(pthread_setschedparam(target, SCHED_BATCH, &param), 0);
	CHECK_EQ(sched_getscheduler(target_tid), SCHED_BATCH);
	CHECK_EQ(pthread_getschedparam(target, &policy, &param), 0);
	CHECK_EQ(policy, SCHED_BATCH);
	CHECK_EQ(pthread_setschedprio(target, 0), 0);
	CHECK_EQ(pthread_getaffinity_np(target, sizeof(cpus), &cpus), 0);
	CHECK_EQ(CPU_COUNT(&cpus), test_cpus());
	CHECK_EQ(pthread_getcpuclockid(target, &clock), 0);
	CHECK_EQ(clock_gettime(clock, &cpu_time), 0);
	CHECK_EQ(pthread_sigqueue(target, SIGUSR1, (union sigval){ .sival_int = 7 }), 0);
	WAIT_UNTIL(last_value == 7);
	CHECK_EQ(pthread_kill(target, SIGRTMIN - 1), EINVAL);
	CHECK_EQ(pthread_kill(target, SIGUSR1), 0);
}

TEST(another_thread_can_signal_and_configure_a_task_or_a_thread)
{
	struct sigaction action = { .sa_sigaction = count_signal, .sa_flags = SA_SIGINFO };
	pthread_t thread;

	CHECK_EQ(sigaction(SIGUSR1, &action, nullptr), 0);
	start_runtime(1);
	spawn_task(nullptr, receive_on_task, nullptr);
	control_target();
	CHECK_OK(kgo_finish());

	target = 0;
	thread = start_thread(receive_two_signals, nullptr);
	control_target();
	join_thread(thread);
}

static void block_until_cancelled(void *cleaned_up)
{
	pthread_cleanup_push(set_flag, cleaned_up);
	change_thread();
	target = pthread_self();
	for (;;)
		pause();
	pthread_cleanup_pop(false);
}

static void cancel_self_and_return(void *)
{
	CHECK_EQ(pthread_cancel(pthread_self()), 0);
}

static void pass_cancellation_point(void *passed)
{
	pthread_testcancel();
	set_flag(passed);
}

TEST(pthread_cancel_ends_a_blocked_task_and_no_other)
{
	bool cleaned_up = false, passed = false;
	kgo_wg ended = {};

	start_runtime(1);
	spawn_task(&ended, block_until_cancelled, &cleaned_up);
	WAIT_UNTIL(target && read_stat("tasks_syscall") == 1);
	CHECK_EQ(pthread_cancel(target), 0);
	join_tasks(&ended);
	CHECK(cleaned_up);

	spawn_task(&ended, cancel_self_and_return, nullptr);
	join_tasks(&ended);
	spawn_task(&ended, pass_cancellation_point, &passed);
	CHECK_OK(kgo_finish());
	CHECK(passed);
}

static void wait_then_test_cancellation(void *may_continue)
{
	target = pthread_self();
	join_tasks(may_continue);
	pthread_testcancel();
	FAIL("the task was not cancelled");
}

static int pipe_fds[2];

static void read_one_byte(void *has_read)
{
	char byte;

	CHECK_EQ(read(pipe_fds[0], &byte, 1), 1);
	set_flag(has_read);
}

TEST(pthread_cancel_of_a_waiting_task_spares_the_next_on_its_thread)
{
	kgo_wg may_continue = {};
	bool has_read = false;

	CHECK_EQ(pipe(pipe_fds), 0);
	kgo_wg_add(&may_continue, 1);
	CHECK_OK(kgo_start(&(struct kgo_config){ .procs = 1, .max_threads = 1 }));
	spawn_task(nullptr, wait_then_test_cancellation, &may_continue);
	spawn_task(nullptr, read_one_byte, &has_read);
	WAIT_UNTIL(target && read_stat("tasks_waiting") == 1 && read_stat("tasks_syscall") == 1);
	CHECK_EQ(pthread_cancel(target), 0);
	CHECK_EQ(write(pipe_fds[1], "", 1), 1);
	kgo_wg_done(&may_continue);
	CHECK_OK(kgo_finish());
	CHECK(has_read);
}

static atomic_bool privileges_dropped;

static void spin_until_unprivileged(void *)
{
	while (!privileges_dropped)
		kgo_yield();
	CHECK_EQ(syscall(SYS_geteuid), UNPRIVILEGED_ID);
}

/* Its TCB has its worker's thread ID while it waits. */
static void wait_on_robust_mutex(void *)
{
	pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
	pthread_mutexattr_t attr;
	pthread_mutex_t mutex;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&mutex, &attr);
	CHECK_EQ(pthread_mutex_lock(&mutex), 0);
	pthread_cleanup_push((void (*)(void *))(void *)pthread_mutex_unlock, &mutex);
	target = pthread_self();
	for (;;)
		pthread_cond_wait(&cond, &mutex);
	pthread_cleanup_pop(false);
}

static void drop_privileges(void *)
{
	WAIT_UNTIL(target);
	sleep_thread(SHORT_DELAY);
	CHECK_EQ(setgroups(0, nullptr), 0);
	CHECK_EQ(setuid(UNPRIVILEGED_ID), 0);
	privileges_dropped = true;
	CHECK_EQ(pthread_cancel(target), 0);
}

TEST(setuid_reaches_every_thread_whichever_task_it_runs)
{
	start_runtime(2);
	spawn_tasks(nullptr, TASK_COUNT, spin_until_unprivileged);
	spawn_task(nullptr, wait_on_robust_mutex, nullptr);
	spawn_task(nullptr, drop_privileges, nullptr);
	CHECK_OK(kgo_finish());
	CHECK_EQ(syscall(SYS_geteuid), UNPRIVILEGED_ID);
}

/* The block is too large for malloc()'s cache, so the deepest frame holds the lock of its arena. */
[[gnu::noinline]] static void *allocate_recursively(size_t depth)
{
	void *volatile block = malloc(2 * KIB);

	if (depth < MIB)
		allocate_recursively(depth + 1);
	return block;
}

static void start_allocating(void *)
{
	allocate_recursively(0);
}

static void overflow_in_malloc(void *)
{
	kgo_run(&(struct kgo_config){ .stack_size = 16 * KIB }, start_allocating, nullptr);
}

TEST(an_overflow_inside_malloc_prints_a_backtrace)
{
	CHECK_CONTAINS(check_killed_by(SIGSEGV, overflow_in_malloc, nullptr), "  #2 ");
}
