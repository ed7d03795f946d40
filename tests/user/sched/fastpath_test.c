// SPDX-License-Identifier: MIT
/*
 * While a P has work, the common calls make no system call, and channels and locks allocate no
 * memory. A ptrace tracer counts system calls, or a seccomp filter forbids them.
 */
#include <kgo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/support/int_channel.h"
#include "tests/support/process.h"
#include "tests/support/syscall_tracer.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"
#include "uapi/abi.h"

#define CALLS 4000

static atomic_bool *counting;
static atomic_int started;
static long calls;

static void measure(void *workload)
{
	*counting = true;
	((void (*)(void))workload)();
	*counting = false;
	_exit(0);
}

static void run_traced(void *workload)
{
	start_runtime_with_slice(1, MAX_SLICE);
	spawn_task(nullptr, measure, workload);
	FAIL("the runtime ended first, with %d", kgo_finish());
}

/* New stacks take memory: mprotect() grows the heap for their TCBs, and an ioctl populates them. */
static void count_call(long number, const uint64_t *args)
{
	calls += *counting && number != SYS_mprotect &&
		 !(number == SYS_ioctl && args[1] == KGO_IOC_POPULATE);
}

/* The system calls of all threads while a task runs the workload. */
static long count_system_calls(void (*workload)(void))
{
	counting = alloc_shared_memory(sizeof(*counting));
	trace_process(run_traced, workload, count_call);
	return calls;
}

/* The limit allows for the system calls that allocate memory and start the idle workers. */
static void check_stays_in_user_mode(void (*workload)(void))
{
	CHECK_LT(count_system_calls(workload), CALLS / 20);
}

static void enter_kernel(void)
{
	for (int i = 0; i < CALLS / 10; i++)
		getppid();
}

TEST(the_tracer_sees_the_calls_of_a_task)
{
	CHECK_GE(count_system_calls(enter_kernel), CALLS / 10);
}

static void spawn_and_wait(void)
{
	kgo_wg wg = {};

	for (int i = 0; i < CALLS; i++) {
		spawn_task(&wg, do_nothing, nullptr);
		join_tasks(&wg);
	}
}

TEST(spawn_and_wait_make_no_system_call)
{
	check_stays_in_user_mode(spawn_and_wait);
}

static void yield_often(void *)
{
	for (int i = 0; i < CALLS; i++)
		kgo_yield();
}

static void yield_in_pair(void)
{
	spawn_task(nullptr, yield_often, nullptr);
	yield_often(nullptr);
}

TEST(yield_makes_no_system_call)
{
	check_stays_in_user_mode(yield_in_pair);
}

static void sleep_once(void *)
{
	started++;
	CHECK_OK(kgo_sleep(3600 * KGO_SEC));
}

static void put_tasks_to_sleep(void)
{
	spawn_tasks(nullptr, CALLS, sleep_once);
	while (started < CALLS)
		kgo_yield();
}

TEST(sleep_makes_no_system_call_behind_an_earlier_timer)
{
	check_stays_in_user_mode(put_tasks_to_sleep);
}

#define ROUNDS 200

static thread_local volatile long allocations;

/* A sanitizer brings an allocator of its own. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	allocations++;
	return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	allocations++;
	return __libc_realloc(old, size);
}
#endif

static struct kgo_chan *unbuffered, *buffered, *idle;
static struct kgo_timer *timer;
static kgo_mutex mutex;
static kgo_rwmutex rwmutex;
static kgo_cond cond;
static kgo_sem sem;
static kgo_once once;
static kgo_key key;

/* Each side has to wait for the other in most steps, since it yields while it holds a lock. */
static void use_everything(bool sends)
{
	enum kgo_op op = sends ? KGO_SEND : KGO_RECV;
	kgo_time deadline = get_deadline(LONG_TIMEOUT);
	struct kgo_case cases[64];
	int value = TEST_VALUE;

	for (size_t i = 0; i < countof(cases); i++)
		cases[i] = (struct kgo_case){ .chan = idle, .op = KGO_RECV };
	cases[1] = (struct kgo_case){ unbuffered, op, &value, 0 };
	CHECK_EQ(kgo_select(cases, countof(cases), deadline), 1);
	for (int i = 0; i < 4; i++) {
		kgo_chan *chan = i ? buffered : unbuffered;

		CHECK_GE(sends ? send_int(chan, i, deadline) : receive_int(chan, deadline), 0);
	}

	kgo_mutex_lock(&mutex);
	kgo_yield();
	if (++*(int *)kgo_local_get(&key) % 2)
		CHECK_OK(kgo_cond_wait(&cond, &mutex, deadline));
	else
		kgo_cond_signal(&cond);
	kgo_mutex_unlock(&mutex);

	(sends ? kgo_rwmutex_lock : kgo_rwmutex_rlock)(&rwmutex);
	kgo_yield();
	(sends ? kgo_rwmutex_unlock : kgo_rwmutex_runlock)(&rwmutex);
	CHECK_OK(kgo_sem_acquire(&sem, 1, deadline));
	kgo_yield();
	kgo_sem_release(&sem, 1);

	kgo_once_do(&once, do_nothing, nullptr);
	CHECK_EQ(kgo_timer_reset(timer, LONG_TIMEOUT), 1);
	CHECK_OK(kgo_ctx_err(kgo_ctx_current()));
}

static void report_system_call(int, siginfo_t *info, void *)
{
	FAIL("made system call %d", info->si_syscall);
}

/* For this thread. Whether reading the clock enters the kernel depends on the machine. */
static void forbid_system_calls(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { countof(code), code };
	struct sigaction action = { .sa_sigaction = report_system_call, .sa_flags = SA_SIGINFO };

	CHECK_EQ(sigaction(SIGSYS, &action, nullptr), 0);
	CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

static int arrivals;

static void run_partner(void *)
{
	CHECK_OK(kgo_local_set(&key, &arrivals));
	for (;;)
		use_everything(false);
}

static void measure_waits(void *)
{
	long before;

	CHECK_OK(kgo_local_set(&key, &arrivals));
	spawn_task(nullptr, run_partner, nullptr);
	use_everything(true);
	forbid_system_calls();
	before = allocations;
	for (int i = 0; i < ROUNDS; i++)
		use_everything(true);
	CHECK_EQ(allocations, before);
	_exit(0);
}

static void run_measured(void *)
{
	/* A page that had to be read would cost the thread its P. */
	CHECK_EQ(mlockall(MCL_CURRENT), 0);
	unbuffered = create_int_chan(0);
	buffered = create_int_chan(1);
	idle = create_int_chan(0);
	timer = kgo_timer_new(LONG_TIMEOUT);
	CHECK_OK(kgo_sem_init(&sem, 1));
	kgo_ctx_swap(create_ctx(nullptr, get_deadline(LONG_TIMEOUT)));
	start_runtime_with_slice(1, MAX_SLICE);
	spawn_task(nullptr, measure_waits, nullptr);
	FAIL("the runtime finished with %d", kgo_finish());
}

TEST(waits_with_a_context_and_a_deadline_need_no_memory_and_no_system_call)
{
	run_process(run_measured, nullptr);
}
