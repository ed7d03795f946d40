/* SPDX-License-Identifier: MIT */
/* The deadlines of POSIX, which may be on either clock. */
#ifndef KGO_POSIX_DEADLINE_H
#define KGO_POSIX_DEADLINE_H

#include "base/clock.h"

struct deadline {
	kgo_time time;
	bool is_realtime; /* @time is on CLOCK_REALTIME, and not on CLOCK_MONOTONIC */
};

constexpr struct deadline NO_DEADLINE = { .time = KGO_FOREVER };

static inline bool timespec_is_normalized(const struct timespec *time)
{
	return time->tv_nsec >= 0 && time->tv_nsec < KGO_SEC;
}

/* Whether Linux accepts @time as a timeout. */
static inline bool timespec_is_valid(const struct timespec *time)
{
	return time->tv_sec >= 0 && timespec_is_normalized(time);
}

/* @time is normalized. The result is clamped to the range from 0 to KGO_FOREVER. */
static inline kgo_time timespec_to_time(const struct timespec *time)
{
	if (time->tv_sec >= KGO_FOREVER / KGO_SEC)
		return KGO_FOREVER;
	return time->tv_sec < 0 ? 0 : time->tv_sec * KGO_SEC + time->tv_nsec;
}

static inline struct deadline deadline_after(kgo_time timeout)
{
	return timeout == KGO_FOREVER ? NO_DEADLINE :
					(struct deadline){ .time = time_add(kgo_now(), timeout) };
}

/* Converts @time on @clock, or NULL for no deadline. Returns false if either is invalid. */
static inline bool deadline_init(struct deadline *deadline, clockid_t clock,
				 const struct timespec *time)
{
	*deadline = NO_DEADLINE;
	if (!time)
		return true;
	if (!timespec_is_normalized(time) || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC))
		return false;
	*deadline = (struct deadline){ timespec_to_time(time), clock == CLOCK_REALTIME };
	return true;
}

/* Returns the time until @deadline, which is 0 once it has passed. */
static inline kgo_time deadline_get_remaining(struct deadline deadline)
{
	struct timespec now;

	if (deadline.time == KGO_FOREVER)
		return KGO_FOREVER;
	clock_gettime(deadline.is_realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
	return max(deadline.time - timespec_to_time(&now), 0);
}

/* Returns @deadline on CLOCK_MONOTONIC, assuming that nobody sets the time meanwhile. */
static inline kgo_time deadline_to_monotonic(struct deadline deadline)
{
	return deadline.is_realtime ? deadline_after(deadline_get_remaining(deadline)).time :
				      deadline.time;
}

#endif
