// SPDX-License-Identifier: GPL-2.0
/* Tests when a tick preempts a running M. */

#include "fixture.h"
#include "kmod/core/state.h"
#include "kmod/park.h"
#include "kmod/preempt_notifier.h"
#include "kmod/sched/policy.h"
#include "kmod/sched/preempt.h"
#include "kmod/sched/resched.h"
#include "kmod/sched/tick.h"

/* Creates a scheduler with one P and one idle M, and returns the P's owner. */
static struct kgo_m *create_running_m(struct kunit *test)
{
	struct kgo_m *m;

	kgo_test_create_sched(test, 1);
	m = kgo_test_create_owner(test, 0);
	kgo_test_create_m(test, KGO_M_IDLE);
	return m;
}

/* Simulates a tick @runtime after the start of the slice. Returns true if @m keeps its P. */
static bool keeps_p_after_tick(struct kunit *test, struct kgo_m *m, ktime_t runtime,
			       bool preempt_disabled)
{
	KUNIT_ASSERT_NOT_NULL(test, m->p);
	kgo_test_run_locked(m->sched,
			    kgo_preempt_check_m(m, m->slice_start + runtime, preempt_disabled));
	return m->p;
}

static void expired_slice_preempts_only_if_contended(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);
	struct kgo_p *p = m->p;

	KUNIT_EXPECT_TRUE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, false));
	kgo_test_push_local(p, 1, 1);
	KUNIT_EXPECT_TRUE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE - 1, false));
	KUNIT_ASSERT_FALSE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, false));
	KUNIT_EXPECT_EQ(test, m->state, KGO_M_DETACHED);
	KUNIT_EXPECT_EQ(test, kgo_test_get_g_state(m), KGO_G_PREEMPTED);
	KUNIT_EXPECT_EQ(test, p->preemptions, 1);
	KUNIT_ASSERT_NOT_NULL(test, p->m);
	KUNIT_EXPECT_EQ(test, p->m->state, KGO_M_SEARCHING);
}

static void work_without_an_idle_m_does_not_preempt(struct kunit *test)
{
	struct kgo_p *p = kgo_test_create_sched(test, 1)->ps[0];
	struct kgo_m *m = kgo_test_create_owner(test, 0);

	kgo_test_push_local(p, 1, 1);
	p->shared->pending.timers_due = 1;
	KUNIT_EXPECT_TRUE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, false));
}

static void each_g_gets_a_new_slice(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);

	kgo_test_push_local(m->p, 1, 1);
	m->p->shared->switches++;
	KUNIT_ASSERT_TRUE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, false));
	/* Gs that alternate in the run-next slot get a fairness check instead. */
	KUNIT_EXPECT_TRUE(test, m->p->shared->pending.fairness_check_due);
	KUNIT_EXPECT_FALSE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, false));
}

static void frequent_new_slices_still_get_fairness_checks(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);
	ktime_t now = m->slice_start;
	int check_count = 0;

	for (int i = 0; i < 20; i++) {
		now += NSEC_PER_MSEC;
		kgo_test_run_locked(m->sched, kgo_preempt_start_slice(m, now, true));
		check_count += m->p->shared->pending.fairness_check_due;
	}
	KUNIT_EXPECT_EQ(test, check_count, 4);
}

static void preempt_disabled_makes_preemption_pending(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);

	kgo_test_push_local(m->p, 1, 1);
	KUNIT_ASSERT_TRUE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, true));
	KUNIT_EXPECT_EQ(test, m->shared->p, KGO_P_PREEMPT_PENDING);

	/* The library picks another G before KGO_IOC_ACQUIRE, which cancels the preemption. */
	m->p->shared->switches++;
	KUNIT_EXPECT_EQ(test, kgo_m_acquire_p(m), 0);
	KUNIT_EXPECT_EQ(test, m->shared->p, 0);
}

static void wakeup_preempts_before_slice_expiry(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);
	struct kgo_m *earlier = kgo_test_create_m(test, KGO_M_PREEMPTED);
	struct kgo_m *returning = kgo_test_create_m(test, KGO_M_RETURNING);

	KUNIT_EXPECT_TRUE(test, keeps_p_after_tick(test, m, NSEC_PER_USEC, false));
	KUNIT_ASSERT_FALSE(test, keeps_p_after_tick(test, m, 10 * NSEC_PER_MSEC, false));
	KUNIT_ASSERT_EQ(test, returning->shared->p, 0);

	/* An M that was preempted early resumes before the Ms that were preempted before it. */
	kgo_test_run_locked(m->sched, kgo_m_enqueue(m));
	KUNIT_EXPECT_EQ(test, m->state, KGO_M_PREEMPTED);
	kgo_m_hand_off_p(returning);
	KUNIT_EXPECT_EQ(test, m->state, KGO_M_RUNNING);
	KUNIT_EXPECT_EQ(test, earlier->state, KGO_M_PREEMPTED);
}

