/* SPDX-License-Identifier: MIT */
/*
 * kgo: goroutines for C, scheduled by a Linux module.
 *
 * - Calls return 0 or a count on success and a negative errno on failure. No call changes errno, is
 *   async-signal-safe, or is a cancellation point for pthread_cancel().
 * - A deadline is an absolute CLOCK_MONOTONIC time in nanoseconds. A call that need not wait
 *   succeeds even if its deadline has passed; a call that would wait beyond it returns -ETIMEDOUT.
 * - Each task has a context, which it inherits from its spawner. A call that is documented as
 *   cancellable returns -ECANCELED once that context has ended.
 * - A call that returns an error has sent and received nothing, except that kgo_write(),
 *   kgo_writev() and kgo_sendfile() may have written the first part of their data.
 * - Misuse of a lock, a wait group or a channel aborts the process, naming the task and the cause.
 * - A task can migrate to another thread only in a call that waits or yields. Its thread-local
 *   variables, its pthread_self() and the locks that it holds migrate with it. A task may inherit
 *   the variables of one that has ended, as in a thread pool.
 * - Zeroed memory is a valid wait group, mutex, rwmutex, cond, once, key, config or attr.
 * - A task may free an object once every call that uses the object has returned. The call that woke
 *   this task is exempt: it no longer accesses the object.
 * - An external thread, one that kgo did not create, may make any call. It waits by blocking.
 */
#ifndef KGO_H
#define KGO_H

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int64_t kgo_time;

#define KGO_NOWAIT ((kgo_time)0)
#define KGO_FOREVER INT64_MAX
#define KGO_US ((kgo_time)1000)
#define KGO_MS ((kgo_time)1000000)
#define KGO_SEC ((kgo_time)1000000000)

typedef void kgo_fn(void *arg);
typedef struct kgo_ctx kgo_ctx;
typedef struct kgo_chan kgo_chan;

/* Names that start with kgo__ are private to this header and may change. */
struct kgo__waiter;

struct kgo__wait_queue {
	struct kgo__waiter *first;
};

struct kgo__lock {
	uint32_t held;
};

struct kgo__weighted_sem {
	uint64_t state;
	struct kgo__wait_queue waiters;
	struct kgo__lock lock;
};

/* libc lets the compiler cache errno's address, which with shared_tls changes as a task migrates. */
int *kgo__errno(void);
#undef errno
#define errno (*kgo__errno())

/* The runtime */

/**
 * struct kgo_config - settings of a runtime; 0 selects a field's default
 * @procs: the number of Ps, which is how many tasks run in parallel; at most 1024. Default:
 *	$KGO_PROCS, or else the number of CPUs in the affinity mask, capped at the cgroup's quota.
 *	That number follows later changes of both; see kgo_procs().
 * @max_threads: the maximum number of worker threads, at most 100,000. Default: $KGO_MAX_THREADS,
 *	or else 10,000, doubled up to 100,000 each time that runnable tasks have been given no
 *	thread for two seconds.
 * @stack_size: usable bytes of a task's stack, at most 1 GiB. Default: $KGO_STACK_SIZE, or else
 *	8 MiB; but 256 KiB where address space is limited or charged, as under RLIMIT_AS, strict
 *	overcommit or a sanitizer.
 * @slice: the time slice, after which a task can be preempted; 100 us to 10 s. Default: 10 ms.
 * @shared_tls: if not 0, tasks use the thread-local storage and the pthread identity of the worker
 *	that runs them, which makes a switch and a started task cheaper. Only errno, the
 *	floating-point mode and C++ exceptions then follow a task across a wait.
 *
 * If tasks block every worker for 50 ms, and @max_threads or the system prevents another, two
 * reserve threads let the program cancel its work. They expire timers and context deadlines, and
 * run only these tasks, however many others are queued:
 *
 * - On either thread, the functions of kgo_after() and kgo_ctx_hook(), and any task that a signal
 *   has woken through kgo_signal_open(), until they end.
 * - On one thread at a time, a task whose wait has been completed by a deadline, a timer or the end
 *   of a context, until its next wait.
 *
 * Such a task occupies its reserve thread while it blocks in the kernel. One of the second kind
 * then delays only its own kind; two blocked tasks stop the reserve until one of them continues.
 * If it still blocks after a worker has continued, its thread becomes a worker and is replaced, so
 * the workers can exceed @max_threads by two.
 */
struct kgo_config {
	unsigned int procs;
	unsigned int max_threads;
	size_t stack_size;
	kgo_time slice;
	int shared_tls;
	/* private: must be 0 */
	uint32_t kgo__reserved[25];
};

/**
 * kgo_run() - start a runtime, run a task on it and finish it
 * @config: settings, or NULL
 * @fn: the function of the first task
 * @arg: its argument
 *
 * Return: 0 once every task has ended, or an error of kgo_start() or kgo_finish().
 */
int kgo_run(const struct kgo_config *config, kgo_fn *fn, void *arg);

/**
 * kgo_start() - start the process's runtime
 * @config: settings, or NULL
 *
 * Worker threads inherit the caller's affinity, namespaces, floating-point mode and signal mask.
 * They unblock SIGURG and SIGSEGV, which the runtime needs.
 *
 * The runtime keeps a descriptor open, which is never 0, 1 or 2. If the program closes it, as
 * closefrom(3) does, the process aborts with a message at the next use.
 *
 * If SIGQUIT, SIGABRT, SIGSEGV, SIGBUS, SIGFPE or SIGILL terminates the process and the program has
 * no handler for it, the runtime first lists the tasks on stderr: all of them for SIGQUIT,
 * otherwise up to 1,000. If $KGO_STATS is a period, such as 500ms or 2s, the runtime writes a line
 * of statistics to stderr once per period.
 *
 * Return: 0; -EINVAL for an invalid setting; -EBUSY if a runtime is running; -ENODEV if the module
 * is not loaded; -EACCES without permission to open /dev/kgo; -EACCES or -EPERM if a security
 * module or a seccomp filter denies another system call; -EPROTO if the module has another ABI
 * version; -ENOMEM, -EAGAIN or -EMFILE.
 */
