/* SPDX-License-Identifier: MIT */
#ifndef KGO_POSIX_REQUEST_H
#define KGO_POSIX_REQUEST_H

#include "posix/vthread.h"

/* The critical section of sched_enter(), which no signal handler or cancellation interrupts. */
struct section {
	struct machine *m;
	uint64_t old_mask;
	bool blocks_signals;
	bool defers_cancellation;
};

bool caller_is_in_critical_section(void);
bool defer_asynchronous_cancellation(void);
void resume_asynchronous_cancellation(bool was_deferred);
struct section section_enter(void);
void section_exit(struct section section);
void vthread_post_request(struct machine *m, struct vthread *thread, enum request request);
void vthread_publish_name(struct vthread *thread);
void vthread_handle_requests(struct vthread *self);

#endif
