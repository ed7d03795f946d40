// SPDX-License-Identifier: MIT
/* Creation, attributes, exit, cancellation and fork. */

#include "actor.h"

#include <dlfcn.h>
#include <fenv.h>
#include <grp.h>
#include <limits.h>
#include <locale.h>
#include <stdcountof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "tests/support/cli.h"
#include "tests/support/fd_pair.h"
#include "tests/support/file_io.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"

static sem_t may_continue;

static void *join_with_result(pthread_t thread)
{
	void *result;

	CHECK_EQ(pthread_join(thread, &result), 0);
	return result;
}

static void *run_thread(const pthread_attr_t *attr, void *(*function)(void *), void *arg)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, attr, function, arg), 0);
	return join_with_result(thread);
}

static void *wait_and_get_self(void *)
{
	CHECK_EQ(sem_wait(&may_continue), 0);
	CHECK_EQ(pthread_join(pthread_self(), nullptr), EDEADLK);
	pthread_exit((void *)pthread_self());
}

TEST(many_threads_need_few_kernel_threads)
{
	static pthread_t threads[200];

	sem_init(&may_continue, 0, 0);
	for (size_t i = 0; i < countof(threads); i++)
		threads[i] = start_thread(wait_and_get_self, nullptr);
	wait_until_parked(countof(threads));
	CHECK_EQ(count_threads() < 20, actors_are_tasks());
	CHECK_EQ(pthread_tryjoin_np(threads[0], nullptr), EBUSY);
	CHECK_EQ(pthread_timedjoin_np(threads[0], nullptr, &(struct timespec){}), ETIMEDOUT);
	for (size_t i = 0; i < countof(threads); i++)
		sem_post(&may_continue);
	for (size_t i = 0; i < countof(threads); i++)
		CHECK_EQ(join_with_result(threads[i]), threads[i]);
}

static thread_local int initialized_variable = 5, zeroed_variable;
static pthread_key_t key;
static int destructor_call_count;

static void count_and_set_again(void *value)
{
	CHECK_EQ(initialized_variable, 6);
	destructor_call_count++;
	pthread_setspecific(key, value);
}

static void *use_thread_locals(void *)
{
	CHECK(initialized_variable++ == 5 && zeroed_variable++ == 0 && !pthread_getspecific(key));
	CHECK(!errno && !dlerror() && uselocale(nullptr) == LC_GLOBAL_LOCALE);
	pthread_setspecific(key, &key);
	uselocale(newlocale(LC_ALL_MASK, "C.UTF-8", nullptr));
	CHECK(!dlopen("/nonexistent", RTLD_NOW));
	return nullptr;
}

static void *run_threads_in_sequence(void *)
{
	for (int i = 1; i <= 20; i++) {
		run_thread(nullptr, use_thread_locals, nullptr);
		CHECK_EQ(destructor_call_count, i * PTHREAD_DESTRUCTOR_ITERATIONS);
	}
	return nullptr;
}

TEST(each_thread_has_fresh_variables_and_destroys_them_before_the_join)
{
	pthread_key_create(&key, count_and_set_again);
	run_thread(nullptr, run_threads_in_sequence, nullptr);
}

static void *check_inherited_state(void *pkey)
{
	char name[16];

	CHECK_EQ(fegetround(), FE_UPWARD);
	CHECK(!pthread_getname_np(pthread_self(), name, sizeof(name)) && !strcmp(name, "creator"));
	CHECK((long)pkey < 0 || pkey_get((long)pkey) == PKEY_DISABLE_WRITE);
	return nullptr;
}

static void *change_state_and_create(void *)
{
	long pkey = pkey_alloc(0, PKEY_DISABLE_WRITE);

	fesetround(FE_UPWARD);
	prctl(PR_SET_NAME, "creator");
	return run_thread(nullptr, check_inherited_state, (void *)pkey);
}

TEST(a_thread_inherits_its_name_rounding_mode_and_protection_keys)
{
	run_thread(nullptr, change_state_and_create, nullptr);
}

TEST(a_waiting_thread_can_be_named_and_detached)
{
	pthread_t thread;
	pthread_attr_t attr;
	char name[16];
	int state;

	sem_init(&may_continue, 0, 0);
	thread = start_thread(wait_and_get_self, nullptr);
	CHECK_EQ(pthread_setname_np(thread, "sixteen-letters!"), ERANGE);
	CHECK_EQ(pthread_setname_np(thread, "waiter"), 0);
	CHECK(!pthread_getname_np(thread, name, sizeof(name)) && !strcmp(name, "waiter"));
	CHECK_EQ(pthread_detach(thread), 0);
	CHECK_EQ(pthread_detach(thread), EINVAL);
	CHECK_EQ(pthread_join(thread, nullptr), EINVAL);
	CHECK(!pthread_getattr_np(thread, &attr) && !pthread_attr_getdetachstate(&attr, &state));
	CHECK_EQ(state, PTHREAD_CREATE_DETACHED);
}