int kgo_start(const struct kgo_config *config);

/**
 * kgo_finish() - wait for every task to end, then stop the runtime
 *
 * A new runtime can be started afterwards.
 *
 * Return: 0; -EDEADLK if the remaining tasks are deadlocked, in which case they are listed on
 * stderr and abandoned; -EINVAL if the caller is a task, or if no runtime is running.
 */
int kgo_finish(void);

/**
 * kgo_procs() - get the number of Ps, which is how many tasks can run in parallel
 *
 * Unless kgo_config.procs, $KGO_PROCS or kgo_set_procs() has set it, the number follows the
 * cgroup's CPU quota and the affinity mask of the runtime's threads, which a cpuset or taskset -a
 * changes. Both are read once a second while tasks run, and when one runs after an idle period.
 * The cgroup is the one in which the process called kgo_start().
 *
 * Return: the number of Ps, or 0 if no runtime is running.
 */
unsigned int kgo_procs(void);

/**
 * kgo_set_procs() - set the number of Ps
 * @procs: 1 to 1024; it may exceed the number of CPUs
 *
 * Return: 0, -EINVAL or -ENOMEM.
 */
int kgo_set_procs(unsigned int procs);

/**
 * kgo_strerror() - describe an error
 * @err: the return value of a kgo call
 *
 * If it is called directly after the call that failed, the message includes the cause and the
 * remedy, where kgo knows them. A call that knows neither, such as kgo_mutex_trylock(), records
 * nothing, so the message may then describe an earlier call that failed with the same @err.
 *
 * Return: a static string.
 */
const char *kgo_strerror(int err);

/* Wait groups */

typedef struct kgo_wg {
	uint64_t kgo__state;
	struct kgo__wait_queue kgo__waiters;
	struct kgo__lock kgo__lock;
} kgo_wg;

/**
 * kgo_wg_add() - add to a wait group's count; aborts if the count becomes negative
 * @wg: the wait group
 * @n: the increment, which may be negative
 */
void kgo_wg_add(kgo_wg *wg, int n);

/**
 * kgo_wg_done() - decrement a wait group's count
 * @wg: the wait group
 */
void kgo_wg_done(kgo_wg *wg);

/**
 * kgo_wg_wait() - wait for a wait group's count to reach zero
 * @wg: the wait group
 * @deadline: when to time out
 *
 * Return: 0 or -ETIMEDOUT.
 */
int kgo_wg_wait(kgo_wg *wg, kgo_time deadline);

/* Tasks */

/**
 * enum kgo_priority - the priority class of a task
 * @KGO_PRIORITY_LOW: weight 1
 * @KGO_PRIORITY_NORMAL: weight 4; the class of tasks that an external thread spawns
 * @KGO_PRIORITY_HIGH: weight 16
 *
 * Classes that have runnable tasks share CPU time in proportion to their weights, regardless of the
 * number of tasks in each, so none starves. A new or woken task runs before the backlog of lower
 * classes. Only tasks of the normal class are queued per P, so they spawn and switch fastest.
 */
enum kgo_priority {
	KGO_PRIORITY_LOW = 1,
	KGO_PRIORITY_NORMAL,
	KGO_PRIORITY_HIGH
};

/**
 * struct kgo_attr - settings of one task; 0 or NULL selects a field's default
 * @name: shown in dumps, traces and fatal errors. Its first 128 bytes are copied.
 * @stack_size: the minimum usable stack size in bytes, at most 1 GiB. Default: the runtime's.
 * @ctx: the task's context. Default: the spawner's.
 * @wg: a wait group that is incremented at the spawn, and decremented when the task ends
 * @priority: the task's priority class. Default: the spawner's.
 */
struct kgo_attr {
	const char *name;
	size_t stack_size;
	kgo_ctx *ctx;
	kgo_wg *wg;
	enum kgo_priority priority;
	/* private: must be 0 */
	uint32_t kgo__reserved[7];
};

/**
 * kgo_spawn() - run a function as a new task
 * @fn: the function
 * @arg: its argument
 *
 * A task that calls pthread_exit() ends as if it had returned, and its thread exits.
 *
 * Return: 0, which guarantees that the task will run; -ENOMEM; -EAGAIN at 16,777,215 live tasks;
 * -EINVAL if no runtime is running.
 */
int kgo_spawn(kgo_fn *fn, void *arg);

/**
 * kgo_spawn_with() - kgo_spawn() with settings
 * @attr: settings, or NULL
 * @fn: the function
 * @arg: its argument
 *
 * Return: as kgo_spawn(), or -EINVAL for an invalid setting.
 */
int kgo_spawn_with(const struct kgo_attr *attr, kgo_fn *fn, void *arg);

/**
 * kgo_set_priority() - change the calling task's priority class
 * @priority: the new class, which tasks that the caller spawns afterwards inherit
 *
 * Return: 0, or -EINVAL if @priority is invalid or the caller is not a task.
 */
int kgo_set_priority(enum kgo_priority priority);

/**
 * kgo_yield() - requeue the calling task behind the other runnable tasks of its class
 */
void kgo_yield(void);

/**
 * kgo_id() - get the calling task's id
 *
 * Return: an id that the process never reuses, or 0 if the caller is not a task.
 */
uint64_t kgo_id(void);

/**
 * kgo_lock_thread() - bind the calling task to its thread, which then runs no other task
 *
 * Calls nest. The task must undo its changes to the thread before the last kgo_unlock_thread(). If
 * the task ends while locked, the thread exits. On an external thread this does nothing.
 */
void kgo_lock_thread(void);

/**
 * kgo_unlock_thread() - undo one kgo_lock_thread(); does nothing if the task is not locked
 */
void kgo_unlock_thread(void);

/**
 * struct kgo_key - the key of a task-local value; its address is its identity
 * @destructor: if not NULL, called with a task's non-NULL value when that task ends
 */
typedef struct kgo_key {
	kgo_fn *destructor;
} kgo_key;

