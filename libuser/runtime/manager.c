// SPDX-License-Identifier: MIT
/*
 * The manager thread. It never owns a P or runs a task, so it is always available to create
 * workers, compact and trim stacks, deliver signals, and detect that the runtime has finished or is deadlocked.
 */

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "runtime/manager.h"
#include "base/clock.h"
#include "base/sanitizer.h"
#include "core/device.h"
#include "core/g_table.h"
#include "core/log.h"
#include "core/runtime_state.h"
#include "core/thread.h"
#include "sched/procs.h"
#include "sched/timer.h"
#include "wait/wake.h"
#include "task/deferred_spawn.h"
#include "task/timer_api.h"
#include "io/resolver.h"
#include "runtime/dump.h"
#include "runtime/reserve.h"
#include "runtime/signal_channel.h"
#include "runtime/stack_compaction.h"
#include "runtime/stack_reclaim.h"
#include "runtime/stats.h"
#include "runtime/thread_limit.h"
#include "runtime/thread_pool.h"
#include "runtime/worker.h"

/*
 * A live external thread rules out a deadlock, and no event reports its exit. So the check is
 * repeated, with exponential backoff between these bounds.
 */
constexpr kgo_time MIN_DEADLOCK_CHECK_INTERVAL = 50 * KGO_MS;
constexpr kgo_time MAX_DEADLOCK_CHECK_INTERVAL = 4 * KGO_SEC;
/* The shortest interval between two readings of the affinity mask and the CPU quota. */
constexpr kgo_time PROCS_UPDATE_INTERVAL = KGO_SEC;

static struct manager {
	struct thread thread;
	sem_t started;
	int result; /* the result of kgo_start(), and later of kgo_finish() */

	/* The time at which each periodic action is next due. */
	kgo_time trim_at, deadlock_at, summary_at;
	kgo_time procs_update_at;
	kgo_time deadlock_check_interval;
} manager;

/*
 * Updates the default number of Ps, if that was already due when the manager began to wait at
 * @wait_start. Such a wait ends once a P has an owner, so an idle process is not woken for this.
 */
static void manager_update_procs(kgo_time wait_start, kgo_time now)
{
	if (wait_start < manager.procs_update_at || !kgo_load(runtime.procs_is_default))
		return;
	procs_update_default();
	manager.procs_update_at = now + PROCS_UPDATE_INTERVAL;
}

static void manager_log_summary(kgo_time now)
{
	if (now < manager.summary_at)
		return;
	stats_log_summary();
	manager.summary_at = time_add(now, runtime.summary_period);
}

/*
 * Returns whether the scheduler is still quiescent, with no external thread or timer channel that
 * could wake a task. The caller holds external_m, so a quiescent scheduler stays quiescent until a
 * timer fires. A timer that fires during the check may be missed, so the check then fails.
 */
static bool manager_confirm_deadlock(kgo_time now)
{
	struct kgo_manage check = { .events = KGO_EVENT_QUIESCENT,
				    .started = thread_pool.started_count };
	/* The threads of kgo_finish(), ThreadSanitizer, an extension, name look-ups and the reserve. */
	uint32_t expected_thread_count = 1 + tsan_is_active() + !!runtime.extension +
					 resolver_count_threads() +
					 reserve_count_sleeping_threads();
	uint64_t fired_count = timers_count_fired();

	manager.deadlock_at = now + manager.deadlock_check_interval;
	device_command(KGO_IOC_MANAGE, (uintptr_t)&check);
	if (check.events && check.external_thread_count <= expected_thread_count &&
	    !reserve_holds_tasks()) {
		kgo_time next_tick = timers_find_earliest(user_timer_has_receiver);

		if (timers_count_fired() == fired_count) {
			if (next_tick == KGO_FOREVER)
				return true;
			manager.deadlock_at = max(manager.deadlock_at, next_tick);
		}
	}
	manager.deadlock_check_interval =
		min(2 * manager.deadlock_check_interval, MAX_DEADLOCK_CHECK_INTERVAL);
	return false;
}

/*
 * Reports a deadlock. The tasks never resume, so it unlinks them from the objects that they wait
 * on.
 */
static void manager_abandon_tasks(void)
{
	log_message("deadlock: nothing can wake the tasks that remain");
	dump_tasks(STDERR_FILENO, LONG_MAX);
	runtime.deadlock_count++;
	for (uint32_t index = 1; index < g_table.count; index++) {
		struct g *g = g_lookup(index);

		if (g->shared.state == KGO_G_WAITING)
			wait_abandon(g_get_task(g));
	}
}

