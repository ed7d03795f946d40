/* SPDX-License-Identifier: MIT */
/*
 * A count of the threads inside a wait on an object. POSIX lets a program destroy a condition variable or
 * a barrier as soon as it has woken them, so the destruction waits until they have stopped accessing it.
 */
#ifndef KGO_POSIX_USER_COUNT_H
#define KGO_POSIX_USER_COUNT_H

#include "posix/futex_table.h"

constexpr uint32_t USER_COUNT_DRAINING = 1U << 31;

static inline void user_count_increment(uint32_t *count)
{
	__atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
}

static inline void user_count_decrement(uint32_t *count)
{
	if (unlikely(__atomic_sub_fetch(count, 1, __ATOMIC_SEQ_CST) == USER_COUNT_DRAINING))
		futex_wake_all(count);
}

static inline void user_count_drain(uint32_t *count)
{
	struct futex_request request = { .word = count,
					 .deadline = NO_DEADLINE,
					 .reason = KGO_WAIT_COND };

	while ((request.expected = __atomic_or_fetch(count, USER_COUNT_DRAINING,
						     __ATOMIC_ACQUIRE)) != USER_COUNT_DRAINING)
		futex_park_or_block(&request);
	kgo_store(*count, 0);
}

#endif
