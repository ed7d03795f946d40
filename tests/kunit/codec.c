// SPDX-License-Identifier: GPL-2.0
/* Tests the encoding of the pages and records of compacted stacks. */

#include <kunit/test.h>
#include <linux/mm.h>
#include <linux/prandom.h>

#include "kmod/mm/codec.h"
#include "kmod/mm/record.h"

#define ADDRESS 0x7f1234560000UL
#define WORD_COUNT (PAGE_SIZE / sizeof(u64))
#define MAX_ENCODED_SIZE (PAGE_SIZE + WORD_COUNT)

/* A power of two from kmalloc() is aligned to its size, as clear_page() requires. */
static u64 *allocate_pages(struct kunit *test, size_t count)
{
	u64 *words = kunit_kzalloc(test, count * PAGE_SIZE, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, words);
	return words;
}

/* Checks that @page decodes to itself, with zeros below @start. Returns the encoded size. */
static size_t check_round_trip(struct kunit *test, u64 *page, size_t start)
{
	u8 *buffer = (u8 *)allocate_pages(test, 2);
	u64 *decoded = allocate_pages(test, 1);
	size_t size = kgo_encode_page(buffer, MAX_ENCODED_SIZE, page, ADDRESS, start);

	KUNIT_ASSERT_LE(test, size, MAX_ENCODED_SIZE);
	KUNIT_EXPECT_EQ(test, kgo_encode_page(NULL, 0, page, ADDRESS, start), size);
	memset(decoded, 0xaa, PAGE_SIZE);
	kgo_decode_page(decoded, ADDRESS, buffer, size);
	for (size_t i = 0; i < WORD_COUNT; i++)
		KUNIT_ASSERT_EQ(test, decoded[i], i < start / sizeof(u64) ? 0 : page[i]);
	kunit_kfree(test, buffer);
	kunit_kfree(test, decoded);
	return size;
}

static void sizes_follow_the_format(struct kunit *test)
{
	static const struct {
		size_t index;
		u64 word;
		size_t size;
	} cases[] = {
		{ 0, 0, 0 },
		{ 0, 0xff, 2 },
		{ 14, 0x100, 3 },
		{ 15, 1, 4 },
		{ WORD_COUNT - 1, U64_MAX, 11 },
		{ 0, ADDRESS, 2 },
		{ 0, ADDRESS + 0xff8, 3 },
	};
	u64 *page = allocate_pages(test, 1);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		page[cases[i].index] = cases[i].word;
		KUNIT_EXPECT_EQ(test, check_round_trip(test, page, 0), cases[i].size);
		page[cases[i].index] = 0;
	}
	memset(page, 0xff, PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, check_round_trip(test, page, 0), MAX_ENCODED_SIZE);
}

static void random_pages_round_trip(struct kunit *test)
{
	u64 *page = allocate_pages(test, 1);
	struct rnd_state state;

	prandom_seed_state(&state, 1);
	for (u32 sparseness = 1; sparseness <= 32; sparseness++) {
		prandom_bytes_state(&state, page, PAGE_SIZE);
		for (size_t i = 0; i < WORD_COUNT; i++) {
			u32 choice = prandom_u32_state(&state);

			page[i] = (page[i] >> choice % 64) ^ (choice & 64 ? ADDRESS : 0);
			if ((choice >> 8) % sparseness)
				page[i] = 0;
		}
		check_round_trip(test, page, 0);
		check_round_trip(test, page, prandom_u32_state(&state) % PAGE_SIZE);
	}
}

static void a_short_buffer_is_not_overrun(struct kunit *test)
{
	u8 *buffer = (u8 *)allocate_pages(test, 2);
	u64 *page = allocate_pages(test, 1);

	memset(page, 0xff, PAGE_SIZE);
	for (size_t capacity = 0; capacity < 20; capacity++) {
		KUNIT_EXPECT_EQ(test, kgo_encode_page(buffer, capacity, page, ADDRESS, 0),
				MAX_ENCODED_SIZE);
		KUNIT_EXPECT_NULL(test, memchr_inv(buffer + capacity, 0, PAGE_SIZE));
	}
}

/* Returns a raw record with the pages whose bits are set in @mask, each with @size times @byte. */
static struct kgo_record *create_raw_record(unsigned long mask, u8 byte, size_t size)
{
	struct kgo_record *raw = kgo_record_alloc_raw(BITS_PER_BYTE, GFP_KERNEL | __GFP_NOFAIL);
	unsigned int index;

	for_each_set_bit(index, &mask, BITS_PER_BYTE) {
		struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_NOFAIL);

		memset(page_address(page), byte, size);
		kgo_record_add_page(raw, index, page);
	}
	return raw;
}

static void a_record_inherits_missing_pages_and_drops_dead_bytes(struct kunit *test)
{
	static const u8 expected_bytes[BITS_PER_BYTE] = { [2] = 1, [3] = 2, [5] = 2, [6] = 1 };
	const size_t size = PAGE_SIZE / 4;
	struct kgo_record *old_raw = create_raw_record(BIT(0) | BIT(2) | BIT(3) | BIT(6), 1, size);
	struct kgo_record *raw = create_raw_record(BIT(1) | BIT(3) | BIT(5), 2, size);
	struct kgo_record *old = kgo_record_encode(old_raw, ADDRESS, 0), *record;
	u8 *page = (u8 *)allocate_pages(test, 1);

	KUNIT_ASSERT_NOT_NULL(test, old);
	KUNIT_ASSERT_EQ(test, kgo_record_inherit_pages(raw, old, ADDRESS), 0);
	record = kgo_record_encode(raw, ADDRESS, 2 * PAGE_SIZE + 64);
	KUNIT_ASSERT_NOT_NULL(test, record);
	for (u32 index = 0; index < BITS_PER_BYTE; index++) {
		size_t start = index == 2 ? 64 : 0;
		bool found = kgo_record_read_page(record, ADDRESS, index, page);

		KUNIT_EXPECT_EQ(test, found, expected_bytes[index] != 0);
		if (!found)
			continue;
		KUNIT_EXPECT_NULL(test, memchr_inv(page, 0, start));
		KUNIT_EXPECT_NULL(test,
				  memchr_inv(page + start, expected_bytes[index], size - start));
		KUNIT_EXPECT_NULL(test, memchr_inv(page + size, 0, PAGE_SIZE - size));
	}
	kgo_record_free(record);
	kgo_record_free(raw);
	kgo_record_free(old);
	kgo_record_free(old_raw);
}

static void a_record_is_never_larger_than_its_pages(struct kunit *test)
{
	struct kgo_record *raw = create_raw_record(BIT(0) | BIT(1), 0xff, PAGE_SIZE);

	KUNIT_EXPECT_NULL(test, kgo_record_encode(raw, ADDRESS, 0));
	kgo_record_free(raw);
}

static struct kunit_case codec_cases[] = {
	KUNIT_CASE(sizes_follow_the_format),
	KUNIT_CASE(random_pages_round_trip),
	KUNIT_CASE(a_short_buffer_is_not_overrun),
	KUNIT_CASE(a_record_inherits_missing_pages_and_drops_dead_bytes),
	KUNIT_CASE(a_record_is_never_larger_than_its_pages),
	{},
};

static struct kunit_suite codec_suite = {
	.name = "kgo_codec",
	.test_cases = codec_cases,
};

kunit_test_suite(codec_suite);