/* Returns true if kgo_finish() is waiting, and all tasks have ended or are deadlocked. */
static bool manager_try_shutdown(uint32_t events, kgo_time now)
{
	bool deadlocked, finished;

	if (kgo_load(runtime.state) != RUNTIME_FINISHING)
		return false;
	external_m_lock();
	deadlocked = (events & KGO_EVENT_QUIESCENT) && manager_confirm_deadlock(now) &&
		     procs_count_live_tasks();
	finished = deferred_spawns_invalidate(deadlocked);
	if (finished)
		kgo_store(runtime.state, RUNTIME_IN_TRANSITION);
	if (deadlocked) {
		manager.result = -EDEADLK;
		manager_abandon_tasks();
	}
	external_m_unlock();
	return finished;
}

/*
 * Adds @event to @request if @not_before has passed, and otherwise limits its deadline to that
 * time.
 */
static void manager_request_event(struct kgo_manage *request, uint32_t event, kgo_time not_before,
				  kgo_time now)
{
	if (now >= not_before)
		request->events |= event;
	else
		request->deadline = min(request->deadline, not_before);
}

/* Blocks until an event occurs or a periodic action is due. Returns the KGO_EVENT_* bits. */
static uint32_t manager_wait_for_events(kgo_time now)
{
	struct kgo_manage request = {
		.deadline = manager.trim_at,
		.events = KGO_EVENT_KICKED,
		.started = thread_pool.started_count,
	};

	request.deadline = min(request.deadline, manager.summary_at);
	thread_limit_prepare_wait(&request, now);
	stack_compaction_prepare_wait(&request, now);
	if (kgo_load(runtime.procs_is_default))
		manager_request_event(&request, KGO_EVENT_ACTIVE, manager.procs_update_at, now);
	if (kgo_load(runtime.state) == RUNTIME_FINISHING)
		manager_request_event(&request, KGO_EVENT_QUIESCENT, manager.deadlock_at, now);
	device_command(KGO_IOC_MANAGE, (uintptr_t)&request);
	return request.events;
}

static void manager_run_loop(void)
{
	kgo_time now = kgo_now();
	uint32_t events;

	signal_channels_deliver();
	do {
		kgo_time wait_start = now;

		events = manager_wait_for_events(wait_start);
		now = kgo_now();
		thread_limit_adjust_pool(events, now);
		manager.trim_at = stack_reclaim_step(now);
		stack_compaction_step(events, now);
		manager_log_summary(now);
		manager_update_procs(wait_start, now);
		signal_channels_deliver();
	} while (!manager_try_shutdown(events, now));
}

static void *manager_main(void *)
{
	int err = device_ioctl(KGO_IOC_JOIN, 0);

	pthread_setname_np(pthread_self(), "kgo-manager");
	if (err >= 0)
		err = thread_pool_add_worker(worker_main, false) ?:
								   thread_pool_wait_for_first_join();
	if (!err)
		thread_limit_init();
	manager.result = err;
	sem_post(&manager.started);
	/*
	 * The manager reads and frees data of tasks, under synchronization that ThreadSanitizer
	 * cannot see.
	 */
	race_ignore_accesses(true);
	if (!err)
		manager_run_loop();
	signal_channels_stop();
	race_ignore_accesses(false);
	device_command(KGO_IOC_STOP, 0);
	reserve_stop();
	thread_pool_reap_all();
	stack_compaction_finish();
	stack_reclaim_finish();
	return nullptr;
}

/*
 * Starts the manager, and waits for the first worker, so that any task that is spawned can run.
 * Returns 0 or a negative errno.
 */
int manager_start(void)
{
	int err;

	manager = (struct manager){
		.trim_at = KGO_FOREVER,
		.summary_at = time_add(kgo_now(), runtime.summary_period ?: KGO_FOREVER),
		.procs_update_at = kgo_now() + PROCS_UPDATE_INTERVAL,
		.deadlock_check_interval = MIN_DEADLOCK_CHECK_INTERVAL,
	};
	sem_init(&manager.started, 0, 0);
	thread_pool_init();
	stack_reclaim_init();
	stack_compaction_init();
	reserve_init();
	err = thread_create(&manager.thread, manager_main, nullptr);
	if (!err) {
		while (sem_wait(&manager.started))
			;
		err = manager.result ? manager_join() : 0;
	}
	return err ? thread_set_start_error(err) : 0;
}

/* Waits until all threads of the runtime have exited, and returns manager.result. */
int manager_join(void)
{
	thread_join(&manager.thread);
	return manager.result;
}