/**
 * kgo_local_get() - get a task-local value of the calling task or external thread
 * @key: the key
 *
 * Return: the value, or NULL if none has been set. Values are not inherited.
 */
void *kgo_local_get(const kgo_key *key);

/**
 * kgo_local_set() - set a task-local value of the caller, without destroying the old value
 * @key: the key
 * @value: the new value. NULL releases the memory for @key, and cannot fail.
 *
 * Destructors run in the task, before its wait group is decremented. If destructors set new values,
 * those are destroyed too, for up to four iterations in total.
 *
 * Return: 0 or -ENOMEM.
 */
int kgo_local_set(const kgo_key *key, void *value);

/* Diagnostics */

/**
 * kgo_dump() - list every task with its state, wait reason, wait duration and spawn location
 * @fd: the output descriptor
 *
 * A task that waits for one channel, lock, condition variable, semaphore or wait group is listed
 * with that object's address.
 *
 * A spawn location is an object file and an offset, which addr2line converts to a source line.
 * A slow reader delays only the caller. If the runtime finishes meanwhile, the list ends there.
 *
 * Return: 0, the error of write(2), or -EINVAL if no runtime is running.
 */
int kgo_dump(int fd);

/**
 * kgo_leaks() - wait for every task except the caller to end, and list those that remain
 * @fd: the output descriptor for the list, which has the format of kgo_dump()
 * @deadline: when to time out. A task has ended once its kgo_attr.wg is decremented or its group is
 *	joined. Allow a short delay for one that reports its end itself, as with kgo_wg_done().
 *
 * Return: the number of remaining tasks, or an error of kgo_dump().
 */
int kgo_leaks(int fd, kgo_time deadline);

/**
 * struct kgo_stats - a runtime's statistics, as in debugfs; they are not an atomic snapshot
 * @procs: Ps in use
 * @threads: worker threads
 * @idle_threads: worker threads that are idle
 * @tasks_runnable: tasks that wait for a P
 * @tasks_running: tasks that run on a P
 * @tasks_waiting: tasks that wait in a kgo call
 * @tasks_syscall: tasks whose thread has blocked in the kernel
 * @tasks_preempted: tasks that are preempted
 * @stack_bytes: resident memory of the stacks, in use or cached
 * @spawned: tasks spawned
 * @ended: tasks that have returned
 * @steal_attempts: times that a P with an empty run queue scanned the other Ps
 * @steals: times that a P stole tasks from another
 * @handoffs: times that a thread blocked and its P was handed off
 * @preemptions: times that a running task was preempted
 * @parks: times that a thread parked because it had no work or no P
 * @latency: a histogram of scheduling latency, estimated by sampling. Bucket 0 counts latencies
 *	below 256 ns, bucket 1 those from 256 to 511 ns, and each further bucket doubles the bound.
 * @compacted_stacks: stacks of idle tasks that are compacted, and so have no resident page
 * @compacted_bytes: kernel memory that holds the content of compacted stacks
 */
struct kgo_stats {
	uint64_t procs;
	uint64_t threads;
	uint64_t idle_threads;
	uint64_t tasks_runnable;
	uint64_t tasks_running;
	uint64_t tasks_waiting;
	uint64_t tasks_syscall;
	uint64_t tasks_preempted;
	uint64_t stack_bytes;
	uint64_t spawned;
	uint64_t ended;
	uint64_t steal_attempts;
	uint64_t steals;
	uint64_t handoffs;
	uint64_t preemptions;
	uint64_t parks;
	uint64_t latency[32];
	uint64_t compacted_stacks;
	uint64_t compacted_bytes;
	/* private: reserved for new fields */
	uint64_t kgo__reserved[14];
};

/**
 * kgo_stats() - read the runtime's statistics
 * @stats: receives the statistics
 *
 * Its run time is proportional to the peak number of tasks.
 *
 * Return: 0, or -EINVAL if no runtime is running.
 */
int kgo_stats(struct kgo_stats *stats);

/* Time */

/**
 * kgo_now() - read CLOCK_MONOTONIC
 *
 * Return: nanoseconds.
 */
kgo_time kgo_now(void);

/**
 * kgo_sleep() - wait for a duration, without occupying a thread; cancellable
 * @duration: nanoseconds
 *
 * Return: 0 or -ECANCELED.
 */
int kgo_sleep(kgo_time duration);

/* Timers fire only while a runtime is running, and do not delay kgo_finish(). */
typedef struct kgo_timer kgo_timer;

/**
 * kgo_timer_new() - create a timer that sends the time on its channel once
 * @delay: nanoseconds from now
 *
 * Return: the timer, or NULL if allocation fails.
 */
kgo_timer *kgo_timer_new(kgo_time delay);

/**
 * kgo_ticker_new() - create a timer that sends the time on its channel periodically
 * @period: nanoseconds; aborts unless it is positive
 *
 * The channel buffers one tick. Further ticks are dropped until that one has been received.
 *
 * Return: the timer, or NULL if allocation fails.
 */
kgo_timer *kgo_ticker_new(kgo_time period);

/**
 * kgo_after() - create a timer that runs a function as a new task, with the NULL context
 * @delay: nanoseconds from now
 * @fn: the function
 * @arg: its argument
 * @timer: receives the timer. @fn may free it.
 *
 * If the runtime finishes before the timer expires, @fn is not called.
 *
 * Return: as kgo_spawn().
 */
int kgo_after(kgo_time delay, kgo_fn *fn, void *arg, kgo_timer **timer);

/**
 * kgo_timer_chan() - get a timer's receive-only channel of kgo_time
 * @timer: the timer
 *
 * Return: the channel, or NULL for a timer of kgo_after().
 */
kgo_chan *kgo_timer_chan(kgo_timer *timer);

/**
 * kgo_timer_stop() - stop a timer; no tick from before this call is received after it
 * @timer: the timer
 *
 * For a timer of kgo_after(), it does not wait for a function that has already started.
 *
 * Return: 1 if it prevented a tick or a call; 0 if the timer had already stopped or expired.
 */
