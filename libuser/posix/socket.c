// SPDX-License-Identifier: MIT
/*
 * Transfers on sockets. Each makes a non-blocking attempt first, and only if that would block does it read the
 * socket's mode and timeout. Where an attempt is no equivalent of the blocking call, it makes that.
 */

#include <sys/ioctl.h>

#include "posix/socket.h"
#include "wait/context.h"
#include "posix/wrapper.h"

/* These never wait, or wait for something other than readiness. */
constexpr int UNPARKED_FLAGS = MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE | MSG_FASTOPEN;

/* Once it is set, each receive asks for SO_RCVLOWAT, which a non-blocking attempt would ignore. */
static bool low_water_mark_is_used;

WRAPPER int wrap_setsockopt(int fd, int level, int option, const void *value, socklen_t size)
{
	if (level == SOL_SOCKET && option == SO_RCVLOWAT)
		kgo_store(low_water_mark_is_used, true);
	return setsockopt(fd, level, option, value, size);
}

/* Returns the non-negative value of the SOL_SOCKET @option, or a negative errno. */
int socket_get_int_option(int fd, int option)
{
	socklen_t size = sizeof(int);
	int value;

	return call_libc(getsockopt(fd, SOL_SOCKET, option, &value, &size)) ?: value;
}

/* Applies the socket's timeout for @direction, and the task's context, to the waits of @call. */
void socket_load_timeout(struct descriptor_call *call, enum io_direction direction)
{
	struct timeval timeout = {};
	socklen_t size = sizeof(timeout);

	call->ctx = kgo_ctx_current();
	call_libc(getsockopt(call->fd, SOL_SOCKET, direction == IO_READ ? SO_RCVTIMEO : SO_SNDTIMEO,
			     &timeout, &size));
	if (!timeout.tv_sec && !timeout.tv_usec)
		return;
	call->deadline = deadline_after(
		timespec_to_time(&(struct timespec){ timeout.tv_sec, timeout.tv_usec * KGO_US }));
	call->flags |= WAIT_FAILS_AFTER_HANDLER;
}

struct transfer {
	enum io_direction direction;
	struct msghdr *message;
	int flags;
	ssize_t done_size;
	/* The position in the buffers of @message, once @done_size is not 0. */
	size_t index, offset;
};

static ssize_t call_transfer(int fd, enum io_direction direction, struct msghdr *message, int flags)
{
	return direction == IO_READ ? call_libc(recvmsg(fd, message, flags)) :
				      call_libc(sendmsg(fd, message, flags));
}

/* Makes one system call for the rest of @transfer, or of its current buffer, with @extra_flags. */
static ssize_t transfer_attempt(struct transfer *transfer, int fd, int extra_flags)
{
	struct msghdr *message = transfer->message, rest = {};
	int flags = transfer->flags | extra_flags;
	struct iovec partial;

	if (!transfer->done_size)
		return call_transfer(fd, transfer->direction, message, flags);
	rest.msg_iov = message->msg_iov + transfer->index;
	rest.msg_iovlen = message->msg_iovlen - transfer->index;
	if (transfer->offset) {
		partial = (struct iovec){ (char *)rest.msg_iov->iov_base + transfer->offset,
					  rest.msg_iov->iov_len - transfer->offset };
		rest.msg_iov = &partial;
		rest.msg_iovlen = 1;
	}
	/* A call that has sent something returns that count, and raises no signal. */
	return call_transfer(fd, transfer->direction, &rest,
			     transfer->direction == IO_WRITE ? flags | MSG_NOSIGNAL : flags);
}

/* Records that @size more bytes are done. Returns whether a blocking call would go on. */
static bool transfer_advance(struct transfer *transfer, int fd, size_t size)
{
	const struct msghdr *message = transfer->message;

	transfer->done_size += size;
	if (!size || (transfer->direction == IO_READ && !(transfer->flags & MSG_WAITALL)))
		return false;
	for (transfer->offset += size; transfer->index < message->msg_iovlen; transfer->index++) {
		if (transfer->offset < message->msg_iov[transfer->index].iov_len)
			return transfer->direction == IO_WRITE ||
			       socket_get_int_option(fd, SO_TYPE) == SOCK_STREAM;
		transfer->offset -= message->msg_iov[transfer->index].iov_len;
	}
	return false;
}

