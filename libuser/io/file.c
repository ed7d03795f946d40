// SPDX-License-Identifier: MIT
/*
 * I/O on pipes, terminals and other files, and kgo_sendfile(). O_NONBLOCK is shared with other
 * users of the open file, so it is not changed. RWF_NOWAIT is used where the file supports it;
 * otherwise the call polls first, and limits the size of a write.
 */

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "io/file.h"
#include "base/compiler.h"
#include "base/syscall.h"
#include "core/thread_state.h"
#include "io/socket.h"

/*
 * The number of bytes that a terminal that polls as writable is assumed to accept without blocking.
 */
constexpr int MAX_TERMINAL_WRITE = 256;
constexpr int COPY_BUFFER_SIZE = 64 << 10;

/* Suppresses the SIGPIPE that a write to a closed pipe or socket raises. */
struct sigpipe_guard {
	bool needed;
	sigset_t sigpipe, old_mask;
};

/*
 * Blocks SIGPIPE on this thread if @io can raise it. The task must not wait, and so migrate, before
 * sigpipe_discard_and_restore().
 */
static void sigpipe_block(struct sigpipe_guard *guard, const struct io_operation *io)
{
	sigset_t pending;

	guard->needed = io->direction == IO_WRITE && (S_ISFIFO(io->type) || S_ISSOCK(io->type));
	if (!guard->needed)
		return;
	sigemptyset(&guard->sigpipe);
	sigaddset(&guard->sigpipe, SIGPIPE);
	change_signal_mask(SIG_BLOCK, &guard->sigpipe, &guard->old_mask);
	/* A SIGPIPE that is already pending belongs to the program, and must not be consumed. */
	if (sigismember(&guard->old_mask, SIGPIPE) && !sigpending(&pending))
		guard->needed = !sigismember(&pending, SIGPIPE);
}

/*
 * Consumes any SIGPIPE that the write raised, and restores the signal mask. A write that raises it
 * may still return a short count as its @result.
 */
static void sigpipe_discard_and_restore(struct sigpipe_guard *guard, ssize_t result,
					size_t requested_size)
{
	static const struct timespec zero_timeout;

	if (!guard->needed)
		return;
	if (result != -EAGAIN && (size_t)result != requested_size)
		call_libc(sigtimedwait(&guard->sigpipe, nullptr, &zero_timeout));
	change_signal_mask(SIG_SETMASK, &guard->old_mask, nullptr);
}

static bool file_is_on_disk(const struct io_operation *io)
{
	return S_ISREG(io->type) || S_ISBLK(io->type) || S_ISDIR(io->type);
}

/* Returns the size of the largest write that does not block once the file polls as writable. */
static size_t file_get_write_limit(const struct io_operation *io)
{
	PRESERVE_ERRNO;

	if (S_ISFIFO(io->type))
		return PIPE_BUF;
	/* Other devices may treat each write as one message, which must not be split. */
	return S_ISCHR(io->type) && isatty(io->fd_number) ? MAX_TERMINAL_WRITE : SSIZE_MAX;
}

/*
 * Returns the number of readable bytes if the file is a terminal whose VMIN exceeds 1, or else 0.
 * A blocking read of more would wait, and poll(2) may not report fewer than VMIN.
 */
static int terminal_get_read_limit(const struct io_operation *io)
{
	PRESERVE_ERRNO;
	struct termios settings;
	int count;

	if (!S_ISCHR(io->type) || tcgetattr(io->fd_number, &settings) ||
	    (settings.c_lflag & ICANON) || settings.c_cc[VMIN] <= 1)
		return 0;
	/* Only the master of a pseudoterminal has TIOCGPKT. It reports the settings of its slave. */
	if (!ioctl(io->fd_number, TIOCGPKT, &count) || ioctl(io->fd_number, FIONREAD, &count))
		return 0;
	return count;
}

/* Fills in the file type and flags of @io, once. Returns 0 or a negative errno. */
int file_load_info(struct io_operation *io)
{
	struct stat stat;
	int flags;

	if (io->has_file_info)
		return 0;
	flags = call_libc(fstat(io->fd_number, &stat)) ?: call_libc(fcntl(io->fd_number, F_GETFL));
	if (flags < 0)
		return flags;
	/* With the wrong access mode, a poll would never report readiness. */
	if ((flags & O_ACCMODE) == (io->direction == IO_READ ? O_WRONLY : O_RDONLY))
		return -EBADF;
	io->has_file_info = true;
	io->type = stat.st_mode & S_IFMT;
	io->nonblocking = flags & O_NONBLOCK;
	return 0;
}

/*
 * Waits until the file is ready. Returns how many bytes can then be transferred without blocking,
 * or a negative errno.
 */
static ssize_t file_wait_for_capacity(struct io_operation *io)
{
	int result = io_lock_direction(io);

	if (!result && io->direction == IO_READ)
		result = terminal_get_read_limit(io);
	if (result)
		return result;
	result = io_wait(io, io_get_poll_events(io), nullptr, 0);
	if (result < 0)
		return result;
	if (io->direction == IO_WRITE)
		return file_get_write_limit(io);
	return terminal_get_read_limit(io) ?: SSIZE_MAX;
}

