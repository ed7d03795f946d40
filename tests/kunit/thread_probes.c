// SPDX-License-Identifier: GPL-2.0
/* Tests the reports of a change in a thread's state. */

#include "fixture.h"
#include "kmod/preempt_notifier.h"
#include "kmod/thread_probes.h"

/* Reports @change with the preempt notifier of @m, and @ops, registered on this thread. */
static void report_as(struct kgo_m *m, struct preempt_ops *ops, enum kgo_thread_change change)
{
	preempt_notifier_init(&m->notifier, ops);
	preempt_disable();
	preempt_notifier_register(&m->notifier);
	kgo_report_thread_change(change);
	preempt_notifier_unregister(&m->notifier);
	preempt_enable();
}

static void change_sets_one_flag_of_the_current_m(struct kunit *test)
{
	struct kgo_m *m, *other_m;

	kgo_test_create_sched(test, 2);
	m = kgo_test_create_owner(test, 1);
	other_m = kgo_test_create_owner(test, 0);
	for (int change = 0; change < KGO_NR_CHANGES; change++) {
		report_as(m, &kgo_preempt_ops, change);
		KUNIT_EXPECT_NE(test, m->shared->p_and_changes, 1);
		m->shared->changes[change] = 0;
		KUNIT_EXPECT_EQ(test, m->shared->p_and_changes, 1);
		KUNIT_EXPECT_EQ(test, other_m->shared->p_and_changes, 0);
	}
}

static void change_of_another_thread_is_ignored(struct kunit *test)
{
	struct preempt_ops foreign_ops = {};
	struct kgo_m *m;

	kgo_test_create_sched(test, 1);
	m = kgo_test_create_owner(test, 0);
	kgo_report_thread_change(KGO_CHANGE_MASK);
	report_as(m, &foreign_ops, KGO_CHANGE_MASK);
	KUNIT_EXPECT_EQ(test, m->shared->p_and_changes, 0);
}

static struct kunit_case thread_probes_cases[] = {
	KUNIT_CASE(change_sets_one_flag_of_the_current_m),
	KUNIT_CASE(change_of_another_thread_is_ignored),
	{},
};

KGO_TEST_SUITE("kgo_thread_probes", thread_probes_cases);
