/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module's private data structures. Documentation/design.rst explains how they interact.
 *
 * A G is a userspace task. An M is a thread that has joined the scheduler. A P is the right to run
 * Gs, with a run queue and a timer; the M that holds a P is its owner. "The library" is libkgo, in
 * the process, which shares with the module the memory that uapi/abi.h describes.
 */
#ifndef _KGO_CORE_TYPES_H
#define _KGO_CORE_TYPES_H

#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/llist.h>
#include <linux/mutex.h>
#include <linux/nospec.h>
#include <linux/percpu_counter.h>
#include <linux/smp.h>
#include <linux/swait.h>
#include <linux/wait.h>
#include <linux/xarray.h>

#include "kmod/core/compat.h"
#include "uapi/abi.h"

/* The number of idle Ms that the manager thread maintains, so that a hand-off finds a thread. */
#define KGO_MIN_IDLE_MS 2
/*
 * The CPU time that a detached M may use before its tick makes it acquire a P. A thread that
 * returns from a blocking call often blocks again within this time.
 */
#define KGO_DETACHED_BUDGET_NS NSEC_PER_MSEC

enum kgo_p_state {
	KGO_P_RETIRED, /* disabled: id >= sched->procs, or the scheduler has stopped */
	KGO_P_IDLE, /* has no owner and no work */
	KGO_P_STARVED, /* has work, but no idle M is available to run it */
	KGO_P_HELD, /* has an owner */
};

enum kgo_m_state {
	KGO_M_UNSCHEDULED, /* has joined, but runs no Gs */
	KGO_M_IDLE, /* parked, with neither a G nor a P */
	KGO_M_SEARCHING, /* owns a P, and is searching for a G */
	KGO_M_RUNNING, /* owns a P, and runs a G */
	KGO_M_DETACHED, /* has a G but no P, since it blocked or was preempted; not parked yet */
	KGO_M_RETURNING, /* parked with its G after a blocking call, waiting for a P */
	KGO_M_PREEMPTED, /* parked with its G after preemption, waiting for a P */
	KGO_M_DEAD, /* its thread has exited or called exec */
	KGO_NR_M_STATES
};

struct kgo_p {
	struct kgo_sched *sched;
	struct kgo_p_shared *shared;
	u32 id; /* index in sched->ps */
	int preferred_cpu;
	struct hrtimer timer; /* expires at shared->deadline; see sched/timer.c */

	/* Protected by sched->lock. */
	enum kgo_p_state state;
	struct list_head node; /* in sched->idle_ps or sched->starved_ps */
	struct kgo_m *m; /* the owner, or NULL */
	ktime_t timer_expires; /* KTIME_MAX if @timer is not armed */
	unsigned int early_expiry_count; /* of @timer, since the last kgo_timer_arm() */
	u64 vruntime[KGO_NR_QUEUES]; /* of each queue on this P; see sched/policy.c */
	u64 debt[KGO_NR_RUN_QUEUES]; /* run time that each queue owes to the preempted Ms */
	bool resumed_m_last; /* the last dispatch chose a waiting M, not a queued G */
	ktime_t next_fairness_check; /* from then on, a new slice starts with one */
	unsigned int granularity_shift; /* left shift applied to KGO_MIN_GRANULARITY_NS */
	u32 steal_timer_switches; /* shared->switches when the steal timer was armed */
	unsigned int unprofitable_steal_count; /* consecutive, with this P as the victim */
	ktime_t steal_threshold_set_at;
	u64 handoffs;
	u64 preemptions;
	ktime_t held_since; /* when @state last became KGO_P_HELD */
	ktime_t total_held_time; /* excludes the current period in KGO_P_HELD */

	/* Written only by the owner. */
	u64 steal_attempts;
	u64 steals;
	u32 backlog_poll_count; /* polls completed while the ready list had further entries */
	struct kgo_p *victim; /* of the last steal; cleared when the run queue is next empty */
	ktime_t last_steal_at;
	u32 victim_offset; /* rotates the victim of kgo_steal_for_normal_class() */
};