TEST(the_kgo_command_shows_a_thread_with_its_name_and_function)
{
	pthread_t thread;
	char pid[16];

	if (!actors_are_tasks())
		SKIP("kernel threads have no runtime to inspect");
	sem_init(&may_continue, 0, 0);
	thread = start_thread(wait_and_get_self, nullptr);
	wait_until_parked(1);
	CHECK_EQ(pthread_setname_np(thread, "renamed"), 0);
	snprintf(pid, sizeof(pid), "%d", getpid());
	WAIT_UNTIL(strstr(read_file(DEBUGFS "/%s/tasks", pid), "renamed"));
	wait_until_parked(1);
	CHECK_CONTAINS(KGO_OUTPUT("tasks", "--name", "renamed", pid), "wait_and_get_self");
	CHECK_CONTAINS(KGO_OUTPUT("stacks", "--name", "renamed", pid), "wait_and_get_self");
	CHECK_CONTAINS(KGO_OUTPUT("top", "--count", "1", "--interval", "100ms", pid), pid);
}

static void *get_stack_size(void *)
{
	char *bottom, *frame = __builtin_frame_address(0);
	pthread_attr_t attr;
	size_t size;

	CHECK_EQ(pthread_getattr_np(pthread_self(), &attr), 0);
	pthread_attr_getstack(&attr, (void **)&bottom, &size);
	CHECK(frame > bottom && frame < bottom + size);
	*(volatile char *)bottom = 1;
	return (void *)size;
}

static void *get_frame_address(void *)
{
	return __builtin_frame_address(0);
}

static void *get_policy(void *)
{
	return (void *)(long)sched_getscheduler(0);
}

TEST(attributes_apply)
{
	size_t size = 1 << 20;
	char *stack = aligned_alloc(1 << 16, size);
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 24 << 20);
	CHECK_GE(run_thread(&attr, get_stack_size, nullptr), 24 << 20);
	pthread_attr_setstack(&attr, stack, size);
	CHECK_LT((size_t)((char *)run_thread(&attr, get_frame_address, nullptr) - stack), size);

	pthread_attr_init(&attr);
	pthread_attr_setinheritsched(&attr, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&attr, SCHED_FIFO);
	pthread_attr_setschedparam(&attr, &(struct sched_param){ .sched_priority = 1 });
	CHECK_EQ(run_thread(&attr, get_policy, nullptr), SCHED_FIFO);
}

static void *wait_and_get_policy(void *)
{
	CHECK_EQ(sem_wait(&may_continue), 0);
	usleep(1000);
	CHECK_EQ(run_thread(nullptr, get_policy, nullptr), SCHED_BATCH);
	return get_policy(nullptr);
}

TEST(a_change_of_policy_reaches_only_its_thread_and_those_that_it_creates)
{
	pthread_t thread;

	sem_init(&may_continue, 0, 0);
	thread = start_thread(wait_and_get_policy, nullptr);
	wait_until_parked(1);
	CHECK_EQ(pthread_setschedparam(thread, SCHED_BATCH, &(struct sched_param){}), 0);
	sem_post(&may_continue);
	CHECK_EQ(join_with_result(thread), SCHED_BATCH);
	for (int i = 0; i < 10; i++)
		CHECK_EQ(run_thread(nullptr, get_policy, nullptr), SCHED_OTHER);
}

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct fd_pair pair;
static _Atomic int cleanup_count, started_count;

static void unlock_mutex(void *)
{
	CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
	usleep(100);
	cleanup_count++;
}

enum cancelled_state {
	IN_COND_WAIT,
	IN_READ,
	IN_SLEEP,
	IN_SEM_WAIT,
	IN_STDIO,
	IN_LOOP,
	STATE_COUNT
};

static void *wait_for_cancellation(void *state)
{
	static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
	FILE *stream = fdopen(pair.in, "r");

	pthread_mutex_lock(&mutex);
	pthread_cleanup_push(unlock_mutex, nullptr);
	if ((long)state == IN_LOOP)
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
	started_count++;
	if ((long)state == IN_COND_WAIT)
		pthread_cond_wait(&cond, &mutex);
	else if ((long)state == IN_READ)
		CHECK(!read(pair.in, &(char){ 0 }, 1));
	else if ((long)state == IN_SLEEP)
		sleep(1000);
	else if ((long)state == IN_SEM_WAIT)
		sem_wait(&may_continue);
	else if ((long)state == IN_STDIO)
		fgetc(stream);
	while ((long)state == IN_LOOP && started_count)
		;
	pthread_cleanup_pop(false);
	return nullptr;
}

