// SPDX-License-Identifier: GPL-2.0
/* Tests the shares and the order of the queues, in simulated time. */

#include "fixture.h"
#include "kmod/core/g_table.h"
#include "kmod/core/work.h"
#include "kmod/park.h"
#include "kmod/sched/policy.h"

#define HIGH_BACKLOG KGO_QUEUE(KGO_CLASS_HIGH, KGO_KIND_BACKLOG)
#define LOW_BACKLOG KGO_QUEUE(KGO_CLASS_LOW, KGO_KIND_BACKLOG)
#define LOW_WOKEN KGO_QUEUE(KGO_CLASS_LOW, KGO_KIND_WOKEN)
#define NORMAL_PREEMPTED KGO_QUEUE_PREEMPTED(KGO_CLASS_NORMAL)

static void make_queue_busy(struct kgo_sched *sched, unsigned int queue)
{
	u32 g = 1 + queue;

	kgo_global_queue_push(&sched->shared->global[queue], &sched->memory, &g, 1);
}

/* Returns the owner of the only P of a new scheduler, in which the set @queues is busy. */
static struct kgo_m *create_busy_owner(struct kunit *test, unsigned long queues)
{
	struct kgo_sched *sched = kgo_test_create_sched(test, 1);
	struct kgo_m *m = kgo_test_create_owner(test, 0);
	unsigned int queue;

	kgo_test_create_m(test, KGO_M_IDLE);
	for_each_set_bit(queue, &queues, KGO_NR_RUN_QUEUES)
		make_queue_busy(sched, queue);
	return m;
}

/* Returns the queue that the P of @m would serve next. */
static unsigned int pick_queue(struct kgo_m *m)
{
	struct kgo_work work = kgo_p_get_work(m->p);
	u32 busy = work.waiting | work.queued, throttled;

	kgo_test_run_locked(m->sched, throttled = kgo_policy_get_throttled(m->p, busy));
	return __ffs(busy & ~throttled);
}

/* Simulates that @m runs a G of @queue for 1 ms. */
static void run_from_queue(struct kgo_m *m, unsigned int queue)
{
	m->was_preempted = queue >= KGO_NR_RUN_QUEUES;
	m->shared->queue = m->was_preempted ? KGO_QUEUE_BACKLOG : queue;
	m->slice_start = m->charged_at;
	kgo_test_run_locked(m->sched, kgo_policy_charge_runtime(m, m->charged_at + NSEC_PER_MSEC));
}

/* Follows the policy for @duration_ms, and adds the time of each queue to @times_ms. */
static void simulate(struct kgo_m *m, int duration_ms, int times_ms[KGO_NR_QUEUES])
{
	while (duration_ms--) {
		unsigned int queue = pick_queue(m);

		times_ms[queue]++;
		run_from_queue(m, queue);
	}
}

static void classes_share_by_weight_whichever_queues_are_busy(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(HIGH_BACKLOG) | BIT(KGO_QUEUE_WOKEN) |
							  BIT(KGO_QUEUE_BACKLOG) | BIT(LOW_WOKEN));
	int warm_up[KGO_NR_QUEUES] = {}, times[KGO_NR_QUEUES] = {};

	simulate(m, 4000, warm_up);
	simulate(m, 2100, times);
	KUNIT_EXPECT_LE(test, abs(times[HIGH_BACKLOG] - 1600), 4);
	KUNIT_EXPECT_LE(test, abs(times[KGO_QUEUE_WOKEN] - 267), 4);
	KUNIT_EXPECT_LE(test, abs(times[KGO_QUEUE_BACKLOG] - 133), 4);
	KUNIT_EXPECT_LE(test, abs(times[LOW_WOKEN] - 100), 4);
}