struct kgo_m {
	struct kgo_sched *sched;
	struct kgo_m_shared *shared;
	struct task_struct *task;
	u32 slot; /* index in sched->ms, and of @shared in the shared memory */
	struct preempt_notifier notifier;
	struct llist_node dead_node; /* in kgo_dead_ms */

	/*
	 * Protected by sched->lock. While @tick_enabled is set, only the CPU that runs @task
	 * changes @state or @p.
	 */
	enum kgo_m_state state;
	struct list_head node; /* in sched->idle_ms or sched->waiting_ms */
	struct kgo_p *p;
	struct kgo_p *last_p; /* the P that it released most recently */
	bool has_started; /* has called KGO_IOC_FIND_WORK or KGO_IOC_WITHDRAW */
	bool detached_by_preemption; /* lost its P by preemption or a yield, not by blocking */
	bool was_preempted; /* at least once since its G was picked or last blocked */
	bool preempted_early; /* the last preemption was the G's first, and preceded slice expiry */
	ktime_t enqueued_at; /* when it entered KGO_M_PREEMPTED */
	u32 observed_switches; /* p->shared->switches at @slice_start */
	ktime_t slice_start; /* when the G was first observed running, plus its time off the CPU */
	ktime_t charged_at; /* the end of the charged run time, plus the time off the CPU */
	ktime_t preempt_at; /* when the G must yield its P to waiting work, or KTIME_MAX */

	/* Written only by the CPU that runs @task, but kgo_resched_p() may lower @tick_expires. */
	bool tick_enabled; /* the M runs a G, with or without a P */
	ktime_t tick_expires;
	ktime_t sched_out_at; /* when @task was last switched out */
	unsigned long user_fp, user_lr; /* at @sched_out_at, for unwinding; /proc has SP and PC */
	bool tick_deferred; /* the pending tick has been postponed once */
	struct hrtimer tick;
	call_single_data_t resched_csd;

	/* Lock-free; see core/wake_queue.c. */
	unsigned long wake_queued; /* bit 0: @wake_node is in sched->wake_list */
	struct llist_node wake_node;
	struct swait_queue_head wait_queue; /* only @task sleeps on it */
};

/* All pages that are shared with the process, the G table among them, by mmap page offset. */
struct kgo_g_table {
	struct xarray pages;
};

/* The scheduler of one process. */
struct kgo_sched {
	/* Constant after creation, except for the count in @ref and the pages in @memory. */
	struct kref ref;
	struct mm_struct *mm;
	struct kgo_shared *shared;
	struct kgo_g_table memory;
	struct kgo_store *stack_store; /* the records of compacted stacks; see mm/stack_store.c */
	void (*kick_manager)(struct kgo_sched *sched); /* for mm/, which is below the scheduler */
	ktime_t slice; /* the length of a time slice */
	ktime_t clock_offset; /* CLOCK_MONOTONIC offset of the process's time namespace */
	unsigned long preempt_handler; /* user address of the KGO_PREEMPT_SIGNAL handler */
	pid_t pid;

	/* Protected by kgo_registry_lock. */
	struct list_head registry_node;
	struct dentry *debugfs;
	bool published; /* debugfs and tracers know this scheduler as the runtime of @pid */

	/* @resize_lock serializes additions to @ps. A P is freed only with the scheduler. */
	struct mutex resize_lock;
	wait_queue_head_t resize_wait; /* woken when a P retires or the scheduler stops */
	struct irq_work resize_work; /* wakes @resize_wait on behalf of a holder of @lock */
	u32 nr_allocated;
	struct kgo_p **ps;

	struct xarray ms; /* indexed by slot; xa_lock() prevents an M from being freed */
	struct llist_head wake_list; /* Ms to wake after @lock is released */
	struct irq_work wake_work; /* flushes @wake_list on behalf of a context switch */

	struct xarray tid_ranges; /* indexed by chunk of the G table; see virtual_tid.c */

	struct xarray polls; /* struct kgo_poll, indexed by G */
	struct percpu_counter polled_files; /* file references that @polls hold */
	/* Protects @ready_polls. Nests inside the wait queue lock of a polled file. */
	raw_spinlock_t ready_lock ____cacheline_aligned;
	struct list_head ready_polls;

