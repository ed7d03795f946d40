// SPDX-License-Identifier: GPL-2.0
/* Holds references to the files of a poll, and adds entries to their wait queues like poll(2). */

#include <linux/file.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <net/sock.h>

#include "kmod/poll/ready_list.h"
#include "kmod/poll/recv.h"
#include "kmod/poll/types.h"
#include "kmod/poll/wait_entry.h"

/*
 * The wake function of an entry. Called under the wait queue's lock, in any context. A NULL @key
 * means that any event may have occurred.
 */
static int kgo_poll_wake_entry(wait_queue_entry_t *entry, unsigned int mode, int sync, void *key)
{
	struct kgo_wait_entry *wait = container_of(entry, struct kgo_wait_entry, entry);
	__poll_t events = key_to_poll(key);

	if (events && !(events & (wait->file->table._key | POLLFREE)))
		return 0;
	kgo_ready_list_add(wait->file->poll);
	if (events & POLLFREE) {
		list_del_init(&entry->entry);
		/*
		 * Pairs with the acquire in kgo_poll_remove_wait_entry(), after which @wait may be
		 * freed.
		 */
		smp_store_release(&wait->queue, NULL);
	}
	return 1;
}

/* The poll_table callback, which a file's ->poll() calls for each of its wait queues. */
static void kgo_poll_add_wait_entry(struct file *filp, wait_queue_head_t *queue, poll_table *table)
{
	struct kgo_poll_file *file = container_of(table, struct kgo_poll_file, table);
	struct kgo_wait_entry *wait;

	if (file->nr_entries < KGO_INLINE_WAIT_ENTRIES)
		wait = &file->inline_entries[file->nr_entries];
	else
		wait = kmalloc(sizeof(*wait), GFP_KERNEL_ACCOUNT);
	if (!wait) {
		file->err = -ENOMEM;
		return;
	}
	wait->next = file->entries;
	file->entries = wait;
	file->nr_entries++;
	wait->queue = queue;
	wait->file = file;
	init_waitqueue_func_entry(&wait->entry, kgo_poll_wake_entry);
	add_wait_queue(queue, &wait->entry);
}

static void kgo_poll_remove_wait_entry(struct kgo_wait_entry *wait)
{
	wait_queue_head_t *queue;

	/* A wait queue that has sent POLLFREE is freed only after an RCU grace period. */
	rcu_read_lock();
	/* Pairs with the release in kgo_poll_wake_entry(). */
	queue = smp_load_acquire(&wait->queue);
	if (queue)
		remove_wait_queue(queue, &wait->entry);
	rcu_read_unlock();
}

static void kgo_poll_remove_wait_entries(struct kgo_poll_file *file)
{
	for (; file->nr_entries; file->nr_entries--) {
		struct kgo_wait_entry *wait = file->entries;

		file->entries = wait->next;
		kgo_poll_remove_wait_entry(wait);
		if (file->nr_entries > KGO_INLINE_WAIT_ENTRIES)
			kfree(wait);
	}
}

/*
 * Drops a reference to @file. The final fput() of every kernel thread runs in one shared work item,
 * which a socket with SO_LINGER would block, so that option is cleared first.
 */
static void kgo_poll_put_file(struct file *file)
{
	struct socket *socket = current->flags & PF_KTHREAD ? sock_from_file(file) : NULL;

	if (socket && socket->sk && file_count(file) == 1) {
		lock_sock(socket->sk);
		/*
		 * Process exit does not linger either. A linger time of 0 requests a reset and does
		 * not block, so it is preserved.
		 */
		if (socket->sk->sk_lingertime)
			sock_reset_flag(socket->sk, SOCK_LINGER);
		release_sock(socket->sk);
	}
	fput(file);
}

/*
 * Removes the wait queue entries of @poll and drops its file references. No reference is cached
 * between waits, because it would keep the file open after close().
 */
void kgo_poll_release_files(struct kgo_poll *poll)
{
	lockdep_assert_held(&poll->lock);
	for (; poll->nr_files; poll->nr_files--) {
		struct kgo_poll_file *file = &poll->files[poll->nr_files - 1];

		kgo_poll_remove_wait_entries(file);
		kgo_poll_put_file(file->file);
		percpu_counter_dec(&poll->sched->polled_files);
		if (poll->nr_files > 1)
			cond_resched();
	}
	if (poll->files != &poll->inline_file)
		kvfree(poll->files);
	poll->files = &poll->inline_file;
}

/*
 * Polls @file. Returns 0 if it is not ready, and otherwise its poll(2) events combined with its
 * index in the poll, shifted by KGO_POLL_INDEX_SHIFT.
 */
int kgo_poll_get_events(struct kgo_poll_file *file)
{
	int events = mangle_poll(vfs_poll(file->file, &file->table) & file->table._key);

	events &= KGO_POLL_EVENTS;
	return events ? (file - file->poll->files) << KGO_POLL_INDEX_SHIFT | events : 0;
}

/*
 * Adds the file @fd to @poll, to wait for @events. Returns the result of kgo_poll_get_events() or a
 * negative errno. In every case, kgo_poll_release_files() undoes this call.
 */
int kgo_poll_add_file(struct kgo_poll *poll, int fd, u16 events)
{
	struct kgo_poll_file *file = &poll->files[poll->nr_files];
	int ready;

	/* These references outlast close(), so the descriptor limit alone does not bound them. */
	if (percpu_counter_read_positive(&poll->sched->polled_files) / 2 >=
	    KGO_POLL_ALLOWANCE / 2 + rlimit(RLIMIT_NOFILE))
		return -EMFILE;
	file->file = fget(fd);
	if (!file->file)
		return -EBADF;
	file->poll = poll;
	file->nr_entries = 0;
	file->err = 0;
	file->entries = NULL;
	poll->nr_files++;
	percpu_counter_inc(&poll->sched->polled_files);
	/* A reference to /dev/kgo would form a cycle that keeps the scheduler allocated. */
	if (file->file->f_op->owner == THIS_MODULE)
		return -EINVAL;
	if (poll->buf && !kgo_recv_is_supported(file->file))
		return poll->plain_blocking ? -EOPNOTSUPP : -EAGAIN;
	if (poll->buf && poll->plain_blocking && !kgo_recv_blocks_without_timeout(file->file))
		return -EOPNOTSUPP;

	init_poll_funcptr(&file->table, kgo_poll_add_wait_entry);
	file->table._key = demangle_poll(events) | EPOLLERR | EPOLLHUP;
	ready = kgo_poll_get_events(file);
	file->table._qproc = NULL;
	return ready ?: file->err;
}

/* Calls kgo_poll_add_file() for each of @fds, up to the first non-zero result, and returns it. */
int kgo_poll_add_files(struct kgo_poll *poll, struct pollfd __user *fds, u32 nr_fds)
{
	struct kgo_poll_file *files;
	int ready = 0;

	if (nr_fds > min_t(unsigned long, rlimit(RLIMIT_NOFILE), KGO_MAX_POLL_FDS))
		return -EINVAL;
	files = kvmalloc_array(nr_fds, sizeof(*files), GFP_KERNEL_ACCOUNT);
	if (!files)
		return -ENOMEM;
	poll->files = files;
	for (u32 i = 0; !ready && i < nr_fds; i++) {
		struct pollfd fd;

		if (copy_from_user(&fd, &fds[i], sizeof(fd)))
			return -EFAULT;
		ready = kgo_poll_add_file(poll, fd.fd, fd.events);
		cond_resched();
	}
	return ready;
}
