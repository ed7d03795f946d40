/* SPDX-License-Identifier: GPL-2.0 */
/* The encoding of a page of a compacted stack. */
#ifndef _KGO_MM_CODEC_H
#define _KGO_MM_CODEC_H

#include <linux/types.h>

size_t kgo_encode_page(u8 *buffer, size_t capacity, const u64 *page, unsigned long address,
		       size_t start);
void kgo_decode_page(u64 *page, unsigned long address, const u8 *buffer, size_t size);

#endif
