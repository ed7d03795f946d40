// SPDX-License-Identifier: MIT
/* gettid() in a virtual thread. Its ID is unique in the system, but Linux does not know it. */

#include <stdcountof.h>
#include <string.h>
#include <unistd.h>

#include "posix/thread_id.h"
#include "base/spinlock.h"
#include "core/virtual_tid.h"
#include "posix/request.h"

/* Linux's PID_MAX_LIMIT. */
constexpr pid_t MIN_VIRTUAL_TID = 1 << 22;

static struct {
	struct kgo__lock lock;
	bool is_used;
	struct vthread *chains[1 << 14]; /* a hash table, linked by @next_by_tid */
	/* The indexes of the last IDs released, plus 1. Like Linux, this delays their reuse. */
	uint32_t quarantine[1024];
	size_t release_count;
} ids;

static struct vthread **get_chain(pid_t tid)
{
	return &ids.chains[tid % countof(ids.chains)];
}

/* Returns NULL unless @tid is that of a virtual thread that has not exited. */
struct vthread *vthread_find_by_tid(pid_t tid)
{
	struct section section;
	struct vthread *thread;

	if (tid < MIN_VIRTUAL_TID || !kgo_load(ids.is_used))
		return nullptr;
	if (current_vthread && current_vthread->tid == tid)
		return current_vthread;
	section = section_enter();
	spin_lock(&ids.lock);
	for (thread = *get_chain(tid); thread && thread->tid != tid; thread = thread->next_by_tid)
		;
	spin_unlock(&ids.lock);
	section_exit(section);
	return thread;
}

/* Returns the ID of @thread, which has not exited, or 0 if the IDs are exhausted. */
pid_t vthread_get_tid(struct vthread *thread)
{
	struct section section;

	if (kgo_load(thread->tid) || caller_is_in_critical_section())
		return kgo_load(thread->tid);
	section = section_enter();
	spin_lock(&ids.lock);
	if (!thread->tid && virtual_tid_alloc(&thread->tid, &thread->tid_index)) {
		kgo_store(ids.is_used, true);
		thread->next_by_tid = *get_chain(thread->tid);
		*get_chain(thread->tid) = thread;
	}
	spin_unlock(&ids.lock);
	section_exit(section);
	return thread->tid;
}

/* Called inside the critical section. */
void vthread_release_tid(struct vthread *self)
{
	struct vthread **link = get_chain(self->tid);
	uint32_t *slot;

	if (!self->tid)
		return;
	spin_lock(&ids.lock);
	while (*link != self)
		link = &(*link)->next_by_tid;
	*link = self->next_by_tid;
	slot = &ids.quarantine[ids.release_count++ % countof(ids.quarantine)];
	if (*slot)
		virtual_tid_free(*slot - 1);
	*slot = self->tid_index + 1;
	spin_unlock(&ids.lock);
}

void thread_ids_reset_after_fork(void)
{
	ids.lock = (struct kgo__lock){};
	if (ids.is_used)
		memset(&ids, 0, sizeof(ids));
}

pid_t wrap_gettid(void)
{
	struct vthread *self = current_vthread;

	if (!self || !get_current_m() || caller_is_vfork_child())
		return gettid();
	return vthread_get_tid(self) ?: gettid();
}