int kgo_timer_stop(kgo_timer *timer);

/**
 * kgo_timer_reset() - stop and restart a timer atomically
 * @timer: the timer
 * @delay: nanoseconds from now; for a ticker, also the new period
 *
 * Return: as kgo_timer_stop(); for a timer of kgo_after(), also an error of kgo_spawn().
 */
int kgo_timer_reset(kgo_timer *timer, kgo_time delay);

/**
 * kgo_timer_free() - stop a timer, and free it and its channel
 * @timer: the timer, or NULL
 */
void kgo_timer_free(kgo_timer *timer);

/* Locks. They have no owner: one task may lock and another unlock. None is recursive. */

typedef struct kgo_mutex {
	uint32_t kgo__state;
	uint32_t kgo__barge_count;
	kgo_time kgo__barging_since;
	struct kgo__wait_queue kgo__waiters;
	struct kgo__lock kgo__lock;
} kgo_mutex;

/**
 * kgo_mutex_lock() - lock a mutex
 * @mutex: the mutex
 *
 * A running task may acquire the mutex ahead of its waiters. This barging is bounded, so no waiter
 * starves.
 */
void kgo_mutex_lock(kgo_mutex *mutex);

/**
 * kgo_mutex_trylock() - lock a mutex if it is unlocked
 * @mutex: the mutex
 *
 * Return: 0 or -EBUSY.
 */
int kgo_mutex_trylock(kgo_mutex *mutex);

/**
 * kgo_mutex_unlock() - unlock a mutex; aborts if it is not locked
 * @mutex: the mutex
 */
void kgo_mutex_unlock(kgo_mutex *mutex);

/* The inline fast paths of lock, trylock and unlock: one atomic operation and no function call. */
#define KGO__ALWAYS __attribute__((__gnu_inline__, __always_inline__))
#define KGO__LOCKED 0x1
#define KGO__FAST_UNLOCK 0x100

void kgo__mutex_lock(kgo_mutex *mutex);
void kgo__mutex_unlock(kgo_mutex *mutex);

extern inline KGO__ALWAYS int kgo__mutex_is_unlocked(kgo_mutex *mutex)
{
	return !(__atomic_load_n(&mutex->kgo__state, __ATOMIC_RELAXED) & KGO__LOCKED);
}

extern inline KGO__ALWAYS int kgo__mutex_try(kgo_mutex *mutex)
{
	return !(__atomic_fetch_or(&mutex->kgo__state, KGO__LOCKED, __ATOMIC_ACQUIRE) &
		 KGO__LOCKED);
}

extern inline KGO__ALWAYS int kgo__mutex_release(kgo_mutex *mutex)
{
	uint32_t state = __atomic_load_n(&mutex->kgo__state, __ATOMIC_RELAXED);
	uint32_t next = state - KGO__LOCKED - (state < KGO__FAST_UNLOCK ? 0 : KGO__FAST_UNLOCK);

	return (state == KGO__LOCKED || (state > KGO__FAST_UNLOCK && (state & KGO__LOCKED))) &&
	       __atomic_compare_exchange_n(&mutex->kgo__state, &state, next, 0, __ATOMIC_RELEASE,
					   __ATOMIC_RELAXED);
}

#ifndef KGO__OUT_OF_LINE
extern inline KGO__ALWAYS void kgo_mutex_lock(kgo_mutex *mutex)
{
	if (!kgo__mutex_try(mutex))
		kgo__mutex_lock(mutex);
}

extern inline KGO__ALWAYS int kgo_mutex_trylock(kgo_mutex *mutex)
{
	return kgo__mutex_is_unlocked(mutex) && kgo__mutex_try(mutex) ? 0 : -EBUSY;
}

extern inline KGO__ALWAYS void kgo_mutex_unlock(kgo_mutex *mutex)
{
	if (!kgo__mutex_release(mutex))
		kgo__mutex_unlock(mutex);
}
#endif

/* Writers are serialized. The first blocks new readers, which then precede the next writer. */
typedef struct kgo_rwmutex {
	struct kgo__weighted_sem kgo__sem;
	kgo_mutex kgo__writer_mutex;
	uint32_t kgo__deadlock_count;
} kgo_rwmutex;

/**
 * kgo_rwmutex_lock() - lock for writing
 * @rwmutex: the lock
 */
void kgo_rwmutex_lock(kgo_rwmutex *rwmutex);

/**
 * kgo_rwmutex_trylock() - lock for writing if that is possible without waiting
 * @rwmutex: the lock
 *
 * Return: 0 or -EBUSY.
 */
int kgo_rwmutex_trylock(kgo_rwmutex *rwmutex);

/**
 * kgo_rwmutex_unlock() - release a write lock; aborts if the lock is not held for writing
 * @rwmutex: the lock
 */
void kgo_rwmutex_unlock(kgo_rwmutex *rwmutex);

/**
 * kgo_rwmutex_rlock() - lock for reading
 * @rwmutex: the lock
 */
void kgo_rwmutex_rlock(kgo_rwmutex *rwmutex);

/**
 * kgo_rwmutex_tryrlock() - lock for reading if that is possible without waiting
 * @rwmutex: the lock
 *
 * Return: 0 or -EBUSY.
 */
int kgo_rwmutex_tryrlock(kgo_rwmutex *rwmutex);

/**
 * kgo_rwmutex_runlock() - release a read lock; aborts if the lock is not held for reading
 * @rwmutex: the lock
 */
void kgo_rwmutex_runlock(kgo_rwmutex *rwmutex);

typedef struct kgo_cond {
	struct kgo__wait_queue kgo__waiters;
	struct kgo__lock kgo__lock;
} kgo_cond;

/**
 * kgo_cond_wait() - unlock a mutex, wait for a signal, and relock the mutex, also after a timeout
 * @cond: the condition variable
 * @mutex: a locked mutex
 * @deadline: when to time out
 *
 * Return: 0 after a signal or broadcast, never spuriously; or -ETIMEDOUT, which consumes no signal.
 */
