/* SPDX-License-Identifier: GPL-2.0 */
/* The state of a G's wait for files, called a poll. poll.c describes the protocol. */
#ifndef _KGO_POLL_TYPES_H
#define _KGO_POLL_TYPES_H

#include <linux/poll.h>

#include "kmod/core/types.h"

/*
 * Further entries, as for a terminal or a FIFO opened O_RDWR, are allocated. With only one, the
 * struct kgo_poll of each idle connection fits in 256 bytes.
 */
#define KGO_INLINE_WAIT_ENTRIES 1

struct kgo_wait_entry {
	wait_queue_entry_t entry;
	wait_queue_head_t *queue; /* NULL after POLLFREE has removed @entry */
	struct kgo_poll_file *file;
	struct kgo_wait_entry *next; /* the entry of @file that was added before this one */
};

struct kgo_poll_file {
	struct kgo_poll *poll;
	struct file *file;
	poll_table table;
	int nr_entries;
	int err; /* -ENOMEM if an entry could not be allocated */
	struct kgo_wait_entry *entries; /* a list of @nr_entries, the newest first */
	struct kgo_wait_entry inline_entries[KGO_INLINE_WAIT_ENTRIES];
};

/*
 * Allocated at the first poll of a G index, and reused. It is freed only with the scheduler, so it
 * may safely remain in the ready list after its wait has ended.
 */
struct kgo_poll {
	struct kgo_sched *sched;
	u32 g;
	struct kgo_g *entry; /* of @g in the G table */
	u32 p; /* untrusted index of the P on which the G last ran */
	struct list_head ready_node; /* in sched->ready_polls; protected by sched->ready_lock */
	ktime_t ready_at; /* when @ready_node was added */

	struct mutex lock; /* protects the remaining fields */
	u32 nr_files; /* 0 if the G is not waiting */
	u32 len; /* of @buf */
	bool plain_blocking; /* the request has KGO_POLL_PLAIN_BLOCKING */
	void __user *buf; /* if not NULL, receives data from files[0] once that is readable */
	struct kgo_poll_file *files;
	struct kgo_poll_file inline_file; /* avoids allocating @files for a single descriptor */
};

#endif
