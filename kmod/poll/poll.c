// SPDX-License-Identifier: GPL-2.0
/*
 * A poll is a G's wait for files. kgo_poll_start() adds entries to the files' wait queues. Their
 * wake function appends the poll to the ready list and finds a P, whose owner then calls
 * kgo_poll_complete() and enqueues the G.
 *
 * A compare-and-swap on the G table entry's poll field decides which side makes the G runnable:
 *
 *	module, when a file is ready		library, on a deadline, cancellation or close
 *	cas poll, ARMED -> DONE			cas poll, ARMED -> OFF
 *	receive, remove the wait entries	enqueue the G, which calls KGO_IOC_UNPOLL
 *	enqueue the G
 *
 * The module receives only after its cas has succeeded, and the library then returns that data even
 * if the deadline has passed, so no data is lost. In both cases the wait entries are removed before
 * the G continues, so they cannot affect its next poll and the field needs no generation count.
 */

#include <linux/slab.h>

#include "kmod/core/g_table.h"
#include "kmod/poll/poll.h"
#include "kmod/poll/recv.h"
#include "kmod/poll/types.h"
#include "kmod/poll/wait_entry.h"

/* Returns the result of the ready @poll: that of a receive if it has a buffer, else @events. */
static int kgo_poll_get_result(struct kgo_poll *poll, int events)
{
	return poll->buf ? kgo_recv_nowait(poll->files[0].file, poll->buf, poll->len) : events;
}

/* Returns the poll of the G at the untrusted index @g, or an ERR_PTR(). */
static struct kgo_poll *kgo_poll_find_or_alloc(struct kgo_sched *sched, u32 g)
{
	struct kgo_poll *poll = xa_load(&sched->polls, g);
	struct kgo_g *entry;
	int err;

	if (poll)
		return poll;
	entry = kgo_g_lookup(&sched->memory, g);
	if (!entry)
		return ERR_PTR(-EINVAL);
	poll = kzalloc(sizeof(*poll), GFP_KERNEL_ACCOUNT);
	if (!poll)
		return ERR_PTR(-ENOMEM);
	poll->sched = sched;
	poll->g = g;
	poll->entry = entry;
	poll->files = &poll->inline_file;
	INIT_LIST_HEAD(&poll->ready_node);
	mutex_init(&poll->lock);
	err = xa_insert(&sched->polls, g, poll, GFP_KERNEL_ACCOUNT);
	if (!err)
		return poll;
	kfree(poll);
	return ERR_PTR(err);
}

/*
 * Implements KGO_IOC_POLL for the G on @m. Returns -EINPROGRESS if the G must wait, and otherwise
 * the poll's result or a negative errno.
 */
int kgo_poll_start(struct kgo_m *m, const struct kgo_poll_request *request)
{
	struct kgo_poll *poll;
	int result;

	if ((request->flags & ~KGO_POLL_PLAIN_BLOCKING) || (request->nr_fds && request->buf) ||
	    request->events > U16_MAX || request->len > KGO_MAX_RECV)
		return -EINVAL;
	if (READ_ONCE(m->sched->stopped))
		return -ESHUTDOWN;
	poll = kgo_poll_find_or_alloc(m->sched, READ_ONCE(m->shared->g));
	if (IS_ERR(poll))
		return PTR_ERR(poll);
	if (mutex_lock_killable(&poll->lock))
		return -EINTR;
	if (poll->nr_files) {
		mutex_unlock(&poll->lock);
		return -EBUSY;
	}
	WRITE_ONCE(poll->p, READ_ONCE(m->shared->p));
	poll->buf = u64_to_user_ptr(request->buf);
	poll->len = request->len;
	poll->plain_blocking = request->flags & KGO_POLL_PLAIN_BLOCKING;
	if (request->nr_fds)
		result = kgo_poll_add_files(poll, u64_to_user_ptr(request->fds), request->nr_fds);
	else
		result = kgo_poll_add_file(poll, request->fd, request->events);

	if (result) {
		result = result > 0 ? kgo_poll_get_result(poll, result) : result;
		kgo_poll_release_files(poll);
	} else {
		WRITE_ONCE(poll->entry->poll_result, 0);
		WRITE_ONCE(poll->entry->poll, KGO_POLL_ARMED);
		result = -EINPROGRESS;
	}
	mutex_unlock(&poll->lock);
	return result;
}

/* Implements KGO_IOC_UNPOLL for the G on @m. */
int kgo_poll_cancel(struct kgo_m *m)
{
	struct kgo_poll *poll = xa_load(&m->sched->polls, READ_ONCE(m->shared->g));

	if (!poll)
		return 0;
	if (mutex_lock_killable(&poll->lock))
		return -EINTR;
	kgo_poll_release_files(poll);
	mutex_unlock(&poll->lock);
	return 0;
}

/*
 * Ends @poll if a file is ready and the library has not ended it first. Returns true if so, and the
 * caller must then enqueue the G. Adds the number of bytes received to *@bytes.
 */
bool kgo_poll_complete(struct kgo_poll *poll, size_t *bytes)
{
	struct kgo_g *g = poll->entry;
	int result = 0;

	lockdep_assert_held(&poll->lock);
	if (READ_ONCE(g->poll) != KGO_POLL_ARMED)
		return false;
	for (u32 i = 0; !result && i < poll->nr_files; i++) {
		if (i)
			cond_resched();
		result = kgo_poll_get_events(&poll->files[i]);
	}
	if (!result)
		return false;
	if (!kgo_cas(g->poll, KGO_POLL_ARMED, KGO_POLL_DONE)) {
		/* Some files report an event only once. The G reads it after KGO_IOC_UNPOLL. */
		if (!poll->buf)
			WRITE_ONCE(g->poll_result, result);
		return false;
	}
	result = kgo_poll_get_result(poll, result);
	if (poll->buf && result > 0)
		*bytes += result;
	kgo_poll_release_files(poll);
	WRITE_ONCE(g->poll_result, result);
	WRITE_ONCE(g->state, KGO_G_RUNNABLE);
	return true;
}

/*
 * Releases the files of all polls. A locked poll is skipped: either it is being ended, or its lock
 * holder is a live M, and this function runs again after the last M has died.
 */
void kgo_poll_cancel_all(struct kgo_sched *sched)
{
	struct kgo_poll *poll;
	unsigned long g;

	xa_for_each(&sched->polls, g, poll) {
		if (mutex_trylock(&poll->lock)) {
			kgo_poll_release_files(poll);
			mutex_unlock(&poll->lock);
		}
		cond_resched();
	}
}

int kgo_poll_init(struct kgo_sched *sched)
{
	xa_init_flags(&sched->polls, XA_FLAGS_ACCOUNT);
	raw_spin_lock_init(&sched->ready_lock);
	INIT_LIST_HEAD(&sched->ready_polls);
	return percpu_counter_init(&sched->polled_files, 0, GFP_KERNEL_ACCOUNT);
}

void kgo_poll_free_all(struct kgo_sched *sched)
{
	struct kgo_poll *poll;
	unsigned long g;

	xa_for_each(&sched->polls, g, poll) {
		kfree(poll);
		cond_resched();
	}
	xa_destroy(&sched->polls);
	percpu_counter_destroy(&sched->polled_files);
}