TEST(a_thread_can_be_cancelled_in_each_state)
{
	sem_init(&may_continue, 0, 0);
	pair = fd_pair_open(UNIX_STREAM);
	for (long i = 0; i < 2 * STATE_COUNT; i++) {
		pthread_t thread = start_thread(wait_for_cancellation, (void *)(i / 2));

		/* In every second round, the thread may not have started. */
		if (i % 2 || i / 2 == IN_LOOP)
			WAIT_UNTIL(started_count == i + 1);
		if (i % 2 && i / 2 < IN_STDIO)
			wait_until_parked(1);
		CHECK_EQ(pthread_cancel(thread), 0);
		CHECK_EQ(join_with_result(thread), PTHREAD_CANCELED);
		CHECK_EQ(cleanup_count, i + 1);
	}
}

static void *wait_with_cancellation_disabled(void *)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
	CHECK_EQ(sem_wait(&may_continue), 0);
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
	return &may_continue;
}

static void *test_for_cancellation(void *)
{
	pthread_testcancel();
	return nullptr;
}

TEST(a_cancellation_that_is_not_acted_on_ends_with_its_thread)
{
	pthread_t thread;

	sem_init(&may_continue, 0, 0);
	thread = start_thread(wait_with_cancellation_disabled, nullptr);
	wait_until_parked(1);
	CHECK_EQ(pthread_cancel(thread), 0);
	wait_until_parked(1);
	sem_post(&may_continue);
	CHECK_EQ(join_with_result(thread), &may_continue);
	for (int i = 0; i < 10; i++)
		CHECK(!run_thread(nullptr, test_for_cancellation, nullptr));
}

static void *join_main_thread(void *main_thread)
{
	CHECK_EQ(join_with_result((pthread_t)main_thread), 3);
	printf("last");
	return nullptr;
}

static void exit_main_thread(void *)
{
	dup2(STDERR_FILENO, STDOUT_FILENO);
	start_thread(join_main_thread, (void *)pthread_self());
	pthread_exit((void *)3);
}

TEST(the_process_exits_with_its_last_thread)
{
	struct test_child child;

	test_run_child(&child, exit_main_thread, nullptr);
	CHECK_EQ(child.status, 0);
	CHECK(!strcmp(child.err, "last"));
}

static void *report_if_task(void *)
{
	return (void *)(long)!!kgo_id();
}

static void *fork_and_return(void *other_thread)
{
	pthread_t self = pthread_self();
	pid_t pid;

	/* The main thread is joining this one. */
	WAIT_UNTIL(strstr(read_file("/proc/self/stat"), ") S "));
	pid = fork();
	if (pid)
		return (void *)(long)wait_process(pid);
	CHECK(pthread_equal(self, pthread_self()) && gettid() == getpid());
	CHECK_EQ(pthread_join((pthread_t)other_thread, nullptr), 0);
	CHECK_EQ(run_thread(nullptr, report_if_task, nullptr), actors_are_tasks());
	start_thread(join_main_thread, (void *)self);
	close(STDOUT_FILENO);
	return (void *)3;
}

TEST(the_child_of_a_thread_has_threads_of_its_own)
{
	sem_init(&may_continue, 0, 0);
	CHECK(!run_thread(nullptr, fork_and_return,
			  (void *)start_thread(wait_and_get_self, nullptr)));
}

TEST(a_daemon_keeps_its_tasks_after_it_has_dropped_its_privileges)
{
	CHECK(!setgroups(0, nullptr) && !setgid(65534) && !setuid(65534));
	CHECK_EQ(run_thread(nullptr, report_if_task, nullptr), actors_are_tasks());
}

static int exit_c11_thread(void *)
{
	CHECK_EQ(!!kgo_id(), actors_are_tasks());
	CHECK_EQ(thrd_sleep(&(struct timespec){ .tv_nsec = 1000 }, nullptr), 0);
	thrd_exit(-4);
}

TEST(a_c11_thread_is_a_thread)
{
	thrd_t thread;
	int result;

	CHECK_EQ(thrd_create(&thread, exit_c11_thread, nullptr), thrd_success);
	CHECK(thrd_join(thread, &result) == thrd_success && result == -4);
}

static void *check_cpu_clock(void *)
{
	kgo_time last = 0;

	for (int i = 0; i < 20; i++) {
		kgo_time now = get_thread_cpu_time();

		CHECK_GE(now, last);
		last = now;
		usleep(100);
	}
	return nullptr;
}

TEST(the_cpu_clock_of_a_thread_is_monotonic)
{
	pthread_t threads[4];

	for (size_t i = 0; i < countof(threads); i++)
		threads[i] = start_thread(check_cpu_clock, nullptr);
	for (size_t i = 0; i < countof(threads); i++)
		join_thread(threads[i]);
}
