/* SPDX-License-Identifier: MIT */
#ifndef KGO_WAIT_POLLER_H
#define KGO_WAIT_POLLER_H

#include "core/m.h"

/* The file descriptors of one wait. */
struct poller {
	struct pollfd *fds; /* @nr_fds entries, and one more for the wakeup eventfd */
	uint32_t nr_fds;
	void *buf; /* if not NULL, the module reads up to @len bytes from the only descriptor */
	size_t len;
	uint32_t flags; /* for struct kgo_poll_request */
	uint32_t g; /* the G for which the module polls, or 0 if the thread will poll */

	/* Selected, with the result 0, if a descriptor ends the wait. */
	struct kgo__waiter waiter;
	bool done; /* @result is valid, even if another waiter was selected */
	int result; /* in the format of the result of KGO_IOC_POLL */
};

bool poller_can_read(void);
struct pollfd *poller_get_wakeup_eventfd(struct poller *poller);
int poller_start(struct machine *m, struct poller *poller, enum kgo_wait_reason reason);
void poller_attach(struct poller *poller, struct wait *wait);
bool poller_wake(struct machine *m, struct wait *wait);
void poller_finish(struct machine *m, struct wait *wait);
int poller_sleep(struct wait *wait, kgo_time deadline);

/* Returns the ready events of @polled, or -EBADF if its descriptor is not open. */
static inline int pollfd_get_result(const struct pollfd *polled)
{
	return polled->revents & POLLNVAL ? -EBADF : polled->revents;
}

#endif
