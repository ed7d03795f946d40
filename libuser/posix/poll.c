// SPDX-License-Identifier: MIT
/* poll(), select(), epoll_wait() and sigsuspend(). */

#include <alloca.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "wait/park.h"
#include "posix/binding.h"
#include "posix/descriptor.h"
#include "posix/signal_mask.h"

constexpr enum wait_flags POLL_FLAGS = WAIT_IS_CANCELLATION_POINT | WAIT_FAILS_AFTER_HANDLER;
constexpr size_t MAX_FDS_ON_STACK = 64;
/* The events that make a descriptor ready in each of the sets of select(). */
constexpr int SELECT_EVENTS[] = { POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI };
constexpr int SELECT_SET_COUNT = 3;

/* The part that these calls have in common. */
struct poll_call {
	struct deadline deadline;
	const sigset_t *mask; /* that replaces the caller's during the call, or NULL */
	uint64_t old_mask;
	struct timespec remaining; /* for get_remaining_timeout() */
};

/* Returns false if the caller is to call libc. Otherwise it must call poll_call_end(). */
static bool poll_call_begin(struct poll_call *call, const struct timespec *timeout,
			    const sigset_t *mask)
{
	bool may_wait = !timeout || timeout->tv_sec || timeout->tv_nsec;

	/* Only a virtual thread can park under another mask. */
	if (!tcb_owner || (timeout && !timespec_is_valid(timeout)) || (mask && !current_vthread) ||
	    !begin_cancellable_call() || !may_wait) {
		if (mask)
			bind_caller();
		return false;
	}
	call->deadline = timeout ? deadline_after(timespec_to_time(timeout)) : NO_DEADLINE;
	call->mask = mask;
	if (mask)
		call->old_mask = change_signal_mask_bits(SIG_SETMASK, sigset_to_bits(mask));
	return true;
}

/* Returns @result, which is LEAVE_TO_KERNEL only if no handler has run. */
static int poll_call_end(struct poll_call *call, int result)
{
	if (call->mask) {
		change_signal_mask_bits(SIG_SETMASK, call->old_mask);
		if (result == LEAVE_TO_KERNEL)
			bind_caller();
	}
	if (result == LEAVE_TO_KERNEL && call_is_interrupted(get_self(), POLL_FLAGS))
		return -EINTR;
	return result == -ETIMEDOUT ? 0 : result;
}

static struct timespec *get_remaining_timeout(struct poll_call *call)
{
	call->remaining = time_to_timespec(deadline_get_remaining(call->deadline));
	return call->deadline.time == KGO_FOREVER ? nullptr : &call->remaining;
}

static const struct timespec *milliseconds_to_timeout(int milliseconds, struct timespec *timeout)
{
	*timeout = time_to_timespec(milliseconds * KGO_MS);
	return milliseconds < 0 ? nullptr : timeout;
}

static int poll_now(struct pollfd *fds, nfds_t count)
{
	struct timespec no_time = {};

	return arch_syscall(SYS_ppoll, (long)fds, count, (long)&no_time, 0);
}

static bool has_socket(const struct pollfd *fds, size_t count)
{
	struct stat status;

	for (size_t i = 0; i < count; i++) {
		if (!call_libc(fstat(fds[i].fd, &status)) && S_ISSOCK(status.st_mode))
			return true;
	}
	return false;
}

/*
 * Parks until one of the descriptors of @poller is ready. Returns the result of KGO_IOC_POLL,
 * -ETIMEDOUT, -EINTR, -ECANCELED or LEAVE_TO_KERNEL.
 */
static int wait_for_any(struct poller *poller, struct deadline deadline)
{
	kgo_ctx *ctx = kgo_ctx_current();

	for (;;) {
		struct park park;
		int result = park_begin(&park, POLL_FLAGS);

		if (result)
			return result;
		if (poller->nr_fds) {
			result = park_with_poller(&park, poller, ctx, deadline.time);
		} else {
			wait_init(&park.wait, park.m, KGO_WAIT_SLEEP, nullptr, deadline.time);
			park.wait.wake_sources |= WAKE_SOURCE_EVENT;
			result = park_wait(&park, nullptr);
		}
		park_end(&park);
		if (result == -ECANCELED && !has_socket(poller->fds, poller->nr_fds))
			ctx = nullptr;
		else if (result != PARK_REQUESTED)
			return result > 0 || result == -ETIMEDOUT || result == -ECANCELED ?
				       result :
				       LEAVE_TO_KERNEL;
	}
}

static void free_pollfds(struct pollfd **fds)
{
	free(*fds);
}

/* Adds @events, which a file may report only once, to the entry that was @index in the poller. */
static int merge_events(struct pollfd *fds, int ready_count, size_t index, int events)
{
	for (; fds->fd < 0 || index--; fds++)
		;
	if (ready_count < 0 || fds->revents || !(events & POLLPRI))
		return ready_count;
	fds->revents = events;
	return ready_count + 1;
}

