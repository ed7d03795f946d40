// SPDX-License-Identifier: GPL-2.0
/* Tests that each G is popped exactly once when several threads use a run queue concurrently. */

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/random.h>

#include "uapi/atomic.h"

/* Sleeps at random before an atomic operation, so that threads interleave even on one CPU. */
static void inject_random_delay(void)
{
	if (!(get_random_u32() % 32))
		usleep_range(50, 100);
}

#undef kgo_cas
#define kgo_cas(x, old, new) (inject_random_delay(), cmpxchg(&(x), old, new) == (old))
#undef kgo_store_release
#define kgo_store_release(x, v) \
	do { \
		inject_random_delay(); \
		smp_store_release(&(x), v); /* Each caller documents the pairing acquire. */ \
	} while (0)

#include "fixture.h"
#include "kmod/core/g_table.h"
#include "kmod/core/work.h"

#define RACE_G_COUNT (KGO_TEST_G_COUNT - 1)
#define RACE_KTHREAD_COUNT 2

struct race {
	struct kgo_sched *sched;
	/* Pushes or pops once. Returns true if it made progress. */
	bool (*step)(struct race *race, bool is_main_thread);
	unsigned long deadline;
	atomic_t started, pushed, popped;
	atomic_t pop_counts[KGO_TEST_G_COUNT];
};

static bool record_pops(struct race *race, const u32 *batch, u32 count)
{
	for (u32 i = 0; i < count; i++)
		atomic_inc(&race->pop_counts[batch[i] < KGO_TEST_G_COUNT ? batch[i] : 0]);
	atomic_add(count, &race->popped);
	return count;
}

static void run_steps(struct race *race, bool is_main_thread)
{
	atomic_inc(&race->started);
	while (atomic_read(&race->popped) < RACE_G_COUNT && time_before(jiffies, race->deadline)) {
		if (atomic_read(&race->started) <= RACE_KTHREAD_COUNT ||
		    !race->step(race, is_main_thread))
			usleep_range(10, 20);
	}
}

static int run_kthread(void *race)
{
	run_steps(race, false);
	return 0;
}

static void check_each_g_is_popped_once(struct kunit *test, bool (*step)(struct race *, bool))
{
	struct race *race = kunit_kzalloc(test, sizeof(*race), GFP_KERNEL);
	struct task_struct *threads[RACE_KTHREAD_COUNT];

	KUNIT_ASSERT_NOT_NULL(test, race);
	race->sched = kgo_test_create_sched(test, 1);
	race->step = step;
	race->deadline = jiffies + KGO_TEST_TIMEOUT;
	for (int i = 0; i < RACE_KTHREAD_COUNT; i++)
		threads[i] = kgo_test_start_thread(test, run_kthread, race);
	run_steps(race, true);
	for (int i = 0; i < RACE_KTHREAD_COUNT; i++)
		kgo_test_join_thread(threads[i]);

	for (u32 g = 0; g < KGO_TEST_G_COUNT; g++)
		KUNIT_ASSERT_EQ_MSG(test, atomic_read(&race->pop_counts[g]), !!g, "G %u", g);
	KUNIT_EXPECT_FALSE(test, kgo_p_get_work(race->sched->ps[0]).queued);
}

static bool step_local_queue(struct race *race, bool is_owner)
{
	struct kgo_run_queue *queue = &race->sched->ps[0]->shared->run_queue;
	u32 batch[KGO_RUN_QUEUE_HALF];

	if (!is_owner)
		return record_pops(race, batch, kgo_run_queue_pop_half(queue, batch));
	for (int i = 0; i < 4; i++) {
		u32 g = atomic_read(&race->pushed) + 1;

		if (g <= RACE_G_COUNT && kgo_run_queue_push(queue, g))
			atomic_inc(&race->pushed);
	}
	batch[0] = kgo_run_queue_pop(queue);
	return record_pops(race, batch, !!batch[0]);
}

static void local_queue_pops_each_g_once(struct kunit *test)
{
	check_each_g_is_popped_once(test, step_local_queue);
}

/* Popping more than is pushed keeps the queue almost empty, where a push races with a pop. */
static bool step_global_queue(struct race *race, bool is_main_thread)
{
	struct kgo_sched *sched = race->sched;
	u32 g = atomic_inc_return(&race->pushed);
	u32 batch[4];

	if (g <= RACE_G_COUNT)
		kgo_global_queue_push(&sched->shared->global[KGO_QUEUE_BACKLOG], &sched->memory, &g,
				      1);
	return record_pops(race, batch,
			   kgo_global_queue_pop(&sched->shared->global[KGO_QUEUE_BACKLOG],
						&sched->memory, batch, 4)) ||
	       g <= RACE_G_COUNT;
}

static void global_queue_pops_each_g_once(struct kunit *test)
{
	check_each_g_is_popped_once(test, step_global_queue);
}

static struct kunit_case race_cases[] = {
	KUNIT_CASE(local_queue_pops_each_g_once),
	KUNIT_CASE(global_queue_pops_each_g_once),
	{},
};

KGO_TEST_SUITE("kgo_run_queue_race", race_cases);