static void woken_queue_borrows_at_most_the_warp(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_BACKLOG));
	int times[KGO_NR_QUEUES] = {};

	/* An empty queue accumulates no credit in this time. */
	simulate(m, 500, times);
	make_queue_busy(m->sched, KGO_QUEUE_WOKEN);
	simulate(m, 107, times);
	KUNIT_EXPECT_EQ(test, times[KGO_QUEUE_WOKEN], 107);
	KUNIT_EXPECT_EQ(test, pick_queue(m), KGO_QUEUE_BACKLOG);
	kgo_test_run_locked(m->sched, kgo_policy_update(m, true));
	KUNIT_EXPECT_EQ(test, m->p->shared->pending.throttled, BIT(KGO_QUEUE_WOKEN));
}

static void create_preempted_ms(struct kunit *test, int count)
{
	while (count--)
		kgo_test_create_m(test, KGO_M_PREEMPTED);
}

/* Simulates @count first preemptions of Gs from @queue. */
static void charge_threads(struct kgo_m *m, unsigned int queue, int count)
{
	m->shared->queue = queue;
	while (count--)
		kgo_test_run_locked(m->sched, kgo_policy_charge_thread(m));
}

static void many_preempted_ms_leave_the_woken_queue_its_share(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_WOKEN));
	int warm_up[KGO_NR_QUEUES] = {}, times[KGO_NR_QUEUES] = {};

	create_preempted_ms(test, 32);
	simulate(m, 200, warm_up);
	simulate(m, 500, times);
	KUNIT_EXPECT_LE(test, abs(times[KGO_QUEUE_WOKEN] - 400), 1);
}

static void a_thread_suspends_the_backlog_until_its_debt_is_repaid(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_BACKLOG));
	int times[KGO_NR_QUEUES] = {};

	create_preempted_ms(test, 12);
	charge_threads(m, KGO_QUEUE_BACKLOG, 1);
	kgo_test_run_locked(m->sched, kgo_policy_update(m, false));
	KUNIT_EXPECT_EQ(test, m->p->shared->pending.throttled, BIT(KGO_QUEUE_BACKLOG));
	simulate(m, 30, times);
	KUNIT_EXPECT_EQ(test, times[NORMAL_PREEMPTED], 30);
	KUNIT_EXPECT_EQ(test, pick_queue(m), KGO_QUEUE_BACKLOG);
}

static void a_woken_queue_may_owe_the_warp(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_WOKEN));

	create_preempted_ms(test, 16);
	charge_threads(m, KGO_QUEUE_WOKEN, 8);
	KUNIT_EXPECT_EQ(test, pick_queue(m), KGO_QUEUE_WOKEN);
	charge_threads(m, KGO_QUEUE_WOKEN, 1);
	KUNIT_EXPECT_EQ(test, pick_queue(m), NORMAL_PREEMPTED);
}

/* Short Gs are not held up if only a few among them are CPU-bound, however many those become. */
static void short_woken_gs_repay_the_debt_of_their_queue(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_WOKEN));
	int times[KGO_NR_QUEUES] = {};

	create_preempted_ms(test, 32);
	for (int i = 0; i < 20; i++) {
		charge_threads(m, KGO_QUEUE_WOKEN, 1);
		simulate(m, 50, times);
	}
	KUNIT_EXPECT_GE(test, times[KGO_QUEUE_WOKEN], 800);
}

static void a_debt_moves_no_time_between_classes(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_BACKLOG) | BIT(LOW_BACKLOG));
	int times[KGO_NR_QUEUES] = {};

	create_preempted_ms(test, 32);
	charge_threads(m, KGO_QUEUE_BACKLOG, 1);
	simulate(m, 100, times);
	KUNIT_EXPECT_LE(test, abs(times[NORMAL_PREEMPTED] - 80), 1);
	KUNIT_EXPECT_LE(test, abs(times[LOW_BACKLOG] - 20), 1);
}