/* Returns the number of ready descriptors, or an error of wait_for_any() or poll(). */
static int poll_with_waits(struct pollfd *fds, nfds_t count, struct deadline deadline)
{
	[[gnu::cleanup(free_pollfds)]] struct pollfd *allocated = nullptr;
	size_t size = (count + 1) * sizeof(*fds);
	int result = count > 1 || !fds ? poll_now(fds, count) : 0;
	struct poller poller = {};

	if (result)
		return result;
	if (count > MAX_FDS_ON_STACK)
		poller.fds = allocated = call_allocator(malloc(size));
	else
		poller.fds = alloca(size);
	if (!poller.fds)
		return LEAVE_TO_KERNEL;
	for (size_t i = 0; i < count; i++) {
		fds[i].revents = 0;
		if (fds[i].fd >= 0)
			poller.fds[poller.nr_fds++] = fds[i];
	}
	while (!result) {
		int ready = wait_for_any(&poller, deadline);

		/* On a busy P, the timer can fire before the module has reported an earlier event. */
		if (ready == -ETIMEDOUT && poller.nr_fds)
			return poll_now(fds, count) ?: ready;
		if (ready < 0)
			return ready;
		if (count == 1) {
			fds->revents = ready;
			return 1;
		}
		result = merge_events(fds, poll_now(fds, count), ready >> KGO_POLL_INDEX_SHIFT,
				      ready & KGO_POLL_EVENTS);
	}
	return result;
}

WRAPPER int wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		       const sigset_t *mask)
{
	struct poll_call call;
	int result;

	if (!poll_call_begin(&call, timeout, mask))
		return ppoll(fds, count, timeout, mask);
	result = poll_call_end(&call, poll_with_waits(fds, count, call.deadline));
	return result == LEAVE_TO_KERNEL ? ppoll(fds, count, get_remaining_timeout(&call), mask) :
					   set_errno_from_result(result);
}

WRAPPER int wrap_poll(struct pollfd *fds, nfds_t count, int milliseconds)
{
	struct timespec timeout;

	if (!tcb_owner)
		return poll(fds, count, milliseconds);
	return wrap_ppoll(fds, count, milliseconds_to_timeout(milliseconds, &timeout), nullptr);
}

WRAPPER int wrap___poll_chk(struct pollfd *fds, nfds_t count, int milliseconds, size_t capacity)
{
	check_capacity(count, capacity / sizeof(*fds));
	return wrap_poll(fds, count, milliseconds);
}

WRAPPER int wrap___ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
			     const sigset_t *mask, size_t capacity)
{
	check_capacity(count, capacity / sizeof(*fds));
	return wrap_ppoll(fds, count, timeout, mask);
}

WRAPPER int wrap_sigsuspend(const sigset_t *mask)
{
	return current_vthread && mask ? wrap_ppoll(nullptr, 0, nullptr, mask) : sigsuspend(mask);
}

/* FD_ISSET() is limited to FD_SETSIZE, and select() is not. */
static bool set_contains(const fd_set *set, int fd)
{
	return set && ((const unsigned long *)set)[fd / NFDBITS] >> fd % NFDBITS & 1;
}

/* Stores an entry for each descriptor of @sets in @fds, unless that is NULL. Returns their number. */
static size_t sets_to_pollfds(int fd_limit, fd_set *const sets[], struct pollfd *fds)
{
	size_t count = 0;

	for (int fd = 0; fd < fd_limit; fd++) {
		int events = 0;

		for (int i = 0; i < SELECT_SET_COUNT; i++)
			events |= set_contains(sets[i], fd) ? SELECT_EVENTS[i] : 0;
		if (events && fds)
			fds[count] = (struct pollfd){ .fd = fd, .events = events };
		count += !!events;
	}
	return count;
}

/* Leaves only the ready descriptors in @sets. Returns their number, or LEAVE_TO_KERNEL. */
static int pollfds_to_sets(const struct pollfd *fds, size_t count, fd_set *const sets[])
{
	int ready_count = 0;

	/* select() fails for a closed descriptor, and ignores some events that poll() reports. */
	for (size_t i = 0; i < count; i++) {
		if (fds[i].revents && !(fds[i].revents & fds[i].events))
			return LEAVE_TO_KERNEL;
	}
	for (const struct pollfd *polled = fds; polled < fds + count; polled++) {
		for (int i = 0; i < SELECT_SET_COUNT; i++) {
			if (!set_contains(sets[i], polled->fd))
				continue;
			if (polled->revents & SELECT_EVENTS[i])
				ready_count++;
			else
				((unsigned long *)sets[i])[polled->fd / NFDBITS] &=
					~(1UL << polled->fd % NFDBITS);
		}
	}
	return ready_count;
}

