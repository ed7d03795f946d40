// SPDX-License-Identifier: MIT
/*
 * The manager's control of the number of workers. The pool is exhausted if no worker is idle, and
 * the limit or the system prevents another. It is stalled if in addition no worker picks a G. A
 * stall activates the reserve threads. If work waits throughout STALL_TIMEOUT, the default limit is
 * raised; at any other limit the stall is reported.
 */

#include "runtime/thread_limit.h"
#include "core/log.h"
#include "core/runtime_state.h"
#include "sched/procs.h"
#include "runtime/reserve.h"
#include "runtime/thread_pool.h"
#include "runtime/worker.h"

/* The initial limit if kgo_config.max_threads is 0. */
constexpr uint32_t DEFAULT_THREAD_LIMIT = 10000;
constexpr kgo_time RETRY_DELAY = 10 * KGO_MS;
/* An exhausted pool is stalled after this long without a context switch. */
constexpr kgo_time STALL_THRESHOLD = 50 * KGO_MS;
/* The interval at which a stalled pool is checked for waiting work, which no event reports. */
constexpr kgo_time STALL_POLL_INTERVAL = 250 * KGO_MS;
constexpr kgo_time STALL_TIMEOUT = 2 * KGO_SEC;

static struct thread_limit {
	uint32_t max_workers;
	kgo_time create_at; /* no thread is created before this time */
	bool creation_failed; /* of the last worker that was needed */
	bool need_is_unknown; /* the manager's last wait omitted KGO_EVENT_NEED_M until @create_at */
	kgo_time convert_at; /* KGO_FOREVER unless reserve_has_convertible_thread() */

	kgo_time check_at; /* KGO_FOREVER unless the pool is exhausted */
	uint32_t switch_count; /* when the pool was found exhausted */
	bool stalled;
	kgo_time work_waiting_since; /* during a stall, or KGO_FOREVER */
	bool raise_reported, stall_reported;
} limit;

static uint32_t get_initial_limit(void)
{
	return runtime.config.max_threads ?: DEFAULT_THREAD_LIMIT;
}

static uint32_t count_workers(void)
{
	return thread_pool.live_count - thread_pool.reserve_count;
}

static bool limit_is_reached(void)
{
	return count_workers() >= limit.max_workers;
}

static bool pool_can_grow(void)
{
	return !limit_is_reached() && !limit.creation_failed;
}

/* Creates the missing reserve threads, until the system refuses one. */
static void add_reserve_threads(void)
{
	while (thread_pool.reserve_count < RESERVE_THREAD_COUNT) {
		if (thread_pool_add_worker(worker_main, true))
			return;
	}
}

/*
 * Converts the reserve threads that still run a task STALL_THRESHOLD after a stall, since they keep
 * all switches on the slow path. It does not if the system is unlikely to allow a replacement, and
 * bounds the excess over the limit, which each stall could otherwise increase.
 */
static void convert_reserve_threads(kgo_time now)
{
	if (!reserve_has_convertible_thread()) {
		limit.convert_at = KGO_FOREVER;
		return;
	}
	if (limit.convert_at == KGO_FOREVER)
		limit.convert_at = now + STALL_THRESHOLD;
	if (now < limit.convert_at)
		return;
	limit.convert_at = now + STALL_POLL_INTERVAL;
	while (!limit.creation_failed &&
	       count_workers() < limit.max_workers + RESERVE_THREAD_COUNT &&
	       reserve_convert_thread())
		thread_pool.reserve_count--;
}

/* Called once the first worker exists. The reserve must exist before the system refuses threads. */
void thread_limit_init(void)
{
	limit = (struct thread_limit){ .max_workers = get_initial_limit(),
				       .convert_at = KGO_FOREVER,
				       .check_at = KGO_FOREVER };
	add_reserve_threads();
}

/* Adds the events and the deadline for thread_limit_adjust_pool() to @request. */
void thread_limit_prepare_wait(struct kgo_manage *request, kgo_time now)
{
	request->deadline = min(request->deadline, limit.check_at);
	request->deadline = min(request->deadline, limit.convert_at);
	if (kgo_load(thread_pool.exited))
		request->deadline = min(request->deadline, now + RETRY_DELAY);
	limit.need_is_unknown = !limit_is_reached() && now < limit.create_at;
	if (limit.need_is_unknown)
		request->deadline = min(request->deadline, limit.create_at);
	else if (!limit_is_reached())
		request->events |= KGO_EVENT_NEED_M;
	if (!pool_can_grow() && limit.check_at == KGO_FOREVER)
		request->events |= KGO_EVENT_NO_M;
}