static void a_debt_lapses_if_its_class_has_no_preempted_m(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(LOW_BACKLOG));

	create_preempted_ms(test, 4);
	charge_threads(m, LOW_BACKLOG, 1);
	KUNIT_EXPECT_GT(test, m->p->debt[LOW_BACKLOG], 0);
	KUNIT_EXPECT_EQ(test, pick_queue(m), LOW_BACKLOG);
	run_from_queue(m, LOW_BACKLOG);
	KUNIT_EXPECT_EQ(test, m->p->debt[LOW_BACKLOG], 0);
}

static void a_stall_costs_the_queue_at_most_a_quantum(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_BACKLOG) | BIT(LOW_BACKLOG));
	int times[KGO_NR_QUEUES] = {};

	m->shared->queue = LOW_BACKLOG;
	kgo_test_run_locked(m->sched, kgo_policy_charge_runtime(m, m->charged_at + NSEC_PER_SEC));
	simulate(m, 42, times);
	KUNIT_EXPECT_EQ(test, times[LOW_BACKLOG], 1);
}

/* The second P lets the caller of kgo_m_yield_p() continue without parking. */
static void a_yield_costs_the_queue_only_its_run_time(struct kunit *test)
{
	struct kgo_p *p = kgo_test_create_sched(test, 2)->ps[0];
	struct kgo_m *m = kgo_test_create_owner(test, 0);
	struct kgo_m *preempted = kgo_test_create_m(test, KGO_M_PREEMPTED);

	/* No run time accrues before this timestamp. */
	m->slice_start = m->charged_at = ktime_get() + KGO_TEST_SLICE;
	KUNIT_ASSERT_EQ(test, kgo_m_yield_p(m), 0);
	KUNIT_EXPECT_PTR_EQ(test, p->m, preempted);
	KUNIT_EXPECT_EQ(test, p->vruntime[KGO_QUEUE_BACKLOG], 0);
	KUNIT_EXPECT_EQ(test, p->debt[KGO_QUEUE_BACKLOG], 0);
}

static ktime_t get_allowed_runtime(struct kgo_m *m)
{
	kgo_test_run_locked(m->sched, kgo_policy_update(m, true));
	return m->preempt_at - m->slice_start;
}

static void preemption_time_depends_on_the_next_queue(struct kunit *test)
{
	struct kgo_m *m = create_busy_owner(test, BIT(KGO_QUEUE_BACKLOG) | BIT(LOW_BACKLOG));

	KUNIT_EXPECT_EQ(test, get_allowed_runtime(m), KGO_TEST_SLICE);
	m->p->shared->run_next = 100;
	KUNIT_EXPECT_EQ(test, get_allowed_runtime(m), KGO_TEST_SLICE / 2);
	make_queue_busy(m->sched, HIGH_BACKLOG);
	KUNIT_EXPECT_EQ(test, get_allowed_runtime(m), KGO_MIN_GRANULARITY_NS);
}

static struct kunit_case policy_cases[] = {
	KUNIT_CASE(classes_share_by_weight_whichever_queues_are_busy),
	KUNIT_CASE(woken_queue_borrows_at_most_the_warp),
	KUNIT_CASE(many_preempted_ms_leave_the_woken_queue_its_share),
	KUNIT_CASE(a_thread_suspends_the_backlog_until_its_debt_is_repaid),
	KUNIT_CASE(a_woken_queue_may_owe_the_warp),
	KUNIT_CASE(short_woken_gs_repay_the_debt_of_their_queue),
	KUNIT_CASE(a_debt_moves_no_time_between_classes),
	KUNIT_CASE(a_debt_lapses_if_its_class_has_no_preempted_m),
	KUNIT_CASE(a_stall_costs_the_queue_at_most_a_quantum),
	KUNIT_CASE(a_yield_costs_the_queue_only_its_run_time),
	KUNIT_CASE(preemption_time_depends_on_the_next_queue),
	{},
};

KGO_TEST_SUITE("kgo_policy", policy_cases);