int kgo_cond_wait(kgo_cond *cond, kgo_mutex *mutex, kgo_time deadline);

/**
 * kgo_cond_signal() - wake the oldest waiter, if there is one
 * @cond: the condition variable
 */
void kgo_cond_signal(kgo_cond *cond);

/**
 * kgo_cond_broadcast() - wake every waiter
 * @cond: the condition variable
 */
void kgo_cond_broadcast(kgo_cond *cond);

typedef struct kgo_once {
	uint32_t kgo__done;
	kgo_mutex kgo__mutex;
} kgo_once;

/**
 * kgo_once_do() - call a function exactly once
 * @once: records whether the call has been made
 * @fn: the function. If it throws a C++ exception, the call counts as complete.
 * @arg: its argument
 *
 * Only the first call with @once runs @fn. Every other call waits until @fn has completed.
 */
void kgo_once_do(kgo_once *once, kgo_fn *fn, void *arg);

#define KGO__ONCE_COMPLETE 2

void kgo__once_do(kgo_once *once, kgo_fn *fn, void *arg);

#ifndef KGO__OUT_OF_LINE
extern inline KGO__ALWAYS void kgo_once_do(kgo_once *once, kgo_fn *fn, void *arg)
{
	if (__atomic_load_n(&once->kgo__done, __ATOMIC_ACQUIRE) != KGO__ONCE_COMPLETE)
		kgo__once_do(once, fn, arg);
}
#endif

/* A weighted semaphore. Waiters are served FIFO, so a small request waits behind a large one. */
typedef struct kgo_sem {
	struct kgo__weighted_sem kgo__sem;
	uint64_t kgo__size;
} kgo_sem;

/**
 * kgo_sem_init() - initialize a semaphore with no weight acquired
 * @sem: the semaphore
 * @size: its capacity: the maximum total weight that can be acquired
 *
 * Return: 0, or -EINVAL if @size is negative.
 */
int kgo_sem_init(kgo_sem *sem, int64_t size);

/**
 * kgo_sem_acquire() - acquire weight from a semaphore; cancellable, even if it need not wait
 * @sem: the semaphore
 * @n: the weight
 * @deadline: when to time out
 *
 * Return: 0, -ETIMEDOUT, -ECANCELED, or -EINVAL if @n is negative or exceeds the capacity.
 */
int kgo_sem_acquire(kgo_sem *sem, int64_t n, kgo_time deadline);

/**
 * kgo_sem_release() - release weight to a semaphore; aborts if @n exceeds the acquired weight
 * @sem: the semaphore
 * @n: the weight
 */
void kgo_sem_release(kgo_sem *sem, int64_t n);

/*
 * Channels. Values are copied. A NULL channel is never ready. Sending, receiving and selecting are
 * cancellable, but only when they would have to wait. In C++, a value must be trivially copyable;
 * kgo::channel in <kgo.hpp> takes any other.
 */

/**
 * kgo_chan_new() - create a channel
 * @elem_size: the size of a value in bytes, which may be 0
 * @capacity: the number of values that it buffers. With 0, a send waits for a receiver.
 *
 * Return: the channel, or NULL if allocation fails or the buffer size overflows.
 */
kgo_chan *kgo_chan_new(size_t elem_size, size_t capacity);

/**
 * kgo_chan_send() - send a value
 * @chan: the channel
 * @elem: the value
 * @deadline: when to time out
 *
 * Return: 0, -EPIPE if the channel is closed, -ETIMEDOUT or -ECANCELED.
 */
int kgo_chan_send(kgo_chan *chan, const void *elem, kgo_time deadline);

/**
 * kgo_chan_recv() - receive the oldest value
 * @chan: the channel
 * @elem: receives the value; NULL discards it
 * @deadline: when to time out
 *
 * Return: 0, -EPIPE if the channel is closed and empty, -ETIMEDOUT or -ECANCELED.
 */
int kgo_chan_recv(kgo_chan *chan, void *elem, kgo_time deadline);

/**
 * kgo_chan_close() - close a channel for sending; buffered values can still be received
 * @chan: the channel; aborts if it is NULL
 *
 * Return: 0, or -EPIPE if it was already closed.
 */
int kgo_chan_close(kgo_chan *chan);

/**
 * kgo_chan_free() - free a channel; aborts if it has a waiter
 * @chan: the channel, or NULL
 */
void kgo_chan_free(kgo_chan *chan);

/**
 * kgo_chan_len() - get the number of values that are buffered in a channel
 * @chan: the channel, or NULL
 *
 * Return: the count.
 */
size_t kgo_chan_len(const kgo_chan *chan);

/**
 * kgo_chan_cap() - get the capacity of a channel
 * @chan: the channel, or NULL
 *
 * Return: the capacity.
 */
size_t kgo_chan_cap(const kgo_chan *chan);

enum kgo_op {
	KGO_RECV,
	KGO_SEND,
	KGO_POLL
};

/**
 * struct kgo_case - one operation that kgo_select() may perform
 * @chan: the channel; not used by KGO_POLL
 * @op: the operation
 * @elem: as for kgo_chan_send() or kgo_chan_recv(). For KGO_POLL, a struct pollfd, whose revents
 *	is overwritten; a negative descriptor in it is never ready.
 * @result: set if this case is selected: 0 or -EPIPE. For KGO_POLL, the ready events or -EBADF.
 */
struct kgo_case {
	kgo_chan *chan;
	enum kgo_op op;
	void *elem;
	int result;
};

/**
 * kgo_select() - perform exactly one of several operations, selected at random from the ready ones
 * @cases: the operations
 * @n: the number of cases: at most INT_MAX, of which at most 65,536 are KGO_POLL. With more than
 *	64, the call may allocate memory.
 * @deadline: when to time out
 *
 * Each ready case is selected with equal probability.
 *
 * A few files, such as /proc/self/mounts, report each event to one poll only. If the call consumes
 * such an event, the case's revents shows it, even if the call selects another case or fails.
 *
 * Return: the index of the selected case, -ETIMEDOUT, -ECANCELED, -EINVAL, -ENOMEM or -EMFILE.
 */