/* Logs that the pool is stalled, and @consequence, unless *@reported is already set. */
static void report_stall_once(bool *reported, const char *consequence)
{
	const char *obstacle = runtime.tls_obstacle;

	if (*reported)
		return;
	*reported = true;
	log_message(
		"all %u threads are occupied by tasks that block or spin, and other tasks are runnable; %s%s%s",
		count_workers(), consequence,
		obstacle ? "; each started task holds a thread, because " : "", obstacle ?: "");
}

/* The tasks on the workers may be waiting for the runnable ones, which cannot be determined. */
static void handle_stall_timeout(void)
{
	if (!limit_is_reached()) {
		report_stall_once(
			&limit.stall_reported,
			"if this is a deadlock, raise the system's limit on threads or memory");
	} else if (runtime.config.max_threads || limit.max_workers == MAX_THREADS) {
		report_stall_once(
			&limit.stall_reported,
			limit.max_workers == MAX_THREADS ?
				"that is the maximum of kgo_config.max_threads" :
				"if this is a deadlock, raise kgo_config.max_threads or KGO_MAX_THREADS");
	} else {
		report_stall_once(&limit.raise_reported,
				  "creating more, since kgo_config.max_threads is not set");
		limit.max_workers = min(2 * limit.max_workers, MAX_THREADS);
		limit.work_waiting_since = KGO_FOREVER;
	}
}

static bool has_waiting_work(void)
{
	return reserve_holds_tasks() || procs_have_work() ||
	       (kgo_load(runtime.shared->hints) & KGO_HINT_WAKEUPS_PENDING);
}

/*
 * Detects the start and the end of a stall. Returns true if work is waiting in one. The module does
 * not raise KGO_EVENT_NEED_M for that work, since it counts the reserve threads as idle Ms.
 */
static bool check_stall(uint32_t events, kgo_time now)
{
	if (limit.stalled && !reserve_is_active()) {
		limit.stalled = false;
		limit.check_at = KGO_FOREVER;
	}
	if (events & KGO_EVENT_NO_M) {
		limit.check_at = now + STALL_THRESHOLD;
		limit.switch_count = procs_count_switches();
	}
	if (now < limit.check_at)
		return false;
	if (!limit.stalled) {
		limit.stalled = !pool_can_grow() && limit.switch_count == procs_count_switches() &&
				reserve_activate();
		limit.check_at = limit.stalled ? now + STALL_POLL_INTERVAL : KGO_FOREVER;
		limit.work_waiting_since = KGO_FOREVER;
		return false;
	}
	limit.check_at = now + STALL_POLL_INTERVAL;
	reserve_requeue_marked_tasks();
	if (!has_waiting_work()) {
		limit.work_waiting_since = KGO_FOREVER;
		return false;
	}
	limit.work_waiting_since = min(limit.work_waiting_since, now);
	if (now - limit.work_waiting_since >= STALL_TIMEOUT)
		handle_stall_timeout();
	return true;
}

/*
 * Reaps the exited threads, and creates those that are needed: a worker before a reserve thread,
 * which runs few tasks. A failure to create a worker delays the next attempt.
 */
void thread_limit_adjust_pool(uint32_t events, kgo_time now)
{
	bool failed = !thread_pool_reap(false);
	bool needs_worker;

	convert_reserve_threads(now);
	needs_worker = check_stall(events, now) || (events & KGO_EVENT_NEED_M);
	if (count_workers() < get_initial_limit())
		limit.max_workers = get_initial_limit();
	if (!failed && now >= limit.create_at) {
		if (needs_worker && !limit_is_reached()) {
			failed = thread_pool_add_worker(worker_main, false);
			limit.creation_failed = failed;
		}
		if (!failed && !limit.need_is_unknown)
			add_reserve_threads();
	}
	if (failed)
		limit.create_at = now + RETRY_DELAY;
}
