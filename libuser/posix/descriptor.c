// SPDX-License-Identifier: MIT
/*
 * Waits for one descriptor, and close().
 *
 * A call that blocks in Linux keeps its file, even if another thread closes the descriptor and the number
 * is reused. A parked call uses the number again when it resumes. So close() first gives each parked
 * call a duplicate, and waits briefly for those that have resumed and are about to use the number.
 */

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "posix/descriptor.h"
#include "base/spinlock.h"
#include "wait/context.h"
#include "wait/park.h"
#include "posix/request.h"
#include "posix/sleep.h"

constexpr size_t ENTRY_COUNT = 1 << 15;
/* About 10 ms. A call that is active for longer is blocked in Linux, or has left by longjmp(). */
constexpr unsigned int MAX_CLOSE_ATTEMPTS = 9;
constexpr int MAX_FUTILE_WAITS = 4;
constexpr unsigned int MAX_YIELDS_TO_COMPETITOR = 16;

/* Descriptors that are equal modulo ENTRY_COUNT share an entry. */
struct descriptor_entry {
	struct kgo__lock lock;
	uint32_t active_count; /* calls between two waits, or after their last one */
	int hint_fd;
	enum descriptor_hint hints[2]; /* of @hint_fd, by enum io_direction */

	LIST_HEAD(, descriptor_call) parked_calls;
};

alignas(ARCH_MAX_PAGE_SIZE) static union {
	struct descriptor_entry entry;
	char padding[32];
} table[ENTRY_COUNT];

[[gnu::constructor]] static void descriptor_table_init(void)
{
	call_libc(madvise(table, sizeof(table), MADV_WIPEONFORK));
}

static struct descriptor_entry *get_entry(int fd)
{
	return &table[(unsigned int)fd % ENTRY_COUNT].entry;
}

enum descriptor_hint descriptor_get_hint(int fd, enum io_direction direction)
{
	struct descriptor_entry *entry = get_entry(fd);
	enum descriptor_hint hint = kgo_load(entry->hints[direction]);

	return hint && kgo_load(entry->hint_fd) == fd ? hint : HINT_NONE;
}

void descriptor_clear_hints(int fd)
{
	for (int direction = IO_READ; direction <= IO_WRITE; direction++) {
		if (kgo_load(get_entry(fd)->hints[direction]))
			kgo_store(get_entry(fd)->hints[direction], HINT_NONE);
	}
}

void descriptor_set_hint(int fd, enum io_direction direction, enum descriptor_hint hint)
{
	struct descriptor_entry *entry = get_entry(fd);

	if (kgo_load(entry->hint_fd) != fd) {
		descriptor_clear_hints(fd);
		kgo_store(entry->hint_fd, fd);
	}
	kgo_store(entry->hints[direction], hint);
}

/* Returns the ready events of @fd, which are 0 if there are none, or a negative errno. */
int descriptor_poll_now(int fd, int events)
{
	struct pollfd polled = { .fd = fd, .events = events };
	struct timespec no_time = {};
	int result = arch_syscall(SYS_ppoll, (long)&polled, 1, (long)&no_time, 0);

	return result > 0 ? pollfd_get_result(&polled) : result == -EINTR ? 0 : result;
}

bool descriptor_is_blocking(int fd)
{
	int flags = arch_syscall(SYS_fcntl, fd, F_GETFL, 0, 0);

	return flags >= 0 && !(flags & O_NONBLOCK);
}

/*
 * Between park_begin() and park_end(), waits for @poller. Returns its result, -ETIMEDOUT, -ECANCELED or
 * PARK_REQUESTED. @poller->done is set if the result is the module's, with or without a park.
 */
__always_inline int park_with_poller(struct park *park, struct poller *poller, kgo_ctx *ctx,
				     kgo_time deadline)
{
	int result = poller_start(park->m, poller, KGO_WAIT_IO);

	poller->done = result != -EINPROGRESS;
	if (poller->done)
		return result;
	wait_prepare(&park->wait, park->m, ctx, deadline);
	poller_attach(poller, &park->wait);
	result = park_wait(park, poller);
	/* Bytes that were read must not be lost, nor an event that a file reports only once. */
	return poller->done && (poller->buf || poller->result) ? poller->result : result;
}