/* Completes @transfer with calls that block the thread. */
static ssize_t transfer_in_kernel(struct transfer *transfer, int fd)
{
	bool is_in_buffer = transfer->offset;
	ssize_t size = transfer_attempt(transfer, fd, 0);

	/* Only the end of a partial buffer is not the kernel's decision to stop. */
	if (size > 0 && transfer_advance(transfer, fd, size) && is_in_buffer && !transfer->offset)
		return transfer_in_kernel(transfer, fd);
	return transfer->done_size ?: size;
}

/* Whether another attempt would only consume an error, which Linux leaves for the next call. */
static bool transfer_has_only_error(const struct transfer *transfer, int fd, int events)
{
	int readable_size = 0;

	if (!(events & POLLERR) || !(events & POLLHUP))
		return false;
	if (transfer->direction == IO_READ)
		call_libc(ioctl(fd, FIONREAD, &readable_size));
	return !readable_size;
}

/* Continues @transfer after a non-blocking attempt with the result @size. */
[[gnu::noinline]] static ssize_t transfer_with_waits(struct transfer *transfer,
						     struct descriptor_call *call, ssize_t size)
{
	int requested_events = transfer->direction == IO_READ ? POLLIN | POLLRDHUP : POLLOUT;
	int events = 0;

	descriptor_call_activate(call);
	if (!descriptor_is_blocking(call->fd))
		return transfer->done_size ?: size;
	socket_load_timeout(call, transfer->direction);
	for (;;) {
		/* After a shutdown or an error, only a blocking call has the right result. */
		if (size == -EINPROGRESS ||
		    (size == -EAGAIN && (events & (POLLRDHUP | POLLHUP | POLLERR))))
			return transfer_in_kernel(transfer, call->fd);
		/* Linux restarts only a call that has transferred nothing. */
		if (transfer->done_size)
			call->flags |= WAIT_FAILS_AFTER_HANDLER;
		events = descriptor_wait(call, requested_events);
		if (events == LEAVE_TO_KERNEL)
			return transfer_in_kernel(transfer, call->fd);
		if (events < 0)
			return transfer->done_size ?: events == -ETIMEDOUT ? -EAGAIN : events;
		if (transfer->done_size && transfer_has_only_error(transfer, call->fd, events))
			return transfer->done_size;
		size = transfer_attempt(transfer, call->fd, MSG_DONTWAIT);
		if (size > 0)
			call->futile_wait_count = 0;
		if (size >= 0 ? !transfer_advance(transfer, call->fd, size) : size != -EAGAIN)
			return transfer->done_size ?: size;
	}
}

static bool transfer_can_park(int fd, enum io_direction direction, const struct msghdr *message,
			      int flags)
{
	if (flags & UNPARKED_FLAGS)
		return false;
	if (direction == IO_WRITE)
		return true;
	if ((flags & MSG_WAITALL) && ((flags & MSG_PEEK) || message->msg_controllen))
		return false;
	return likely(!kgo_load(low_water_mark_is_used)) ||
	       socket_get_int_option(fd, SO_RCVLOWAT) <= 1;
}

static ssize_t transfer_in_call(struct descriptor_call *call, enum io_direction direction,
				struct msghdr *message, int flags)
{
	struct transfer transfer = { .direction = direction, .message = message, .flags = flags };
	ssize_t size;

	if (!transfer_can_park(call->fd, direction, message, flags))
		return call_transfer(call->fd, direction, message, flags);
	size = transfer_attempt(&transfer, call->fd, MSG_DONTWAIT);
	if (size >= 0 ? !transfer_advance(&transfer, call->fd, size) :
			size != -EAGAIN && size != -EINPROGRESS)
		return size;
	return transfer_with_waits(&transfer, call, size);
}

/*
 * Does what a blocking sendmsg() or recvmsg() does, for a caller that has passed begin_call(). Returns a
 * size or a negative errno.
 */
ssize_t socket_transfer_like_blocking(int fd, enum io_direction direction, struct msghdr *message,
				      int flags)
{
	DESCRIPTOR_CALL(call, fd);

	return transfer_in_call(&call, direction, message, flags);
}

