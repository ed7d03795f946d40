// SPDX-License-Identifier: MIT
/* The bounds of the scheduling policy, in single scenarios. */
#include <kgo.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/support/job_mix.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"

static void check_source(enum wake_source source, kgo_time job_length, int wake_count)
{
	check_mix(&(struct mix){ 2, source, KGO_PRIORITY_NORMAL, 0b010, 4000, job_length,
				 wake_count });
}

TEST(a_task_that_a_job_wakes_passes_the_backlog)
{
	check_source(WAKE_BY_CHANNEL, 7 * KGO_MS, 4);
}

/* The first wakeups preempt a job. The later ones find the granularity longer than the jobs. */
TEST(a_ready_socket_passes_the_backlog)
{
	check_source(WAKE_BY_DESCRIPTOR, 3 * KGO_MS, 64);
}

TEST(a_signal_passes_the_backlog)
{
	check_source(WAKE_BY_SIGNAL, 30 * KGO_MS, 4);
}

TEST(a_hook_passes_the_backlog)
{
	static atomic_bool has_run;
	kgo_hook *hook;
	kgo_ctx *ctx;

	start_runtime(2);
	ctx = kgo_ctx_new(nullptr, KGO_FOREVER);
	CHECK_OK(kgo_ctx_hook(ctx, set_flag, &has_run, &hook));
	spawn_jobs(KGO_PRIORITY_NORMAL, 4000, 3 * KGO_MS);
	wait_for_job_time(20 * KGO_MS);
	kgo_ctx_cancel(ctx);
	check_done_promptly(&has_run, "a hook");
	kgo_hook_remove(hook);
	kgo_ctx_free(ctx);
	finish_jobs();
}

/* Two tasks that wake each other. Each receive is followed by a job of @job_length. */
struct pair {
	kgo_time job_length;
	enum kgo_priority account; /* under which get_job_time() counts the jobs */
	struct kgo_chan *chans[2];
	atomic_int started;
};

static atomic_bool stop;

static void run_pair_member(void *arg)
{
	struct pair *pair = arg;
	int side = pair->started++;

	if (side)
		CHECK_OK(kgo_chan_send(pair->chans[0], nullptr, KGO_FOREVER));
	while (!kgo_chan_recv(pair->chans[side], nullptr, KGO_FOREVER) && !stop) {
		run_job(pair->account, pair->job_length);
		CHECK_OK(kgo_chan_send(pair->chans[!side], nullptr, KGO_FOREVER));
	}
	kgo_chan_close(pair->chans[!side]);
}

static void start_pair(struct pair *pair)
{
	for (int side = 0; side < 2; side++)
		pair->chans[side] = kgo_chan_new(0, 1);
	for (int side = 0; side < 2; side++)
		spawn_task(nullptr, run_pair_member, pair);
}

TEST(pairs_that_wake_each_other_share_a_p_by_time)
{
	static struct pair light = { .job_length = KGO_US, .account = KGO_PRIORITY_LOW };
	static struct pair heavy = { .job_length = 2 * KGO_MS, .account = KGO_PRIORITY_HIGH };

	start_runtime(1);
	start_pair(&light);
	start_pair(&heavy);
	wait_for_job_time(400 * KGO_MS);
	/* The light pair spends part of its time on switches. */
	CHECK_GT(get_job_time(light.account) * 4, get_job_time(heavy.account));
	CHECK_GT(get_job_time(heavy.account) * 4, get_job_time(light.account));
	stop = true;
	finish_jobs();
}

/* Returns the percentage that @pair receives of the next @duration of job time. */
static long measure_percent_of_pair(struct pair *pair, kgo_time duration)
{
	kgo_time pair_start = get_job_time(pair->account), total_start = get_job_time(0);

	wait_for_job_time(duration);
	return 100 * (get_job_time(pair->account) - pair_start) / (get_job_time(0) - total_start);
}

TEST(a_pair_that_wakes_each_other_shares_a_p_with_the_backlog)
{
	static struct pair pair = { .job_length = 100 * KGO_US, .account = KGO_PRIORITY_LOW };

	start_runtime(1);
	/* Spawned after the jobs, the pair would start only when they have ended. */
	start_pair(&pair);
	WAIT_UNTIL(get_job_time(pair.account));
	spawn_jobs(KGO_PRIORITY_NORMAL, 4000, KGO_MS);
	/* The pair first uses up the warp. */
	WAIT_UNTIL(get_job_time(KGO_PRIORITY_NORMAL) > 10 * KGO_MS);
	/* The weights are 2:1, and shares are within a factor of 1.5 of them. */
	CHECK_LT(measure_percent_of_pair(&pair, 800 * KGO_MS), 75);
	stop = true;
	finish_jobs();
}

TEST(woken_tasks_keep_their_share_beside_many_preempted_ones)
{
	static struct pair pair = { .job_length = 100 * KGO_US, .account = KGO_PRIORITY_LOW };
	const long job_count = 12;

	start_runtime(1);
	spawn_jobs(KGO_PRIORITY_NORMAL, job_count, LONG_TIMEOUT);
	WAIT_UNTIL(read_stat("tasks_preempted") >= job_count - 1);
	start_pair(&pair);
	WAIT_UNTIL(get_job_time(pair.account));
	/* The weights are 4:1. The pair spends part of its time on switches. */
	CHECK_GT(measure_percent_of_pair(&pair, 500 * KGO_MS), 60);
	stop = true;
	finish_jobs();
}

static atomic_bool is_locked, is_contended;

static void contend_for_spin_lock(void *)
{
	while (!is_locked)
		CHECK_OK(kgo_sleep(KGO_MS));
	is_contended = true;
	while (is_locked)
		sched_yield();
}

static void hold_spin_lock(void *)
{
	spawn_task(nullptr, contend_for_spin_lock, nullptr);
	kgo_yield();
	is_locked = true;
	while (!is_contended)
		continue;
	/* Outlast the time for which a preempted thread may still run without a P. */
	consume_cpu_time(5 * KGO_MS);
	is_locked = false;
}

TEST(sched_yield_resumes_a_preempted_lock_holder)
{
	run_within_one_slice(1, hold_spin_lock, nullptr);
}

static void yield_in_child(void *)
{
	pid_t pid = _Fork();
	int status;

	if (!pid)
		_exit(sched_yield());
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	CHECK_EQ(status, 0);
}

TEST(sched_yield_works_in_a_child_that_skips_the_fork_handlers)
{
	start_runtime(1);
	spawn_task(nullptr, yield_in_child, nullptr);
	CHECK_OK(kgo_finish());
}
