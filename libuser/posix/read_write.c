// SPDX-License-Identifier: MIT
/*
 * read() and write(), which assume a socket until they learn otherwise. They park on a blocking pipe,
 * and in a read of an event file such as an eventfd. Files, terminals and devices are left to the kernel.
 */

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "posix/socket.h"
#include "posix/wrapper.h"

static ssize_t call_transfer(int fd, enum io_direction direction, const struct iovec *iov,
			     int count)
{
	return direction == IO_READ ? call_libc(readv(fd, iov, count)) :
				      call_libc(writev(fd, iov, count));
}

static ssize_t try_transfer(int fd, enum io_direction direction, const struct iovec *iov, int count)
{
	return direction == IO_READ ? call_libc(preadv2(fd, iov, count, -1, RWF_NOWAIT)) :
				      call_libc(pwritev2(fd, iov, count, -1, RWF_NOWAIT));
}

/* poll() does not report the end of a FIFO that has had no writer since it was opened. */
static bool fifo_lacks_writer(int fd)
{
	/* This fails with EAGAIN if there is a writer, and with EFAULT if there is data. */
	struct iovec unmapped = { .iov_len = 1 };

	return !arch_syscall(SYS_vmsplice, fd, (long)&unmapped, 1, SPLICE_F_NONBLOCK);
}

/* Returns the result of the read, or LEAVE_TO_KERNEL if the caller is to make it. */
static ssize_t read_with_waits(struct descriptor_call *call, const struct iovec *iov, int count)
{
	for (;;) {
		ssize_t size = try_transfer(call->fd, IO_READ, iov, count);
		int events;

		if (size != -EAGAIN && size != -EOPNOTSUPP)
			return size;
		if (size == -EOPNOTSUPP && fifo_lacks_writer(call->fd))
			return 0;
		events = size == -EAGAIN ? descriptor_wait(call, POLLIN) :
					   descriptor_wait_exclusively(call, POLLIN);
		if (events < 0 || size == -EOPNOTSUPP)
			return events < 0 ? events : LEAVE_TO_KERNEL;
	}
}

/*
 * Writes part of @iov to a pipe without RWF_NOWAIT, which only recent kernels support and not for a FIFO.
 * A pipe that polls as writable has a free page, and an empty one has its whole capacity.
 */
static ssize_t write_after_poll(struct descriptor_call *call, struct iovec iov)
{
	int capacity = call_libc(fcntl(call->fd, F_GETPIPE_SZ)), used_size = 0, events;

	call_libc(ioctl(call->fd, FIONREAD, &used_size));
	/* Without a free page, a small write may still fit into the last one. */
	if (iov.iov_len < PIPE_BUF && used_size + iov.iov_len <= (size_t)capacity)
		return call_transfer(call->fd, IO_WRITE, &iov, 1);
	events = descriptor_wait_exclusively(call, POLLOUT);
	if (events < 0)
		return events;
	call_libc(ioctl(call->fd, FIONREAD, &used_size));
	iov.iov_len = min(iov.iov_len, (size_t)(used_size ? PIPE_BUF : capacity));
	return call_transfer(call->fd, IO_WRITE, &iov, 1);
}

/* Writes all of @iov, unless an error or a signal ends the call. */
static ssize_t write_with_waits(struct descriptor_call *call, struct iovec iov)
{
	ssize_t done_size = 0;
	ssize_t size;

	do {
		/* Linux restarts only a call that has transferred nothing. */
		if (done_size)
			call->flags |= WAIT_FAILS_AFTER_HANDLER;
		size = try_transfer(call->fd, IO_WRITE, &iov, 1);
		if (size == -EOPNOTSUPP)
			size = write_after_poll(call, iov);
		else if (size == -EAGAIN)
			size = min(descriptor_wait(call, POLLOUT), 0);
		else
			call->futile_wait_count = 0;
		if (size == LEAVE_TO_KERNEL) {
			size = call_transfer(call->fd, IO_WRITE, &iov, 1);
			return done_size + max(size, 0) ?: size;
		}
		if (size > 0) {
			done_size += size;
			iov = (struct iovec){ (char *)iov.iov_base + size, iov.iov_len - size };
		}
	} while (size >= 0 && iov.iov_len);
	return done_size ?: size;
}

[[gnu::noinline]] static ssize_t write_vector_with_waits(struct descriptor_call *call,
							 const struct iovec *iov, int count)
{
	size_t total_size = 0;
	ssize_t done_size = 0;
	char gathered[PIPE_BUF], *end = gathered;

	for (int i = 0; i < count && total_size <= PIPE_BUF; i++)
		total_size += min(iov[i].iov_len, (size_t)PIPE_BUF + 1);
	/* Such a write is atomic. */
	if (total_size <= PIPE_BUF) {
		for (int i = 0; i < count; i++)
			end = iov[i].iov_len ? mempcpy(end, iov[i].iov_base, iov[i].iov_len) : end;
		return write_with_waits(call, (struct iovec){ gathered, total_size });
	}
	for (int i = 0; i < count; i++) {
		ssize_t size = iov[i].iov_len ? write_with_waits(call, iov[i]) : 0;

		if (size < 0)
			return done_size ?: size;
		done_size += size;
		if ((size_t)size < iov[i].iov_len)
			break;
		if (done_size)
			call->flags |= WAIT_FAILS_AFTER_HANDLER;
	}
	return done_size;
}

