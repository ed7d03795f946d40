// SPDX-License-Identifier: GPL-2.0
/* Tests which bytes of a stack the unwinder finds dead. */

#include <kunit/test.h>

#include "kmod/mm/unwind.h"

#define SLOT_START 0x7f12340000UL
#define INNER_PC 0x1000
#define OUTERMOST_PC 0x2000

/* The slot is one page. These are indexes of its words. */
enum {
	DEAD = 100,
	SP = 200, /* the frame of the switch: a frame pointer, and INNER_PC */
	LOCAL = 204, /* in the inner frame */
	FP = 210, /* the end of that frame: a frame pointer, and OUTERMOST_PC */
	TOP = 300,
};

#define ADDRESS(index) (SLOT_START + (index) * sizeof(u64))

struct unwind_fixture {
	struct kgo_unwinder unwinder;
	struct kgo_record *raw;
	u64 *words;
	u64 unknown_pc;
};

static void add_rule(struct kunit *test, u64 pc, enum kgo_unwind_type type)
{
	struct kgo_unwind_rule rule = { pc, type, .cfa_offset = 16, .pc_offset = 8,
					.fp_offset = 16 };
	struct unwind_fixture *fixture = test->priv;

	KUNIT_EXPECT_EQ(test, kgo_unwinder_add_rule(&fixture->unwinder, &rule), 0);
}

static int create_stack(struct kunit *test)
{
	struct unwind_fixture *fixture =
		kunit_kzalloc(test, sizeof(*fixture), GFP_KERNEL | __GFP_NOFAIL);
	struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_NOFAIL);

	test->priv = fixture;
	fixture->raw = kgo_record_alloc_raw(1, GFP_KERNEL | __GFP_NOFAIL);
	kgo_record_add_page(fixture->raw, 0, page);
	fixture->words = page_address(page);
	fixture->words[TOP] = ADDRESS(SP);
	fixture->words[SP] = ADDRESS(FP);
	fixture->words[SP + 1] = INNER_PC;
	fixture->words[FP + 1] = OUTERMOST_PC;
	add_rule(test, KGO_SWITCH_PC, KGO_UNWIND_FROM_SP);
	add_rule(test, INNER_PC, KGO_UNWIND_FROM_FP);
	add_rule(test, OUTERMOST_PC, KGO_UNWIND_OUTERMOST);
	return 0;
}

static void destroy_stack(struct kunit *test)
{
	struct unwind_fixture *fixture = test->priv;

	kgo_unwinder_clear(&fixture->unwinder);
	kgo_record_free(fixture->raw);
}

static unsigned long count_dead_words(struct unwind_fixture *fixture)
{
	struct kgo_slot slot = { SLOT_START, PAGE_SIZE };

	return kgo_unwinder_find_live_offset(&fixture->unwinder, fixture->raw, slot, ADDRESS(TOP),
					     &fixture->unknown_pc) /
	       sizeof(u64);
}

static void only_unreferenced_bytes_below_a_complete_chain_are_dead(struct kunit *test)
{
	struct unwind_fixture *fixture = test->priv;

	KUNIT_EXPECT_EQ(test, count_dead_words(fixture), SP);
	fixture->words[LOCAL] = ADDRESS(DEAD);
	/* Less the red zone. */
	KUNIT_EXPECT_EQ(test, count_dead_words(fixture), DEAD - 16);
}

static void a_chain_that_descends_is_not_trimmed(struct kunit *test)
{
	struct unwind_fixture *fixture = test->priv;

	fixture->words[SP] = ADDRESS(DEAD);
	fixture->words[DEAD + 1] = OUTERMOST_PC;
	KUNIT_EXPECT_EQ(test, count_dead_words(fixture), 0);
	KUNIT_EXPECT_EQ(test, fixture->unknown_pc, 0);
}

static void a_return_address_is_reported_until_it_has_a_rule(struct kunit *test)
{
	struct unwind_fixture *fixture = test->priv;

	fixture->words[SP + 1] = INNER_PC + 1;
	KUNIT_EXPECT_EQ(test, count_dead_words(fixture), 0);
	KUNIT_EXPECT_EQ(test, fixture->unknown_pc, INNER_PC + 1);
	fixture->unknown_pc = 0;
	add_rule(test, INNER_PC + 1, KGO_UNWIND_NONE);
	KUNIT_EXPECT_EQ(test, count_dead_words(fixture), 0);
	KUNIT_EXPECT_EQ(test, fixture->unknown_pc, 0);
}

static struct kunit_case unwind_cases[] = {
	KUNIT_CASE(only_unreferenced_bytes_below_a_complete_chain_are_dead),
	KUNIT_CASE(a_chain_that_descends_is_not_trimmed),
	KUNIT_CASE(a_return_address_is_reported_until_it_has_a_rule),
	{},
};

static struct kunit_suite unwind_suite = {
	.name = "kgo_unwind",
	.init = create_stack,
	.exit = destroy_stack,
	.test_cases = unwind_cases,
};

kunit_test_suite(unwind_suite);