	/*
	 * Protects all remaining fields. It nests inside a Linux runqueue lock, so no task may be
	 * woken while it is held. sched/wakeup.h has the lock and unlock operations.
	 */
	raw_spinlock_t lock ____cacheline_aligned;
	bool stopped;
	u32 procs; /* the number of enabled Ps */
	u32 hints; /* trusted copy of shared->hints */
	u32 nr_held; /* Ps in KGO_P_HELD */
	struct list_head idle_ps;
	struct list_head starved_ps;
	u32 nr_ms[KGO_NR_M_STATES];
	struct list_head idle_ms; /* LIFO */
	/* By queue index. Returning Ms are in the woken queues. */
	struct list_head waiting_ms[KGO_NR_QUEUES];
	u32 nr_retained_ms; /* surplus idle Ms whose exit is postponed; see park.c */
	u64 parks;

	u32 nr_started_workers; /* Ms that have ever set has_started, modulo 2^32 */
	struct kgo_m *manager; /* the M that sleeps in KGO_IOC_MANAGE, or NULL */
	struct kgo_manage manager_request; /* the argument of that call */
	bool kicked; /* KGO_EVENT_KICKED is pending */
	bool quiescence_scanned; /* the Ps were scanned since an M last changed state */

	struct hrtimer steal_timer; /* see sched/wakeup.c */
	bool steal_timer_active;
	ktime_t steal_timer_period;
	ktime_t steal_timer_armed_at;
};

/*
 * Iterates over the enabled Ps. Without sched->lock, it may miss a P that is being added, or
 * include one that is retiring.
 */
#define kgo_for_each_p(p, sched) \
	for (u32 i__ = 0, n__ = kgo_sched_get_procs(sched); i__ < n__ && ((p) = (sched)->ps[i__]); \
	     i__++)

/* Returns the scheduler of the device file @file, or NULL if none has been created. */
static inline struct kgo_sched *kgo_file_get_sched(struct file *file)
{
	/* Pairs with the cmpxchg() in kgo_ioctl_create(). */
	return smp_load_acquire(&file->private_data);
}

static inline u32 kgo_sched_get_procs(struct kgo_sched *sched)
{
	/* Pairs with the release in kgo_sched_resize(), which follows the allocation of the Ps. */
	return smp_load_acquire(&sched->procs);
}

/* Returns the number of entries in @sched->ps, which includes the retired Ps. */
static inline u32 kgo_sched_get_nr_allocated(struct kgo_sched *sched)
{
	/* Pairs with the release in kgo_p_alloc(). */
	return smp_load_acquire(&sched->nr_allocated);
}

/* Returns the number of Ms that are parked with a G and wait for a P. */
static inline u32 kgo_sched_count_waiting_ms(struct kgo_sched *sched)
{
	return READ_ONCE(sched->nr_ms[KGO_M_RETURNING]) + READ_ONCE(sched->nr_ms[KGO_M_PREEMPTED]);
}

/* Returns the run queue from which the library claims to have picked the G on @m. */
static inline unsigned int kgo_m_get_queue(struct kgo_m *m)
{
	return array_index_nospec(READ_ONCE(m->shared->queue) % KGO_NR_RUN_QUEUES,
				  KGO_NR_RUN_QUEUES);
}

/* Returns true if a resize has reduced the number of Ps to @p->id or fewer. */
static inline bool kgo_p_is_retiring(struct kgo_p *p)
{
	lockdep_assert_held(&p->sched->lock);
	return p->id >= p->sched->procs;
}

static inline bool kgo_p_is_enabled(struct kgo_p *p)
{
	return !kgo_p_is_retiring(p) && !p->sched->stopped;
}

/* Returns the total time that @p has had an owner, up to @now. */
static inline ktime_t kgo_p_get_held_time(struct kgo_p *p, ktime_t now)
{
	lockdep_assert_held(&p->sched->lock);
	return p->total_held_time + (p->state == KGO_P_HELD ? now - p->held_since : 0);
}

/* Returns true if the current thread, to which @m belongs, has exited or called exec. */
static inline bool kgo_m_has_exited(struct kgo_m *m)
{
	return current->mm != m->sched->mm;
}

#endif