static int select_with_waits(int fd_limit, fd_set *const sets[], struct deadline deadline)
{
	[[gnu::cleanup(free_pollfds)]] struct pollfd *allocated = nullptr;
	size_t count = sets_to_pollfds(fd_limit, sets, nullptr);
	struct pollfd *fds;
	int result;

	if (count > MAX_FDS_ON_STACK)
		fds = allocated = call_allocator(malloc(count * sizeof(*fds)));
	else
		fds = alloca((count + 1) * sizeof(*fds));
	if (!fds)
		return LEAVE_TO_KERNEL;
	sets_to_pollfds(fd_limit, sets, fds);
	result = poll_with_waits(fds, count, deadline);
	return result >= 0 || result == -ETIMEDOUT ? pollfds_to_sets(fds, count, sets) : result;
}

/* Linux reads no more of a set than the descriptor table has entries, so a limit may exceed its set. */
static bool select_limit_is_safe(int fd_limit, fd_set *const sets[])
{
	if (fd_limit <= FD_SETSIZE)
		return fd_limit >= 0;
	return (!sets[0] && !sets[1] && !sets[2]) ||
	       arch_syscall(SYS_fcntl, fd_limit - 1, F_GETFD, 0, 0) >= 0;
}

static int select_in_call(struct poll_call *call, int fd_limit, fd_set *const sets[])
{
	int result = poll_call_end(call, select_with_waits(fd_limit, sets, call->deadline));

	if (result != LEAVE_TO_KERNEL)
		return set_errno_from_result(result);
	return pselect(fd_limit, sets[0], sets[1], sets[2], get_remaining_timeout(call),
		       call->mask);
}

WRAPPER int wrap_pselect(int fd_limit, fd_set *read_set, fd_set *write_set, fd_set *except_set,
			 const struct timespec *timeout, const sigset_t *mask)
{
	fd_set *const sets[] = { read_set, write_set, except_set };
	struct poll_call call;

	if (tcb_owner && select_limit_is_safe(fd_limit, sets) &&
	    poll_call_begin(&call, timeout, mask))
		return select_in_call(&call, fd_limit, sets);
	if (mask)
		bind_caller();
	return pselect(fd_limit, read_set, write_set, except_set, timeout, mask);
}

WRAPPER int wrap_select(int fd_limit, fd_set *read_set, fd_set *write_set, fd_set *except_set,
			struct timeval *timeout)
{
	fd_set *const sets[] = { read_set, write_set, except_set };
	struct timespec duration = {};
	struct poll_call call;
	int result;

	/* An invalid timeout stays 0, for which poll_call_begin() returns false. */
	if (timeout && timeout->tv_sec >= 0 && timeout->tv_sec < INT_MAX && timeout->tv_usec >= 0 &&
	    timeout->tv_usec < INT_MAX)
		duration = time_to_timespec(timeout->tv_sec * KGO_SEC + timeout->tv_usec * KGO_US);
	if (!tcb_owner || !select_limit_is_safe(fd_limit, sets) ||
	    !poll_call_begin(&call, timeout ? &duration : nullptr, nullptr))
		return select(fd_limit, read_set, write_set, except_set, timeout);
	result = select_in_call(&call, fd_limit, sets);
	if (timeout) {
		duration = *get_remaining_timeout(&call);
		TIMESPEC_TO_TIMEVAL(timeout, &duration);
	}
	return result;
}

static int epoll_with_waits(struct descriptor_call *call, struct epoll_event *events, int max_count)
{
	for (;;) {
		int result = arch_syscall(SYS_epoll_pwait, call->fd, (long)events, max_count, 0);

		if (result)
			return result;
		result = descriptor_wait(call, POLLIN);
		if (result < 0)
			return result;
	}
}

WRAPPER int wrap_epoll_pwait2(int fd, struct epoll_event *events, int max_count,
			      const struct timespec *timeout, const sigset_t *mask)
{
	DESCRIPTOR_CALL(waited, fd);
	struct poll_call call;
	int result;

	if (!poll_call_begin(&call, timeout, mask))
		return epoll_pwait2(fd, events, max_count, timeout, mask);
	waited.flags = POLL_FLAGS;
	waited.deadline = call.deadline;
	waited.ctx = kgo_ctx_current();
	result = poll_call_end(&call, epoll_with_waits(&waited, events, max_count));
	if (result != LEAVE_TO_KERNEL)
		return set_errno_from_result(result);
	return epoll_pwait2(waited.fd, events, max_count, get_remaining_timeout(&call), mask);
}

WRAPPER int wrap_epoll_pwait(int fd, struct epoll_event *events, int max_count, int milliseconds,
			     const sigset_t *mask)
{
	struct timespec timeout;

	if (!tcb_owner)
		return epoll_pwait(fd, events, max_count, milliseconds, mask);
	return wrap_epoll_pwait2(fd, events, max_count,
				 milliseconds_to_timeout(milliseconds, &timeout), mask);
}

WRAPPER int wrap_epoll_wait(int fd, struct epoll_event *events, int max_count, int milliseconds)
{
	if (!tcb_owner)
		return epoll_wait(fd, events, max_count, milliseconds);
	return wrap_epoll_pwait(fd, events, max_count, milliseconds, nullptr);
}