static void call_deactivate(struct descriptor_call *call)
{
	uint32_t count;

	if (!call->is_active)
		return;
	call->is_active = false;
	/* close() may have reset the count. */
	do
		count = kgo_load(call->entry->active_count);
	while (count && !kgo_cas(call->entry->active_count, count, count - 1));
}

/* Makes close() wait for @call, which has transferred a part without having waited. */
void descriptor_call_activate(struct descriptor_call *call)
{
	if (call->is_active)
		return;
	call->entry = get_entry(call->fd);
	call->is_active = true;
	__atomic_fetch_add(&call->entry->active_count, 1, __ATOMIC_SEQ_CST);
}

__always_inline void descriptor_call_end(struct descriptor_call *call)
{
	call_deactivate(call);
	if (unlikely(call->owns_fd))
		arch_syscall(SYS_close, call->fd, 0, 0, 0);
}

static __always_inline int call_wait_once(struct descriptor_call *call, struct poller *poller)
{
	struct descriptor_entry *entry = get_entry(call->fd);
	struct park park;
	int result = park_begin(&park, call->flags);

	if (unlikely(result))
		return result;
	poller->fds->fd = call->fd;
	call->thread = park.self;
	spin_lock(&entry->lock);
	LIST_INSERT_HEAD(&entry->parked_calls, call, link);
	spin_unlock(&entry->lock);
	call_deactivate(call);
	call->entry = entry;
	park.wait.poll_waiter = nullptr;
	result = park_with_poller(&park, poller, call->ctx, call->deadline.time);
	call->futile_wait_count = park.wait.poll_waiter ? 0 : call->futile_wait_count + 1;
	spin_lock(&entry->lock);
	/* After a read by the module, the call does not use the descriptor again. */
	call->is_active = !poller->buf || result < 0;
	if (call->is_active)
		call->has_competitor =
			__atomic_fetch_add(&entry->active_count, 1, __ATOMIC_SEQ_CST);
	LIST_REMOVE(call, link);
	spin_unlock(&entry->lock);
	/* The module has polled a number that was closed meanwhile. */
	if (unlikely(poller->fds->fd != call->fd) && !poller->buf)
		result = PARK_REQUESTED;
	park_end(&park);
	return result;
}

/*
 * Waits for @events, after an attempt that would have blocked. Returns the ready events, -ETIMEDOUT,
 * -EINTR, -ECANCELED or LEAVE_TO_KERNEL.
 */
int descriptor_wait(struct descriptor_call *call, int events)
{
	struct pollfd fds[2] = { { .events = events } };
	struct poller poller = { .fds = fds, .nr_fds = 1 };
	int result;

	do {
		result = wait_check_deadline(call->ctx, call->deadline.time);
		/* Readiness does not describe a send to a full Unix datagram socket, for one. */
		if (!result && call->futile_wait_count >= MAX_FUTILE_WAITS)
			return LEAVE_TO_KERNEL;
		result = result ?: call_wait_once(call, &poller);
	} while (result == PARK_REQUESTED);
	/* On a busy P, the timer can fire before the module has reported an earlier event. */
	if (result == -ETIMEDOUT)
		result = descriptor_poll_now(call->fd, events) ?: result;
	return result > 0 || result == -ETIMEDOUT || result == -EINTR || result == -ECANCELED ?
		       result :
		       LEAVE_TO_KERNEL;
}

/*
 * Has the module read from a blocking stream socket without a timeout, now or once it has data. Returns
 * the result of the call, or else -EAGAIN, or -EOPNOTSUPP if the descriptor is of another kind.
 */