/* The cheapest equivalent of a blocking recv() without flags. */
ssize_t socket_receive(int fd, void *buffer, size_t size)
{
	DESCRIPTOR_CALL(call, fd);
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, size }, .msg_iovlen = 1 };

	call.ctx = kgo_ctx_current();
	if (descriptor_get_hint(fd, IO_READ) == HINT_NONE && !ctx_has_ended(call.ctx)) {
		int result = descriptor_wait_and_read(&call, buffer, size);

		if (likely(result != -EAGAIN && result != -EOPNOTSUPP))
			return result;
		if (result == -EOPNOTSUPP)
			descriptor_set_hint(fd, IO_READ, HINT_OTHER_SOCKET);
	}
	return transfer_in_call(&call, IO_READ, &message, 0);
}

/* The cheapest equivalent of a blocking send(). */
ssize_t socket_send(int fd, const void *buffer, size_t size, int flags)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)buffer, size },
				  .msg_iovlen = 1 };
	struct transfer transfer = { .direction = IO_WRITE, .message = &message, .flags = flags };
	ssize_t result = arch_syscall(SYS_sendto, fd, (long)buffer, size, flags | MSG_DONTWAIT);

	if (result >= 0 ? unlikely(transfer_advance(&transfer, fd, result)) :
			  result == -EAGAIN || result == -EINPROGRESS) {
		DESCRIPTOR_CALL(call, fd);

		return transfer_with_waits(&transfer, &call, result);
	}
	return result;
}

WRAPPER ssize_t wrap_recvmsg(int fd, struct msghdr *message, int flags)
{
	if ((flags & UNPARKED_FLAGS) || !message || !begin_cancellable_call())
		return recvmsg(fd, message, flags);
	return set_errno_from_result(socket_transfer_like_blocking(fd, IO_READ, message, flags));
}

WRAPPER ssize_t wrap_sendmsg(int fd, const struct msghdr *message, int flags)
{
	if ((flags & UNPARKED_FLAGS) || !begin_cancellable_call())
		return sendmsg(fd, message, flags);
	return set_errno_from_result(
		socket_transfer_like_blocking(fd, IO_WRITE, (struct msghdr *)message, flags));
}

WRAPPER ssize_t wrap_recvfrom(int fd, void *buffer, size_t size, int flags,
			      struct sockaddr *address, socklen_t *address_size)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, size }, .msg_iovlen = 1 };
	ssize_t result;

	if ((flags & UNPARKED_FLAGS) || (address && !address_size) || size > SSIZE_MAX ||
	    !begin_cancellable_call())
		return recvfrom(fd, buffer, size, flags, address, address_size);
	if (!address && !flags && size)
		return set_errno_from_result(socket_receive(fd, buffer, size));
	message.msg_name = address;
	message.msg_namelen = address ? *address_size : 0;
	result = socket_transfer_like_blocking(fd, IO_READ, &message, flags);
	if (result >= 0 && address)
		*address_size = message.msg_namelen;
	return set_errno_from_result(result);
}

WRAPPER ssize_t wrap_recv(int fd, void *buffer, size_t size, int flags)
{
	return wrap_recvfrom(fd, buffer, size, flags, nullptr, nullptr);
}

WRAPPER ssize_t wrap_sendto(int fd, const void *buffer, size_t size, int flags,
			    const struct sockaddr *address, socklen_t address_size)
{
	struct msghdr message = {
		.msg_name = (void *)address,
		.msg_namelen = address_size,
		.msg_iov = &(struct iovec){ (void *)buffer, size },
		.msg_iovlen = 1,
	};

	if ((flags & UNPARKED_FLAGS) || !begin_cancellable_call())
		return sendto(fd, buffer, size, flags, address, address_size);
	return set_errno_from_result(
		address ? socket_transfer_like_blocking(fd, IO_WRITE, &message, flags) :
			  socket_send(fd, buffer, size, flags));
}

WRAPPER ssize_t wrap_send(int fd, const void *buffer, size_t size, int flags)
{
	return wrap_sendto(fd, buffer, size, flags, nullptr, 0);
}

WRAPPER ssize_t wrap___recvfrom_chk(int fd, void *buffer, size_t size, size_t capacity, int flags,
				    struct sockaddr *address, socklen_t *address_size)
{
	check_capacity(size, capacity);
	return wrap_recvfrom(fd, buffer, size, flags, address, address_size);
}

WRAPPER ssize_t wrap___recv_chk(int fd, void *buffer, size_t size, size_t capacity, int flags)
{
	check_capacity(size, capacity);
	return wrap_recv(fd, buffer, size, flags);
}
