// SPDX-License-Identifier: MIT
/* The sleeps, and sched_yield(). */

#include <unistd.h>

#include "posix/sleep.h"
#include "posix/futex_table.h"

constexpr kgo_time MIN_RETRY_DELAY = 20 * KGO_US;
constexpr unsigned int MAX_RETRY_DELAY_SHIFT = 9;

/* Returns 0 at @deadline, or EINTR. */
static int sleep_until_deadline(struct deadline deadline, enum wait_flags flags)
{
	uint32_t constant_word = 0;
	struct futex_request request = {
		.word = &constant_word,
		.deadline = deadline,
		.flags = flags,
		.reason = KGO_WAIT_SLEEP,
	};
	int result;

	do
		result = futex_park_or_block(&request);
	while (!result);
	return result == -EINTR ? EINTR : 0;
}

/* Sleeps for an exponentially growing time, for a condition that no event reports. */
void sleep_before_retry(unsigned int *attempt_count)
{
	kgo_time delay = MIN_RETRY_DELAY << min(*attempt_count, MAX_RETRY_DELAY_SHIFT);

	++*attempt_count;
	sleep_until_deadline(deadline_after(delay), 0);
}

WRAPPER int wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
				 struct timespec *remaining)
{
	struct deadline deadline;
	int err;

	if (!time || !timespec_is_valid(time) || !deadline_init(&deadline, clock, time) ||
	    !begin_cancellable_call())
		return clock_nanosleep(clock, flags, time, remaining);
	if (!(flags & TIMER_ABSTIME))
		deadline = deadline_after(deadline.time);
	/* Programs sleep for no time in order to let other threads run. */
	if (!time->tv_sec && time->tv_nsec < MIN_RETRY_DELAY)
		park_yield();
	err = sleep_until_deadline(deadline, WAIT_IS_CANCELLATION_POINT | WAIT_FAILS_AFTER_HANDLER);
	if (err && remaining && !(flags & TIMER_ABSTIME))
		*remaining = time_to_timespec(deadline_get_remaining(deadline));
	return err;
}

int wrap_nanosleep(const struct timespec *duration, struct timespec *remaining)
{
	return set_errno_from_result(-wrap_clock_nanosleep(CLOCK_REALTIME, 0, duration, remaining));
}

WRAPPER int wrap_usleep(useconds_t microseconds)
{
	struct timespec duration = time_to_timespec(microseconds * KGO_US);

	return wrap_nanosleep(&duration, nullptr);
}

WRAPPER unsigned int wrap_sleep(unsigned int seconds)
{
	struct timespec duration = { .tv_sec = seconds };

	return wrap_nanosleep(&duration, &duration) ? duration.tv_sec : 0;
}

WRAPPER int wrap_pause(void)
{
	return wrap_nanosleep(&(struct timespec){ .tv_sec = LONG_MAX }, nullptr);
}

WRAPPER int wrap_sched_yield(void)
{
	park_yield();
	return 0;
}
