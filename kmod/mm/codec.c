// SPDX-License-Identifier: GPL-2.0
/*
 * The encoding of a page of a compacted stack. Most of its words are 0, and most others are small
 * integers or pointers. So each nonzero word becomes a token:
 *
 *	tag		1 byte; see KGO_TAG_*
 *	gap		2 bytes, only if the tag's field is KGO_LONG_GAP
 *	value		1 to 8 bytes, without its leading zeros
 *
 * Both numbers are little-endian.
 */

#include <linux/bitfield.h>
#include <linux/bitops.h>
#include <linux/mm.h>

#include "kmod/mm/codec.h"

#define KGO_TAG_LENGTH GENMASK(2, 0) /* of the value in bytes, minus 1 */
/* The value is XORed with the page's address, which shortens a pointer into the same stack. */
#define KGO_TAG_RELATIVE BIT(3)
#define KGO_TAG_GAP GENMASK(7, 4) /* the number of zero words before this one */
#define KGO_LONG_GAP 15

#define KGO_WORDS_PER_PAGE (PAGE_SIZE / sizeof(u64))

static_assert(KGO_WORDS_PER_PAGE <= U16_MAX, "a gap must fit in 2 bytes");

struct kgo_output {
	u8 *buffer;
	size_t capacity;
	size_t size; /* may exceed @capacity */
};

static inline void kgo_write_number(struct kgo_output *output, u64 number, unsigned int length)
{
	if (output->size + length <= output->capacity) {
		for (unsigned int i = 0; i < length; i++, number >>= BITS_PER_BYTE)
			output->buffer[output->size + i] = number;
	}
	output->size += length;
}

static inline u64 kgo_read_number(const u8 **input, unsigned int length)
{
	const u8 *bytes = *input;
	u64 number = 0;

	for (unsigned int i = 0; i < length; i++)
		number |= (u64)bytes[i] << (i * BITS_PER_BYTE);
	*input += length;
	return number;
}

static void kgo_write_token(struct kgo_output *output, size_t gap, u64 word, unsigned long address)
{
	u64 value = min_t(u64, word, word ^ address);
	unsigned int length = DIV_ROUND_UP(fls64(value | 1), BITS_PER_BYTE);
	u8 tag = FIELD_PREP(KGO_TAG_LENGTH, length - 1) |
		 FIELD_PREP(KGO_TAG_RELATIVE, value != word) |
		 FIELD_PREP(KGO_TAG_GAP, min_t(size_t, gap, KGO_LONG_GAP));

	kgo_write_number(output, tag, 1);
	if (gap >= KGO_LONG_GAP)
		kgo_write_number(output, gap, sizeof(u16));
	kgo_write_number(output, value, length);
}

/**
 * kgo_encode_page() - encode a page
 * @buffer: receives the encoding
 * @capacity: the size of @buffer, which may be 0
 * @page: the content, which may change meanwhile
 * @address: the user address of @page
 * @start: the words that end at or below this byte offset are taken as 0
 *
 * Return: the size of the encoding. @buffer is complete only if that is at most @capacity.
 */
size_t kgo_encode_page(u8 *buffer, size_t capacity, const u64 *page, unsigned long address,
		       size_t start)
{
	struct kgo_output output = { .buffer = buffer, .capacity = capacity };
	size_t gap_start = 0;

	for (size_t i = start / sizeof(*page); i < KGO_WORDS_PER_PAGE; i++) {
		u64 word = READ_ONCE(page[i]);

		if (word) {
			kgo_write_token(&output, i - gap_start, word, address);
			gap_start = i + 1;
		}
	}
	return output.size;
}

/* Fills @page from @buffer, the @size bytes that kgo_encode_page() has produced for @address. */
void kgo_decode_page(u64 *page, unsigned long address, const u8 *buffer, size_t size)
{
	const u8 *end = buffer + size;

	clear_page(page);
	while (buffer < end) {
		u8 tag = *buffer++;
		size_t gap = FIELD_GET(KGO_TAG_GAP, tag);
		u64 value;

		page += gap == KGO_LONG_GAP ? kgo_read_number(&buffer, sizeof(u16)) : gap;
		value = kgo_read_number(&buffer, FIELD_GET(KGO_TAG_LENGTH, tag) + 1);
		*page++ = tag & KGO_TAG_RELATIVE ? value ^ address : value;
	}
}