int kgo_select(struct kgo_case *cases, size_t n, kgo_time deadline);

/*
 * Typed channels. Passing a pointer to another type than the element type is a compile error. The
 * member .chan is the untyped channel, for the calls that transfer no value.
 *
 *	typedef KGO_CHAN_OF(int) int_chan;
 *	int_chan numbers;
 *
 *	KGO_CHAN_INIT(numbers, 16);
 *	KGO_CHAN_SEND(numbers, &value, KGO_FOREVER);
 *	kgo_chan_free(numbers.chan);
 */
#define KGO_CHAN_OF(type) \
	union { \
		kgo_chan *chan; \
		__typeof__(type) *kgo__type; \
	}

/* Evaluates to the untyped channel, or to NULL if allocation fails. */
#define KGO_CHAN_INIT(typed, capacity) \
	((typed).chan = kgo_chan_new(sizeof(*(typed).kgo__type), capacity))
#define KGO_CHAN_SEND(typed, elem, deadline) \
	kgo_chan_send((typed).chan, KGO__SOURCE(typed, elem), deadline)
#define KGO_CHAN_RECV(typed, elem, deadline) \
	kgo_chan_recv((typed).chan, KGO__TARGET(typed, elem), deadline)
#define KGO_CASE_SEND(typed, elem) kgo__case((typed).chan, KGO_SEND, KGO__SOURCE(typed, elem))
#define KGO_CASE_RECV(typed, elem) kgo__case((typed).chan, KGO_RECV, KGO__TARGET(typed, elem))

static inline struct kgo_case kgo__case(kgo_chan *chan, enum kgo_op op, const void *elem)
{
	struct kgo_case made = { chan, op, (void *)(uintptr_t)elem, 0 };

	return made;
}

#ifdef __cplusplus
#define KGO__FITS(a, b) __is_same(a, b)
#else
#define KGO__FITS(a, b) __builtin_types_compatible_p(a, b)
#endif

/* The array's size is negative if the type is wrong. */
#define KGO__CHECKED(elem, a, b) ((void)sizeof(char[KGO__FITS(a, b) ? 1 : -1]), (elem))
#define KGO__TARGET(typed, elem) \
	KGO__CHECKED(elem, __typeof__(&*(typed).kgo__type), __typeof__(&*(elem)))
#define KGO__SOURCE(typed, elem) \
	KGO__CHECKED(elem, const __typeof__(*(typed).kgo__type) *, const __typeof__(*(elem)) *)

/* Contexts. NULL is the background context, which never ends. */

/**
 * kgo_ctx_new() - create a context that ends with its parent, at a deadline, or when cancelled
 * @parent: the parent
 * @deadline: when the context expires, or KGO_FOREVER
 *
 * Return: the context, or NULL if allocation fails.
 */
kgo_ctx *kgo_ctx_new(kgo_ctx *parent, kgo_time deadline);

/**
 * kgo_ctx_cancel() - end a context and all its descendants, including those created later
 * @ctx: the context
 *
 * Once it has returned, no later send, receive, close, release or descriptor event completes a
 * cancellable wait in those contexts. Two things can still succeed: a channel operation that need
 * not wait, and a system call for which an I/O call has already tested its context.
 */
void kgo_ctx_cancel(kgo_ctx *ctx);

/**
 * kgo_ctx_cancel_cause() - kgo_ctx_cancel(), with a cause
 * @ctx: the context
 * @cause: what kgo_ctx_cause() returns for each context that this call ends; 0 means -ECANCELED
 */
void kgo_ctx_cancel_cause(kgo_ctx *ctx, int cause);

/**
 * kgo_ctx_err() - test whether a context has ended
 * @ctx: the context
 *
 * Return: 0 if it has not ended, -ECANCELED if it was cancelled, or -ETIMEDOUT if it expired.
 */
int kgo_ctx_err(const kgo_ctx *ctx);

/**
 * kgo_ctx_cause() - get the cause for which a context has ended
 * @ctx: the context
 *
 * Return: the cause if one was given, or else as kgo_ctx_err().
 */
int kgo_ctx_cause(const kgo_ctx *ctx);

/**
 * kgo_ctx_deadline() - get the earliest deadline of a context and its ancestors
 * @ctx: the context
 *
 * Return: the deadline, or KGO_FOREVER.
 */
kgo_time kgo_ctx_deadline(const kgo_ctx *ctx);

/**
 * kgo_ctx_done() - get a receive-only channel that is closed when a context ends
 * @ctx: the context
 *
 * Return: the channel, which has the lifetime of @ctx; NULL if @ctx is NULL.
 */
kgo_chan *kgo_ctx_done(kgo_ctx *ctx);

/**
 * kgo_ctx_current() - get the context of the calling task or external thread
 *
 * Return: the context, which the caller must not free.
 */
kgo_ctx *kgo_ctx_current(void);

/**
 * kgo_ctx_swap() - set the context of the calling task or external thread
 * @ctx: the new context. NULL makes clean-up code uncancellable.
 *
 * A task retains a reference to its initial context and to the last four that it swapped in. It can
 * therefore restore one of those even after the creator has called kgo_ctx_free().
 *
 * Return: the previous context.
 */
kgo_ctx *kgo_ctx_swap(kgo_ctx *ctx);

/**
 * kgo_ctx_free() - release the creator's reference to a context, without cancelling it
 * @ctx: the context
 *
 * The context is freed when its last user releases it.
 */
void kgo_ctx_free(kgo_ctx *ctx);

typedef struct kgo_hook kgo_hook;

/**
 * kgo_ctx_hook() - run a function as a new task, with the NULL context, when a context ends
 * @ctx: the context. If it has already ended, the task is spawned immediately.
 * @fn: the function, such as one that interrupts a blocking library
 * @arg: its argument
 * @hook: receives the hook, for kgo_hook_remove()
 *
 * If the runtime finishes before @ctx ends, @fn is not called.
 *
 * Return: as kgo_spawn().
 */
