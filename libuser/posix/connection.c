// SPDX-License-Identifier: MIT
/* accept() and connect(). */

#include <fcntl.h>

#include "wait/park.h"
#include "posix/sleep.h"
#include "posix/socket.h"

/* Waits until accept4() on @call->fd does not block. Returns 0, or the error of the call. */
static int wait_for_connection(struct descriptor_call *call)
{
	int result;

	if (!descriptor_is_blocking(call->fd) ||
	    socket_get_int_option(call->fd, SO_ACCEPTCONN) <= 0)
		return 0;
	socket_load_timeout(call, IO_READ);
	result = descriptor_wait_exclusively(call, POLLIN | POLLRDHUP);
	if (result > 0 || result == LEAVE_TO_KERNEL || descriptor_poll_now(call->fd, POLLIN))
		return 0;
	return result == -ETIMEDOUT ? -EAGAIN : result;
}

WRAPPER int wrap_accept4(int fd, struct sockaddr *address, socklen_t *address_size, int flags)
{
	DESCRIPTOR_CALL(call, fd);
	int result = begin_cancellable_call() ? wait_for_connection(&call) : 0;

	result = result ? set_errno_from_result(result) :
			  accept4(call.fd, address, address_size, flags);
	if (result >= 0)
		descriptor_clear_hints(result);
	return result;
}

WRAPPER int wrap_accept(int fd, struct sockaddr *address, socklen_t *address_size)
{
	return wrap_accept4(fd, address, address_size, 0);
}

/* connect() has no flag that makes one call non-blocking. */
static int connect_without_blocking(int fd, const struct sockaddr *address, socklen_t size)
{
	int flags = arch_syscall(SYS_fcntl, fd, F_GETFL, 0, 0), result;

	if (flags < 0)
		return flags;
	arch_syscall(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK, 0);
	result = arch_syscall(SYS_connect, fd, (long)address, size, 0);
	arch_syscall(SYS_fcntl, fd, F_SETFL, flags, 0);
	return result;
}

/* No event reports that the backlog of a Unix listener has space. */
static int wait_for_backlog(struct descriptor_call *call, unsigned int *attempt_count)
{
	sleep_before_retry(attempt_count);
	test_cancel();
	if (call_is_interrupted(get_self(), call->flags))
		return -EINTR;
	return wait_check_deadline(call->ctx, call->deadline.time);
}

/* Leaves the socket unconnected, as a blocking connect() does when it fails. Returns -@err. */
static int abandon_attempt(int fd, int err)
{
	struct sockaddr unspecified = { .sa_family = AF_UNSPEC };

	arch_syscall(SYS_connect, fd, (long)&unspecified, sizeof(unspecified), 0);
	return -err;
}

static int connect_with_waits(int fd, const struct sockaddr *address, socklen_t size)
{
	DESCRIPTOR_CALL(call, fd);
	int first_result = connect_without_blocking(fd, address, size), result = first_result;
	unsigned int attempt_count = 0;

	if (result)
		socket_load_timeout(&call, IO_WRITE);
	while (result == -EINPROGRESS || result == -EALREADY ||
	       (result == -EAGAIN && address->sa_family == AF_UNIX)) {
		result = result == -EAGAIN ? wait_for_backlog(&call, &attempt_count) :
					     descriptor_wait(&call, POLLOUT);
		if (result == LEAVE_TO_KERNEL)
			return call_libc(connect(call.fd, address, size));
		if (result < 0)
			return result == -ETIMEDOUT ? first_result : result;
		/* After a shutdown(), the call below would start another attempt. */
		if (result & (POLLERR | POLLHUP)) {
			int err = socket_get_int_option(call.fd, SO_ERROR);

			if (err > 0)
				return abandon_attempt(call.fd, err);
		}
		/* A repeated call has the result of the attempt, and completes the socket's state. */
		result = connect_without_blocking(call.fd, address, size);
	}
	return result == -EISCONN && first_result == -EINPROGRESS ? 0 : result;
}

WRAPPER int wrap_connect(int fd, const struct sockaddr *address, socklen_t size)
{
	descriptor_clear_hints(fd);
	if (!begin_cancellable_call() || !descriptor_is_blocking(fd))
		return connect(fd, address, size);
	return set_errno_from_result(connect_with_waits(fd, address, size));
}