/* Makes one read or write of at most @max_size bytes of @iov, with the RWF_* @flags. */
static ssize_t file_try_transfer(struct io_operation *io, const struct iovec *iov, int count,
				 size_t max_size, int flags)
{
	struct sigpipe_guard guard;
	struct iovec part;
	size_t total = 0;
	int iov_count = 0;
	ssize_t n;

	while (iov_count < count && iov[iov_count].iov_len <= max_size - total)
		total += iov[iov_count++].iov_len;
	if (!total && iov_count < count) {
		part = (struct iovec){ iov[iov_count].iov_base, max_size };
		iov = &part;
		iov_count = 1;
		total = max_size;
	}
	sigpipe_block(&guard, io);
	n = call_libc((io->direction == IO_READ ? preadv2 : pwritev2)(io->fd_number, iov, iov_count,
								      -1, flags));
	sigpipe_discard_and_restore(&guard, n, total);
	return n;
}

/* Makes one successful read or write of @iov, waiting if necessary. Requires file_load_info(). */
ssize_t file_transfer(struct io_operation *io, const struct iovec *iov, int count)
{
	for (;;) {
		ssize_t n;

		if (io->nonblocking || file_is_on_disk(io)) {
			n = file_try_transfer(io, iov, count, SSIZE_MAX, 0);
		} else if (!io->nowait_unsupported) {
			n = file_try_transfer(io, iov, count, SSIZE_MAX, RWF_NOWAIT);
			io->nowait_unsupported = n == -EOPNOTSUPP;
			if (io->nowait_unsupported)
				continue;
		} else {
			n = file_wait_for_capacity(io);
			if (n > 0)
				n = file_try_transfer(io, iov, count, n, 0);
		}
		if (n != -EAGAIN && n != -EINTR)
			return n;
		n = n == -EAGAIN ? io_wait_exclusively(io) : io_check_aborted(io);
		if (n)
			return n;
	}
}

/*
 * Calls sendfile(2), which has no non-blocking flag, so the output must have O_NONBLOCK or be on
 * disk.
 */
static ssize_t file_send_directly(struct io_operation *io, int in, off_t offset,
				  size_t requested_size)
{
	for (;;) {
		struct sigpipe_guard guard;
		ssize_t n;

		sigpipe_block(&guard, io);
		n = call_libc(sendfile(io->fd_number, in, &offset, requested_size));
		sigpipe_discard_and_restore(&guard, n, requested_size);
		if (n != -EAGAIN && n != -EINTR)
			return n;
		n = io_wait_exclusively(io);
		if (n)
			return n;
	}
}

/*
 * Copies up to COPY_BUFFER_SIZE bytes from @in at @offset through a buffer. After a partial
 * transfer it returns the count, and the next call encounters the error again.
 */
static ssize_t file_send_copy(struct io_operation *io, int in, off_t offset, size_t requested_size)
{
	char *buffer = call_allocator(malloc(COPY_BUFFER_SIZE));
	ssize_t length = buffer ? call_libc(pread(in, buffer, min(requested_size, COPY_BUFFER_SIZE),
						  offset)) :
				  -ENOMEM;
	ssize_t sent = 0, n = length;

	while (n > 0 && sent < length) {
		struct iovec iov = { buffer + sent, length - sent };

		n = S_ISSOCK(io->type) ? socket_transfer(io, &iov, 1) : file_transfer(io, &iov, 1);
		sent += max(n, 0);
		io->spurious_wakeup_count = 0;
	}
	free(buffer);
	return sent ?: n;
}

static ssize_t file_send(struct io_operation *io, int in, off_t *offset, size_t requested_size)
{
	bool use_sendfile = io->nonblocking || file_is_on_disk(io);
	size_t sent = 0;

	while (sent < requested_size) {
		ssize_t n = io_lock_direction(io);

		if (!n)
			n = (use_sendfile ? file_send_directly : file_send_copy)(
				io, in, *offset, min(requested_size - sent, INT_MAX));
		if (n < 0)
			return n;
		if (!n)
			break;
		*offset += n;
		sent += n;
		io->spurious_wakeup_count = 0;
	}
	return sent;
}

static ssize_t file_send_from_position(struct io_operation *io, int in, size_t requested_size)
{
	off_t offset = call_libc(lseek(in, 0, SEEK_CUR));
	ssize_t result = offset < 0 ? offset : file_send(io, in, &offset, requested_size);

	if (offset >= 0)
		call_libc(lseek(in, offset, SEEK_SET));
	return result;
}

ssize_t kgo_sendfile(int out, int in, off_t *offset, size_t n, kgo_time deadline)
{
	struct io_operation io;
	ssize_t result = io_begin(&io, out, IO_WRITE, deadline);

	if (result)
		return result;
	result = file_load_info(&io);
	if (!result)
		result = offset ? file_send(&io, in, offset, n) :
				  file_send_from_position(&io, in, n);
	return io_end(&io, result);
}