static void only_a_first_preemption_incurs_a_debt_and_raises_the_granularity(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);
	struct kgo_p *p = m->p;

	kgo_test_create_m(test, KGO_M_PREEMPTED);
	for (int i = 0; i < 2; i++) {
		struct kgo_m *returning = kgo_test_create_m(test, KGO_M_RETURNING);

		KUNIT_ASSERT_FALSE(test, keeps_p_after_tick(test, m, NSEC_PER_MSEC, false));
		KUNIT_EXPECT_EQ(test, p->granularity_shift, 1);
		/* The second run of the G repays 1 ms. */
		KUNIT_EXPECT_EQ(test, p->debt[KGO_QUEUE_BACKLOG],
				(2500 - 1000 * i) * NSEC_PER_USEC);
		KUNIT_ASSERT_PTR_EQ(test, p->m, returning);
		kgo_test_run_locked(m->sched, {
			kgo_p_assign(kgo_p_release(returning, KGO_M_DETACHED), m, KGO_M_RUNNING);
			kgo_tick_start(m, false);
		});
	}
}

static void overdue_tick_is_deferred_only_once(struct kunit *test)
{
	struct kgo_m *m = create_running_m(test);
	ktime_t deferred_expiry;

	m->tick_expires = 0;
	kgo_tick_pause(m);
	kgo_tick_resume(m);
	deferred_expiry = m->tick_expires;
	KUNIT_EXPECT_GT(test, deferred_expiry, m->sched_out_at);
	udelay(10);
	kgo_tick_pause(m);
	kgo_tick_resume(m);
	KUNIT_EXPECT_EQ(test, m->tick_expires, deferred_expiry);
}

static void preempted_ms_run_round_robin(struct kunit *test)
{
	struct kgo_p *p = create_running_m(test)->p;
	struct kgo_m *ms[3] = { p->m };

	ms[1] = kgo_test_create_m(test, KGO_M_PREEMPTED);
	ms[2] = kgo_test_create_m(test, KGO_M_PREEMPTED);
	for (int slice = 0; slice < 7; slice++) {
		struct kgo_m *m = ms[slice % 3];

		KUNIT_ASSERT_PTR_EQ(test, p->m, m);
		KUNIT_ASSERT_FALSE(test, keeps_p_after_tick(test, m, KGO_TEST_SLICE, false));
		kgo_test_run_locked(m->sched, kgo_m_enqueue(m));
	}
}

/* Returns a scheduler with a ready file, each of whose @procs Ps runs a G of the normal class. */
static struct kgo_sched *create_sched_with_ready_file(struct kunit *test, u32 procs)
{
	struct kgo_sched *sched = kgo_test_create_sched(test, procs);
	static struct list_head ready_node;

	for (u32 id = 0; id < procs; id++)
		kgo_test_create_owner(test, id);
	kgo_test_create_m(test, KGO_M_IDLE);
	list_add(&ready_node, &sched->ready_polls);
	return sched;
}

/* Returns the set of Ps whose tick kgo_resched_from(@sched, @id) advances. */
static unsigned int get_rescheduled_ps(struct kgo_sched *sched, u32 id)
{
	unsigned int rescheduled_mask = 0;
	struct kgo_p *p;

	kgo_test_run_locked(sched, {
		kgo_for_each_p(p, sched)
			p->m->tick_expires = KTIME_MAX;
		kgo_resched_from(sched, id);
		kgo_for_each_p(p, sched)
			rescheduled_mask |= (p->m->tick_expires != KTIME_MAX) << p->id;
	});
	return rescheduled_mask;
}

static void ready_file_reschedules_only_its_p(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, get_rescheduled_ps(create_sched_with_ready_file(test, 3), 1), BIT(1));
}

static void wakeup_reschedules_the_p_of_the_lowest_class(struct kunit *test)
{
	struct kgo_sched *sched = create_sched_with_ready_file(test, 4);

	sched->shared->uses_high_class = 1;
	sched->ps[0]->m->shared->queue = KGO_QUEUE(KGO_CLASS_HIGH, KGO_KIND_BACKLOG);
	KUNIT_EXPECT_EQ(test, get_rescheduled_ps(sched, 0), BIT(1));
	sched->shared->uses_low_class = 1;
	KUNIT_EXPECT_EQ(test, get_rescheduled_ps(sched, 3), BIT(3));
	sched->ps[2]->m->shared->queue = KGO_QUEUE(KGO_CLASS_LOW, KGO_KIND_BACKLOG);
	KUNIT_EXPECT_EQ(test, get_rescheduled_ps(sched, 3), BIT(2));
}

static struct kunit_case preempt_cases[] = {
	KUNIT_CASE(expired_slice_preempts_only_if_contended),
	KUNIT_CASE(work_without_an_idle_m_does_not_preempt),
	KUNIT_CASE(each_g_gets_a_new_slice),
	KUNIT_CASE(frequent_new_slices_still_get_fairness_checks),
	KUNIT_CASE(preempt_disabled_makes_preemption_pending),
	KUNIT_CASE(wakeup_preempts_before_slice_expiry),
	KUNIT_CASE(only_a_first_preemption_incurs_a_debt_and_raises_the_granularity),
	KUNIT_CASE(overdue_tick_is_deferred_only_once),
	KUNIT_CASE(preempted_ms_run_round_robin),
	KUNIT_CASE(ready_file_reschedules_only_its_p),
	KUNIT_CASE(wakeup_reschedules_the_p_of_the_lowest_class),
	{},
};

KGO_TEST_SUITE("kgo_preempt", preempt_cases);
