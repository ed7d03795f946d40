// SPDX-License-Identifier: GPL-2.0
/*
 * Allocates and frees a scheduler. The device file, each M and each open debugfs file hold a
 * reference to it.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "kmod/core/shared_memory.h"
#include "kmod/core/wake_queue.h"
#include "kmod/manager.h"
#include "kmod/mm/compact.h"
#include "kmod/poll/poll.h"
#include "kmod/resize.h"
#include "kmod/sched/wakeup.h"
#include "kmod/sched_alloc.h"
#include "kmod/virtual_tid.h"

static void kgo_sched_free(struct kref *ref)
{
	struct kgo_sched *sched = container_of(ref, struct kgo_sched, ref);

	kgo_poll_cancel_all(sched);
	/* No M or wait queue entry remains, so a cancelled timer cannot be restarted. */
	hrtimer_cancel(&sched->steal_timer);
	kgo_p_free_all(sched);
	irq_work_sync(&sched->wake_work);
	irq_work_sync(&sched->resize_work);
	kgo_poll_free_all(sched);
	kgo_tids_free_all(sched);
	kgo_compactor_destroy(sched);
	kgo_memory_free(sched);
	xa_destroy(&sched->ms);
	if (sched->mm)
		mmdrop(sched->mm);
	kfree(sched);
}

/* Drops a reference to @sched. May sleep. */
void kgo_sched_put(struct kgo_sched *sched)
{
	kref_put(&sched->ref, kgo_sched_free);
}

/*
 * Returns a scheduler with one reference and no address space, or an ERR_PTR(). Its @procs Ps are
 * retired until kgo_sched_resize() enables them.
 */
struct kgo_sched *kgo_sched_alloc(u32 procs, ktime_t slice)
{
	struct kgo_sched *sched = kzalloc(sizeof(*sched), GFP_KERNEL_ACCOUNT);
	int err;

	if (!sched)
		return ERR_PTR(-ENOMEM);
	kref_init(&sched->ref);
	sched->slice = slice;
	sched->pid = task_tgid_nr(current);
	xa_init_flags(&sched->memory.pages, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&sched->registry_node);
	mutex_init(&sched->resize_lock);
	init_waitqueue_head(&sched->resize_wait);
	init_irq_work(&sched->resize_work, kgo_resize_wake_waiter);
	xa_init_flags(&sched->ms, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	xa_init_flags(&sched->tid_ranges, XA_FLAGS_ACCOUNT);
	raw_spin_lock_init(&sched->lock);
	INIT_LIST_HEAD(&sched->idle_ps);
	INIT_LIST_HEAD(&sched->starved_ps);
	INIT_LIST_HEAD(&sched->idle_ms);
	for (unsigned int queue = 0; queue < KGO_NR_QUEUES; queue++)
		INIT_LIST_HEAD(&sched->waiting_ms[queue]);
	sched->kick_manager = kgo_manager_kick;
	kgo_wake_queue_init(sched);
	kgo_steal_timer_init(sched);

	sched->ps = kcalloc(KGO_MAX_PROCS, sizeof(*sched->ps), GFP_KERNEL_ACCOUNT);
	sched->shared = kgo_memory_get(sched, KGO_OFF_SHARED);
	err = kgo_poll_init(sched) ?: kgo_compactor_create(sched);
	if (!err)
		err = sched->ps && sched->shared ? kgo_sched_alloc_ps(sched, procs) : -ENOMEM;
	if (err) {
		kgo_sched_put(sched);
		return ERR_PTR(err);
	}
	return sched;
}