/* Whether the calls of @direction on @fd, which is not a socket, wait for a poll event. */
static bool file_can_park(int fd, enum io_direction direction)
{
	int flags = call_libc(fcntl(fd, F_GETFL));
	struct stat status;

	if (flags < 0 || (flags & O_NONBLOCK) || call_libc(fstat(fd, &status)) ||
	    (flags & O_ACCMODE) == (direction == IO_READ ? O_WRONLY : O_RDONLY))
		return false;
	/* An event file has no type. */
	return S_ISFIFO(status.st_mode) || (direction == IO_READ && !(status.st_mode & S_IFMT));
}

/* Returns the result of the call, or LEAVE_TO_KERNEL. */
[[gnu::noinline]] static ssize_t transfer_file(struct descriptor_call *call,
					       enum io_direction direction, const struct iovec *iov,
					       int count)
{
	bool can_park = file_can_park(call->fd, direction);

	descriptor_set_hint(call->fd, direction, can_park ? HINT_NOT_SOCKET : HINT_LEAVE_TO_KERNEL);
	if (!can_park)
		return LEAVE_TO_KERNEL;
	if (direction == IO_READ)
		return read_with_waits(call, iov, count);
	return count == 1 ? write_with_waits(call, *iov) :
			    write_vector_with_waits(call, iov, count);
}

static bool call_may_park(int fd, enum io_direction direction)
{
	return tcb_owner && descriptor_get_hint(fd, direction) != HINT_LEAVE_TO_KERNEL &&
	       begin_cancellable_call();
}

static bool may_be_socket(int fd, enum io_direction direction)
{
	return descriptor_get_hint(fd, direction) != HINT_NOT_SOCKET;
}

WRAPPER ssize_t wrap_read(int fd, void *buffer, size_t size)
{
	DESCRIPTOR_CALL(call, fd);
	ssize_t result = -ENOTSOCK;

	if (!size || size > SSIZE_MAX || !call_may_park(fd, IO_READ))
		return read(fd, buffer, size);
	if (may_be_socket(fd, IO_READ))
		result = socket_receive(fd, buffer, size);
	if (unlikely(result == -ENOTSOCK))
		result = transfer_file(&call, IO_READ, &(struct iovec){ buffer, size }, 1);
	return result == LEAVE_TO_KERNEL ? read(call.fd, buffer, size) :
					   set_errno_from_result(result);
}

WRAPPER ssize_t wrap___read_chk(int fd, void *buffer, size_t size, size_t capacity)
{
	check_capacity(size, capacity);
	return wrap_read(fd, buffer, size);
}

WRAPPER ssize_t wrap_write(int fd, const void *buffer, size_t size)
{
	DESCRIPTOR_CALL(call, fd);
	ssize_t result = -ENOTSOCK;

	if (!size || size > SSIZE_MAX || !call_may_park(fd, IO_WRITE))
		return write(fd, buffer, size);
	if (may_be_socket(fd, IO_WRITE))
		result = socket_send(fd, buffer, size, 0);
	if (unlikely(result == -ENOTSOCK))
		result = transfer_file(&call, IO_WRITE, &(struct iovec){ (void *)buffer, size }, 1);
	return result == LEAVE_TO_KERNEL ? write(call.fd, buffer, size) :
					   set_errno_from_result(result);
}

static bool has_nonempty_buffer(const struct iovec *iov, int count)
{
	for (int i = 0; iov && i < count && count <= IOV_MAX; i++) {
		if (iov[i].iov_len)
			return true;
	}
	return false;
}

static ssize_t transfer_vector(int fd, enum io_direction direction, const struct iovec *iov,
			       int count)
{
	DESCRIPTOR_CALL(call, fd);
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };
	ssize_t result = -ENOTSOCK;

	if (!call_may_park(fd, direction) || !has_nonempty_buffer(iov, count))
		result = LEAVE_TO_KERNEL;
	else if (may_be_socket(fd, direction))
		result = socket_transfer_like_blocking(fd, direction, &message, 0);
	if (result == -ENOTSOCK)
		result = transfer_file(&call, direction, iov, count);
	if (result == LEAVE_TO_KERNEL)
		result = call_transfer(call.fd, direction, iov, count);
	return set_errno_from_result(result);
}

WRAPPER ssize_t wrap_readv(int fd, const struct iovec *iov, int count)
{
	return transfer_vector(fd, IO_READ, iov, count);
}

WRAPPER ssize_t wrap_writev(int fd, const struct iovec *iov, int count)
{
	return transfer_vector(fd, IO_WRITE, iov, count);
}
