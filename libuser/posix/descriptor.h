/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_DESCRIPTOR_H
#define KGO_POSIX_DESCRIPTOR_H

#include <sys/queue.h>

#include "io/fd_table.h"
#include "posix/deadline.h"
#include "posix/park.h"

/* How the last call on a descriptor went. A stale hint costs time or a thread, never a result. */
enum descriptor_hint : uint8_t {
	HINT_NONE,
	HINT_OTHER_SOCKET, /* the module does not read from it */
	HINT_NOT_SOCKET,
	HINT_LEAVE_TO_KERNEL,
};

/* A call that may wait for one descriptor. Declare it with DESCRIPTOR_CALL(). */
struct descriptor_call {
	int fd; /* close() replaces it with a duplicate */
	bool owns_fd;
	bool is_active; /* counted in the @active_count of its table entry */
	bool has_competitor; /* another call was active when this one became so */
	uint8_t futile_wait_count; /* consecutive waits that found the file ready at once */
	enum wait_flags flags;
	kgo_ctx *ctx; /* the context that ends its waits, or NULL */
	struct deadline deadline;
	struct descriptor_entry *entry;
	struct vthread *thread;

	LIST_ENTRY(descriptor_call) link;
};

void descriptor_call_activate(struct descriptor_call *call);
void descriptor_call_end(struct descriptor_call *call);

#define DESCRIPTOR_CALL(name, descriptor) \
	[[gnu::cleanup(descriptor_call_end)]] struct descriptor_call name = { \
		.fd = (descriptor), \
		.flags = WAIT_IS_CANCELLATION_POINT | WAIT_FAILS_WITHOUT_RESTART, \
		.deadline = NO_DEADLINE, \
	}

enum descriptor_hint descriptor_get_hint(int fd, enum io_direction direction);
void descriptor_set_hint(int fd, enum io_direction direction, enum descriptor_hint hint);
void descriptor_clear_hints(int fd);
int park_with_poller(struct park *park, struct poller *poller, kgo_ctx *ctx, kgo_time deadline);
int descriptor_wait(struct descriptor_call *call, int events);
int descriptor_wait_and_read(struct descriptor_call *call, void *buffer, size_t size);
int descriptor_wait_exclusively(struct descriptor_call *call, int events);
int descriptor_poll_now(int fd, int events);
bool descriptor_is_blocking(int fd);

#endif
