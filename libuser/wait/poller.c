// SPDX-License-Identifier: MIT
/*
 * Waits that a file descriptor can end. A task waits through the module; an external thread, or a
 * task that is locked to its thread, blocks in ppoll().
 *
 * The module and a waker in the library race for the right to make the G runnable, which
 * kmod/poll/poll.c draws. Even if the module wins, another waiter may have been selected, and its
 * waker may still be transferring a value. So the resumed task tries to claim the poller's waiter
 * itself, and if that fails, spins until the waker sets @wake_state.
 */

#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "wait/poller.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/sanitizer.h"
#include "base/syscall.h"
#include "core/critical_section.h"
#include "core/device.h"
#include "core/thread_state.h"
#include "core/g_table.h"
#include "core/log.h"
#include "sched/run_queue.h"
#include "wait/wait_queue.h"

static struct poller *wait_get_poller(struct wait *wait)
{
	return container_of(wait->poll_waiter, struct poller, waiter);
}

static bool can_park_task(struct machine *m)
{
	return m && m->task && !task_is_locked(m->task);
}

/* Returns whether the module may read on the caller's behalf. A sanitizer must see libc's call. */
__always_inline bool poller_can_read(void)
{
	return !sanitizer_is_active() && can_park_task(get_current_m());
}

/* Returns the entry of the eventfd through which a waker interrupts a thread's ppoll(). */
struct pollfd *poller_get_wakeup_eventfd(struct poller *poller)
{
	return &poller->fds[poller->nr_fds];
}

/* Registers the descriptors with the module or, for a thread, creates the wakeup eventfd. */
static int poller_arm(struct machine *m, struct poller *poller)
{
	struct kgo_poll_request request = {
		.fd = poller->fds[0].fd,
		.events = (unsigned short)poller->fds[0].events,
		.buf = (uintptr_t)poller->buf,
		.len = min(poller->len, KGO_MAX_RECV),
		.nr_fds = poller->nr_fds > 1 ? poller->nr_fds : 0,
		.fds = (uintptr_t)poller->fds,
		.flags = poller->flags,
	};
	int wakeup_eventfd;

	poller->g = can_park_task(m) ? m->task->index : 0;
	if (likely(poller->g))
		return device_ioctl(KGO_IOC_POLL, (uintptr_t)&request);
	/* sched_enter() has found a change of the signal mask since poller_can_read(). */
	if (unlikely(poller->buf))
		return -EAGAIN;
	wakeup_eventfd = fd_move_above_stdio(call_libc(eventfd(0, EFD_CLOEXEC)));
	*poller_get_wakeup_eventfd(poller) =
		(struct pollfd){ .fd = wakeup_eventfd, .events = POLLIN };
	return wakeup_eventfd < 0 ? wakeup_eventfd : -EINPROGRESS;
}

/*
 * Starts polling. If it returns -EINPROGRESS, the caller must call wait_prepare(), poller_attach()
 * and wait_park_with_poller(). Any other value is the immediate result, as in @poller->result.
 */
__always_inline int poller_start(struct machine *m, struct poller *poller,
				 enum kgo_wait_reason reason)
{
	int result;

	m_mark_waiting(m, reason);
	result = poller_arm(m, poller);
	if (result != -EINPROGRESS && m->task)
		m_set_running_task(m, m->task);
	return result;
}

/* Attaches @poller to @wait. This must precede the addition of any waiter to a queue. */
void poller_attach(struct poller *poller, struct wait *wait)
{
	poller->waiter.wait = wait;
	poller->waiter.result = 0;
	poller->done = false;
	/* A signal handler may have changed the result of task_is_locked() since poller_arm(). */
	wait->g = poller->g;
	wait->poll_waiter = &poller->waiter;
	wait->wake_sources |= WAKE_SOURCE_EVENT;
}

/* Ends the ppoll() of the thread that waits with @poller. */
static void poller_interrupt_thread(struct poller *poller)
{
	static const uint64_t increment = 1;
	int fd = poller_get_wakeup_eventfd(poller)->fd;
	int result = call_libc(syscall(SYS_write, fd, &increment, sizeof(increment)));

	if (result < 0)
		panic("cannot wake a thread through file descriptor %d, an eventfd of the library: %s",
		      fd,
		      result == -EBADF ? "the program has closed it" : strerrordesc_np(-result));
}

/*
 * Wakes @wait, which has a poller, after another waiter was selected. Returns whether it queued the
 * G, which it does not if the module won the race.
 */
bool poller_wake(struct machine *m, struct wait *wait)
{
	uint32_t g = wait->g;
	bool claimed = g && kgo_cas(g_lookup(g)->shared.poll, KGO_POLL_ARMED, KGO_POLL_OFF);

	if (!g)
		poller_interrupt_thread(wait_get_poller(wait));
	kgo_store_release(wait->wake_state, WAIT_WOKEN);
	if (claimed)
		g_make_runnable(m, g_lookup(g), g);
	return claimed;
}

/* Called by the resumed task. It fetches the module's result, or else cancels the poll. */
__always_inline void poller_finish(struct machine *m, struct wait *wait)
{
	struct kgo_g *g = &m->task->g->shared;
	struct poller *poller = wait_get_poller(wait);
	unsigned int attempts = 0;

	if (!waiter_claim(&poller->waiter)) {
		while (!kgo_load_acquire(wait->wake_state))
			backoff_wait(&attempts);
	}
	poller->done = kgo_load(g->poll) == KGO_POLL_DONE;
	if (!poller->done)
		device_command(KGO_IOC_UNPOLL, 0);
	poller->result = kgo_load(g->poll_result);
	poller->done |= poller->result > 0;
}

/* Encodes the index and events of the first ready descriptor as KGO_IOC_POLL does. */
static int poller_find_first_ready(struct poller *poller)
{
	for (uint32_t i = 0; i < poller->nr_fds; i++) {
		int events = pollfd_get_result(&poller->fds[i]);

		if (events)
			return events < 0 ? events : (int)i << KGO_POLL_INDEX_SHIFT | events;
	}
	return 0;
}

/*
 * Blocks the thread in ppoll() until @deadline. Returns 1 if it selected the poller's waiter,
 * -ETIMEDOUT, or 0 if the caller must check @wait->wake_state and retry.
 */
int poller_sleep(struct wait *wait, kgo_time deadline)
{
	struct timespec timeout = time_to_timespec(max(deadline - kgo_now(), 0));
	struct poller *poller = wait_get_poller(wait);
	int ready_count = call_libc(ppoll(poller->fds, poller->nr_fds + 1, &timeout, nullptr));

	if (!ready_count)
		return -ETIMEDOUT;
	if (ready_count == -EINTR)
		return 0;
	poller->done = true;
	poller->result = ready_count < 0 ? ready_count : poller_find_first_ready(poller);
	if (waiter_claim(&poller->waiter))
		return 1;
	/* A waker that has claimed another waiter is about to set @wake_state. */
	while (kgo_load_acquire(wait->wake_state) < WAIT_WOKEN)
		arch_syscall(SYS_sched_yield, 0, 0, 0, 0);
	return 0;
}
