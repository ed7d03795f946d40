// SPDX-License-Identifier: GPL-2.0
/*
 * Creates and stops schedulers. The registry lists those that have not stopped, at most one for
 * each address space.
 */

#include <linux/sched/mm.h>
#include <linux/time_namespace.h>

#include "kmod/core/trace.h"
#include "kmod/debugfs.h"
#include "kmod/debugfs_show.h"
#include "kmod/poll/poll.h"
#include "kmod/registry.h"
#include "kmod/resize.h"
#include "kmod/sched/wakeup.h"
#include "kmod/sched_alloc.h"
#include "kmod/stats.h"

/* Protects kgo_registry, kgo_stopped_totals and the schedulers' debugfs directories. */
static DEFINE_MUTEX(kgo_registry_lock);
/* Also held to change kgo_registry, for a reader that cannot sleep. Nests outside xa_lock(). */
static DEFINE_SPINLOCK(kgo_registry_list_lock);
static LIST_HEAD(kgo_registry);
static struct kgo_totals kgo_stopped_totals;

/* Reports to debugfs and to tracers, which identify a runtime by its PID, that @sched has ended. */
static void kgo_sched_unpublish(struct kgo_sched *sched)
{
	lockdep_assert_held(&kgo_registry_lock);
	if (!sched->published)
		return;
	sched->published = false;
	kgo_debugfs_remove(sched);
	trace_kgo_runtime(sched, 0);
}

/* Enables @procs Ps of @sched, and so emits its first trace events, unless it is refused. */
static int kgo_sched_register(struct kgo_sched *sched, u32 procs)
{
	struct kgo_sched *other;
	int err;

	lockdep_assert_held(&kgo_registry_lock);
	list_for_each_entry(other, &kgo_registry, registry_node) {
		if (other->mm == sched->mm)
			return -EBUSY;
	}
	/*
	 * After exec or PID reuse, an earlier scheduler with the same PID may still be registered,
	 * until its Ms are reaped.
	 */
	list_for_each_entry(other, &kgo_registry, registry_node) {
		if (other->pid == sched->pid)
			kgo_sched_unpublish(other);
	}
	/* The Ps are allocated and have no owners, so this does not wait. */
	err = kgo_sched_resize(sched, procs);
	if (err)
		return err;
	spin_lock(&kgo_registry_list_lock);
	list_add(&sched->registry_node, &kgo_registry);
	spin_unlock(&kgo_registry_list_lock);
	kgo_debugfs_add(sched);
	sched->published = true;
	return 0;
}

static void kgo_sched_unregister(struct kgo_sched *sched)
{
	lockdep_assert_held(&kgo_registry_lock);
	spin_lock(&kgo_registry_list_lock);
	list_del_init(&sched->registry_node);
	spin_unlock(&kgo_registry_list_lock);
	kgo_sched_unpublish(sched);
	kgo_stopped_totals.runtimes++;
	kgo_stats_add_counts(sched, &kgo_stopped_totals.counts);
}

/* Returns a registered scheduler for the current process, or an ERR_PTR(). */
struct kgo_sched *kgo_sched_create(const struct kgo_create *args)
{
	struct kgo_sched *sched = kgo_sched_alloc(args->procs, args->slice_ns);
	struct timespec64 offset = {};
	int err;

	if (IS_ERR(sched))
		return sched;
	mmgrab(current->mm);
	sched->mm = current->mm;
	sched->preempt_handler = args->handler;
	timens_add_monotonic(&offset);
	sched->clock_offset = timespec64_to_ns(&offset);

	mutex_lock(&kgo_registry_lock);
	err = kgo_sched_register(sched, args->procs);
	mutex_unlock(&kgo_registry_lock);
	if (err) {
		kgo_sched_put(sched);
		return ERR_PTR(err);
	}
	return sched;
}

/*
 * Makes all current and future waits on @sched fail with -ESHUTDOWN, and unregisters it so that the
 * process can create another. Idempotent.
 */
void kgo_sched_stop(struct kgo_sched *sched)
{
	unsigned long flags;

	kgo_sched_lock(sched, flags);
	WRITE_ONCE(sched->stopped, true);
	kgo_sched_balance_unlock(sched, flags);
	wake_up_all(&sched->resize_wait);
	kgo_poll_cancel_all(sched);

	mutex_lock(&kgo_registry_lock);
	if (!list_empty(&sched->registry_node))
		kgo_sched_unregister(sched);
	mutex_unlock(&kgo_registry_lock);
}

/* Reports @change to each M in the current address space. It does not sleep. */
void kgo_report_process_change(enum kgo_thread_change change)
{
	struct kgo_sched *sched;
	unsigned long slot;
	struct kgo_m *m;

	spin_lock(&kgo_registry_list_lock);
	list_for_each_entry(sched, &kgo_registry, registry_node) {
		if (sched->mm != current->mm)
			continue;
		xa_lock(&sched->ms);
		xa_for_each(&sched->ms, slot, m)
			WRITE_ONCE(m->shared->changes[change], 1);
		xa_unlock(&sched->ms);
	}
	spin_unlock(&kgo_registry_list_lock);
}

void kgo_registry_get_totals(struct kgo_totals *totals)
{
	struct kgo_sched *sched;

	mutex_lock(&kgo_registry_lock);
	*totals = kgo_stopped_totals;
	list_for_each_entry(sched, &kgo_registry, registry_node) {
		totals->runtimes++;
		totals->live_runtimes++;
		kgo_stats_add_counts(sched, &totals->counts);
		cond_resched();
	}
	mutex_unlock(&kgo_registry_lock);
}