int kgo_ctx_hook(kgo_ctx *ctx, kgo_fn *fn, void *arg, kgo_hook **hook);

/**
 * kgo_hook_remove() - free a hook; if its function has been started, wait for it to return first
 * @hook: the hook. Its own function may remove it.
 *
 * Return: 1 if it prevented the call, or else 0.
 */
int kgo_hook_remove(kgo_hook *hook);

/* Task groups */

typedef struct kgo_group kgo_group;
typedef int kgo_group_fn(void *arg);

/**
 * kgo_group_new() - create a group whose first failure cancels its other tasks
 * @parent: the parent of the group's context; usually kgo_ctx_current()
 * @limit: the maximum number of concurrent tasks; 0 for no limit
 *
 * Return: the group, or NULL if allocation fails.
 */
kgo_group *kgo_group_new(kgo_ctx *parent, size_t limit);

/**
 * kgo_group_spawn() - run a function as a task of a group, waiting while the group is at its limit
 * @group: the group
 * @fn: the function, which returns 0 or an error. It runs even if the group has failed.
 * @arg: its argument
 * @deadline: when to time out, if the group stays at its limit
 *
 * Return: as kgo_spawn(), or -ETIMEDOUT.
 */
int kgo_group_spawn(kgo_group *group, kgo_group_fn *fn, void *arg, kgo_time deadline);

/**
 * kgo_group_ctx() - get the context of a group's tasks; its cause is the group's first error
 * @group: the group
 *
 * Return: the context, which the caller must not free.
 */
kgo_ctx *kgo_group_ctx(kgo_group *group);

/**
 * kgo_group_join() - wait for a group's tasks, then cancel its context and free the group
 * @group: the group
 *
 * Return: the first error that a task returned, or 0.
 */
int kgo_group_join(kgo_group *group);

/* Signals */

/**
 * kgo_signal_open() - deliver signals to a new channel of int, replacing their disposition
 * @signals: the signal numbers
 * @n: the length of @signals
 * @chan: receives the channel, which is receive-only
 *
 * Signals are delivered while a runtime is running, even if the program's threads block them. Each
 * subscribed channel receives its own copy. Repeats of a pending signal are coalesced.
 * The channel buffers 64 signals, and reserves a slot for each of @signals that it does not contain.
 * So it drops only the repeats of a signal that has yet to be received.
 *
 * Return: 0; -ENOMEM; -EINVAL for a signal that cannot be caught, reports a fault, or is SIGURG.
 */
int kgo_signal_open(const int *signals, size_t n, kgo_chan **chan);

/**
 * kgo_signal_close() - unsubscribe and free a channel of kgo_signal_open()
 * @chan: the channel, or NULL
 *
 * A signal to which no other channel subscribes has its previous disposition restored.
 */
void kgo_signal_close(kgo_chan *chan);

/*
 * I/O, on any descriptor, blocking or not, with no registration. A waiting task occupies no thread.
 *
 * Every call except kgo_listen() and kgo_close() is cancellable, even if it need not wait. Each
 * returns the errors of the system call that it is named after, -ETIMEDOUT and -ECANCELED. None
 * raises SIGPIPE or returns -EINTR. An external thread, or a task that is locked to its thread,
 * needs a free descriptor in order to wait; otherwise the call returns -EMFILE.
 *
 * As in Go, a call transfers what is available and waits only if nothing is. So SO_RCVLOWAT and a
 * terminal's VMIN delay a wakeup, but do not hold back bytes that have arrived before the call. The
 * deadline replaces SO_RCVTIMEO, SO_SNDTIMEO and VTIME. Of the calls that wait to read, write or
 * accept on one descriptor, an event wakes only the first.
 *
 * Regular files are read and written by blocking system calls, which ignore the deadline.
 *
 * Linux has no per-call non-blocking flag for a listening socket or a terminal, nor on some kernels
 * for a pipe or an eventfd. If such a descriptor is in blocking mode, kgo serializes the calls on
 * it and polls before each. A call can then exceed its deadline in two cases: code outside kgo uses
 * the descriptor concurrently, or a write exceeds the free capacity of a terminal or an eventfd.
 * O_NONBLOCK rules out both.
 */

/**
 * kgo_fd_wait() - wait until a descriptor is ready
 * @fd: the descriptor
 * @poll_events: as for poll(2)
 * @deadline: when to time out
 *
 * A cancelled call may consume an event that a file reports only once; see kgo_select().
 *
 * Return: the ready events, or an error.
 */
int kgo_fd_wait(int fd, int poll_events, kgo_time deadline);

/**
 * kgo_read() - read(2), waiting for at least one byte
 * @fd: the descriptor
 * @buf: the destination buffer
 * @n: the size of @buf
 * @deadline: when to time out
 *
 * Return: the byte count, which is 0 at end of file, or an error.
 */
ssize_t kgo_read(int fd, void *buf, size_t n, kgo_time deadline);

/**
 * kgo_readv() - kgo_read() into several buffers
 * @fd: the descriptor
 * @iov: the buffers
 * @count: the length of @iov
 * @deadline: when to time out
 *
 * Return: as kgo_read().
 */
ssize_t kgo_readv(int fd, const struct iovec *iov, int count, kgo_time deadline);

/**
 * kgo_write() - write a whole buffer; concurrent calls on a descriptor do not interleave
 * @fd: the descriptor
 * @buf: the data
 * @n: the size of @buf
 * @deadline: when to time out
 *
 * After any error, including -ETIMEDOUT and -ECANCELED, an unknown number of bytes from the start
 * of @buf, fewer than @n, may have been written. A retry would repeat them, so either close the
 * stream, or use kgo_write_some(), which can be resumed. A datagram is sent whole or not at all.
 *
 * Return: @n, or an error.
 */
ssize_t kgo_write(int fd, const void *buf, size_t n, kgo_time deadline);