int descriptor_wait_and_read(struct descriptor_call *call, void *buffer, size_t size)
{
	struct pollfd fds[2] = { { .events = POLLIN } };
	struct poller poller = {
		.fds = fds,
		.nr_fds = 1,
		.buf = buffer,
		.len = size,
		.flags = KGO_POLL_PLAIN_BLOCKING,
	};
	int result;

	if (!buffer || size > KGO_MAX_RECV || sanitizer_is_active())
		return -EAGAIN;
	result = call_wait_once(call, &poller);
	call->futile_wait_count = 0;
	/* The caller's own attempt distinguishes the module's errors from the socket's. */
	return result == PARK_REQUESTED || result == LEAVE_TO_KERNEL || result == -EINTR ||
			       result == -EMFILE || result == -EINVAL || result == -ENOMEM ?
		       -EAGAIN :
		       result;
}

/*
 * Like descriptor_wait(), before a call that has no non-blocking form. On success the file is ready, and
 * unless one is slow, no other task is about to take what it has.
 */
int descriptor_wait_exclusively(struct descriptor_call *call, int events)
{
	for (unsigned int attempt_count = 0;;) {
		int result = descriptor_wait(call, events);

		if (result < 0)
			return result;
		if (!call->futile_wait_count)
			attempt_count = 0;
		call->futile_wait_count = 0;
		if (call->has_competitor && attempt_count++ < MAX_YIELDS_TO_COMPETITOR)
			park_yield();
		else if (descriptor_poll_now(call->fd, events))
			return result;
	}
}

static void redirect_parked_calls(struct descriptor_entry *entry, int fd)
{
	struct section section = section_enter();
	struct descriptor_call *call;

	spin_lock(&entry->lock);
	LIST_FOREACH(call, &entry->parked_calls, link) {
		if (call->fd != fd || call->owns_fd)
			continue;
		/* If no descriptor is free, the call fails with EBADF. */
		call->fd = arch_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1, 0);
		call->owns_fd = call->fd >= 0;
		spin_lock(&call->thread->lock);
		vthread_post_request(section.m, call->thread, REQUEST_RETRY);
		spin_unlock(&call->thread->lock);
	}
	spin_unlock(&entry->lock);
	section_exit(section);
}

static bool entry_is_in_use(struct descriptor_entry *entry)
{
	return kgo_load_acquire(entry->active_count) || kgo_load_acquire(entry->lock.held) ||
	       kgo_load_acquire(entry->parked_calls.lh_first) || kgo_load(entry->active_count);
}

/* Called before @fd stops referring to its file. */
static void prepare_close(int fd)
{
	struct descriptor_entry *entry = get_entry(fd);
	unsigned int attempt_count = 0;

	descriptor_clear_hints(fd);
	if (likely(!entry_is_in_use(entry)) || caller_is_vfork_child() ||
	    caller_is_in_critical_section())
		return;
	for (;;) {
		bool was_active = kgo_load_acquire(entry->active_count);

		redirect_parked_calls(entry, fd);
		if (!was_active && !kgo_load_acquire(entry->active_count))
			return;
		if (attempt_count == MAX_CLOSE_ATTEMPTS)
			break;
		sleep_before_retry(&attempt_count);
	}
	kgo_store(entry->active_count, 0);
}

WRAPPER int wrap_close(int fd)
{
	prepare_close(fd);
	return close(fd);
}

/* libc closes the descriptor of a stream directly. */
static void prepare_stream_close(FILE *stream)
{
	int fd = stream ? call_libc(fileno_unlocked(stream)) : -EBADF;

	if (fd >= 0)
		prepare_close(fd);
}

WRAPPER int wrap_fclose(FILE *stream)
{
	prepare_stream_close(stream);
	return fclose(stream);
}

WRAPPER int wrap_pclose(FILE *stream)
{
	prepare_stream_close(stream);
	return pclose(stream);
}

WRAPPER int wrap_dup2(int old_fd, int new_fd)
{
	if (old_fd != new_fd)
		prepare_close(new_fd);
	return dup2(old_fd, new_fd);
}

WRAPPER int wrap_dup3(int old_fd, int new_fd, int flags)
{
	prepare_close(new_fd);
	return dup3(old_fd, new_fd, flags);
}
