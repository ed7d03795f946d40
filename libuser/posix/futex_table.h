/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_FUTEX_TABLE_H
#define KGO_POSIX_FUTEX_TABLE_H

#include <limits.h>
#include <linux/futex.h>

#include "posix/deadline.h"
#include "posix/park.h"

/* A wait while *@word equals @expected. */
struct futex_request {
	uint32_t *word;
	uint32_t expected;
	uint32_t bitset; /* as for FUTEX_WAIT_BITSET; 0 matches every wake */
	struct deadline deadline;
	enum wait_flags flags;
	enum kgo_wait_reason reason;
	const void *object; /* for task dumps, if it is not @word */
};

/* No program can send this one. */
constexpr int MONITOR_SIGNAL = SIGCANCEL;
/* The thread that calls futex_run_deferred_wakes() when it receives MONITOR_SIGNAL, or 0. */
extern pid_t futex_monitor_tid;

int futex_park(const struct futex_request *request);
int futex_block(const struct futex_request *request);
bool futex_may_have_blocked_threads(const uint32_t *word);
int futex_park_or_block(const struct futex_request *request);
int futex_wake_tasks(const uint32_t *word, int count, uint32_t bitset);
void futex_wake_bitset(const uint32_t *word, int count, uint32_t bitset);
void futex_run_deferred_wakes(void);
void futex_wake_all_tasks(void);

static inline void futex_wake_one(const uint32_t *word)
{
	futex_wake_bitset(word, 1, FUTEX_BITSET_MATCH_ANY);
}

static inline void futex_wake_all(const uint32_t *word)
{
	futex_wake_bitset(word, INT_MAX, FUTEX_BITSET_MATCH_ANY);
}

#endif