/**
 * kgo_writev() - kgo_write() from several buffers
 * @fd: the descriptor
 * @iov: the buffers
 * @count: the length of @iov
 * @deadline: when to time out
 *
 * Return: as kgo_write().
 */
ssize_t kgo_writev(int fd, const struct iovec *iov, int count, kgo_time deadline);

/**
 * kgo_write_some() - write(2), waiting until at least one byte can be written
 * @fd: the descriptor
 * @buf: the data
 * @n: the size of @buf
 * @deadline: when to time out
 *
 * Return: the byte count, or an error, in which case nothing was written.
 */
ssize_t kgo_write_some(int fd, const void *buf, size_t n, kgo_time deadline);

/**
 * kgo_recvmsg() - recvmsg(2)
 * @fd: a socket
 * @msg: receives the message
 * @flags: as for recvmsg(2), but MSG_ERRQUEUE waits for a message, and MSG_WAITALL fails with
 *	-EINVAL
 * @deadline: when to time out
 *
 * Return: the byte count, or an error.
 */
ssize_t kgo_recvmsg(int fd, struct msghdr *msg, int flags, kgo_time deadline);

/**
 * kgo_sendmsg() - sendmsg(2); on a stream the count may be short
 * @fd: a socket
 * @msg: the message
 * @flags: as for sendmsg(2)
 * @deadline: when to time out
 *
 * Return: the byte count, or an error.
 */
ssize_t kgo_sendmsg(int fd, const struct msghdr *msg, int flags, kgo_time deadline);

/**
 * kgo_recvfrom() - kgo_recvmsg() with one buffer
 * @fd: a socket
 * @buf: the destination buffer
 * @n: the size of @buf
 * @flags: as for kgo_recvmsg()
 * @addr: receives the sender's address, unless it is NULL
 * @len: on entry the size of @addr; on return the size of the address
 * @deadline: when to time out
 *
 * Return: the byte count, or an error.
 */
ssize_t kgo_recvfrom(int fd, void *buf, size_t n, int flags, struct sockaddr *addr, socklen_t *len,
		     kgo_time deadline);

/**
 * kgo_sendto() - kgo_sendmsg() with one buffer
 * @fd: a socket
 * @buf: the data
 * @n: the size of @buf
 * @flags: as for kgo_sendmsg()
 * @addr: the destination address, or NULL
 * @len: the size of @addr
 * @deadline: when to time out
 *
 * Return: the byte count, or an error.
 */
ssize_t kgo_sendto(int fd, const void *buf, size_t n, int flags, const struct sockaddr *addr,
		   socklen_t len, kgo_time deadline);

/**
 * kgo_sendfile() - kgo_write() from a file; zero-copy if @out is non-blocking or a file
 * @out: the output descriptor
 * @in: a regular file
 * @offset: the start offset in @in, or NULL to use the file position. The one that is used advances
 *	by exactly the number of bytes written, even after an error.
 * @n: the number of bytes to write
 * @deadline: when to time out
 *
 * Return: @n, or a smaller count at end of file; or an error.
 */
ssize_t kgo_sendfile(int out, int in, off_t *offset, size_t n, kgo_time deadline);

/**
 * kgo_accept() - accept(2); each connection wakes only one of the waiting tasks
 * @fd: a listening socket
 * @addr: receives the peer's address, unless it is NULL
 * @len: on entry the size of @addr; on return the size of the address
 * @deadline: when to time out
 *
 * Return: a descriptor that is in blocking mode and close-on-exec, or an error.
 */
int kgo_accept(int fd, struct sockaddr *addr, socklen_t *len, kgo_time deadline);

/**
 * kgo_connect() - connect(2), during which the socket is briefly non-blocking
 * @fd: a socket. After an error, the caller must close it.
 * @addr: the peer's address
 * @len: the size of @addr
 * @deadline: when to time out
 *
 * Return: 0 or an error.
 */
int kgo_connect(int fd, const struct sockaddr *addr, socklen_t len, kgo_time deadline);

/**
 * kgo_listen() - create a socket that is bound to an address and, for TCP, listens
 * @network: "tcp" or "udp", or with 4 or 6 appended for that version of IP alone
 * @address: "host:port", "[IPv6 address]:port", or ":port" for every address. Host and port may be
 *	names. With port 0 the kernel assigns a port.
 *
 * The socket is non-blocking and close-on-exec. For UDP it has SO_BROADCAST. For TCP it has
 * SO_REUSEADDR, and its connections have TCP_NODELAY and keep-alive: after 15 idle seconds, up to 9
 * probes are sent 15 seconds apart. If none is answered, the connection fails with -ETIMEDOUT.
 *
 * Return: a descriptor; -EINVAL if an argument does not parse; -ENOENT if a name is unknown; or
 * another error.
 */
int kgo_listen(const char *network, const char *address);

/**
 * kgo_dial() - create a socket that is connected to an address
 * @network: as for kgo_listen()
 * @address: as for kgo_listen(), but ":port" is this machine
 * @deadline: when to time out. Resolving a name counts as waiting.
 *
 * If the call can time out or be cancelled, getaddrinfo(3) resolves names on a separate thread,
 * which may outlive the call and the runtime. At most 500 run at once, and further calls wait.
 *
 * The host's addresses are raced as in RFC 8305, alternating between IPv6 and IPv4. The next
 * attempt starts after a failure or after 250 ms, or sooner if @deadline or the deadline of the
 * current context is near.
 *
 * The socket is in blocking mode and close-on-exec, and is never connected to itself. It has
 * SO_BROADCAST, or TCP_NODELAY and keep-alive, as for kgo_listen().
 *
 * Return: as kgo_listen().
 */
int kgo_dial(const char *network, const char *address, kgo_time deadline);

/**
 * kgo_close() - close(2), after making the pending kgo calls on the descriptor return -EBADF
 * @fd: the descriptor. If no kgo call is pending on it, close(2) is equivalent.
 *
 * Return: 0 or an error.
 */
int kgo_close(int fd);

#pragma GCC visibility pop
#ifdef __cplusplus
}

#include "kgo/c_channel_check.hpp"
#endif

#endif
