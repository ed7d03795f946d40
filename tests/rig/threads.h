/* SPDX-License-Identifier: MIT */
/* Userspace implementations of the kernel's tasks, locks, wait queues and timers. */
#ifndef RIG_THREADS_H
#define RIG_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "lists.h"

/* Time */

typedef s64 ktime_t;

#define KTIME_MAX LLONG_MAX
#define NSEC_PER_USEC 1000LL
#define NSEC_PER_MSEC 1000000LL
#define HZ 1000
#define MAX_SCHEDULE_TIMEOUT LONG_MAX
#define MAX_JIFFY_OFFSET (LONG_MAX / 2)
#define jiffies ((unsigned long)(ktime_get() / NSEC_PER_MSEC))
#define ktime_get_coarse ktime_get
#define local_clock() ((u64)ktime_get())
#define timespec64 timespec
#define timens_add_monotonic(offset) ((void)0)
#define timespec64_to_ns(time) ((time)->tv_sec * 1000 * NSEC_PER_MSEC + (time)->tv_nsec)

ktime_t ktime_get(void);
struct timespec rig_to_timespec(ktime_t time);

enum hrtimer_restart {
	HRTIMER_NORESTART
};

enum hrtimer_mode {
	HRTIMER_MODE_ABS,
	HRTIMER_MODE_ABS_PINNED /* used only for ticks, which never expire in the shim */
};

struct hrtimer {
	enum hrtimer_restart (*function)(struct hrtimer *timer);
	ktime_t expires;
	struct list_head node;
};

#define hrtimer_get_expires(timer) ((timer)->expires)
#define hrtimer_try_to_cancel hrtimer_cancel

void hrtimer_setup(struct hrtimer *timer, enum hrtimer_restart (*function)(struct hrtimer *),
		   clockid_t clock, enum hrtimer_mode mode);
void hrtimer_start(struct hrtimer *timer, ktime_t expires, enum hrtimer_mode mode);
void hrtimer_cancel(struct hrtimer *timer);

/* Threads */

struct task_struct;

struct preempt_notifier {
	struct llist_node link;
	struct preempt_ops *ops;
};

struct preempt_ops {
	void (*sched_in)(struct preempt_notifier *notifier, int cpu);
	void (*sched_out)(struct preempt_notifier *notifier, struct task_struct *next);
};

struct mm_struct {
	int mm_users;
};

struct sighand_struct {
	struct {
		struct sigaction sa;
	} action[NSIG];
};

struct task_struct {
	struct mm_struct *mm;
	struct llist_head preempt_notifiers;
	struct llist_head irq_works;
	int irqs_off;
	int cpu;
	int nr_cpus_allowed;
	cpu_set_t cpus_mask;

	/* These fields are always 0. */
	unsigned int __state, flags, on_rq, in_execve, timer_slack_ns;
	struct sighand_struct *sighand;
	sigset_t blocked;
};

#define TASK_INTERRUPTIBLE 0
#define TASK_FREEZABLE 0
#define TASK_FROZEN 0
#define __TASK_STOPPED 0
#define __TASK_TRACED 0
#define PF_SIGNALED 0

#define current rig_get_current()
#define task_cpu(task) READ_ONCE((task)->cpu)
#define task_tgid_nr(task) getpid()
#define get_task_struct(task) (task)
#define put_task_struct(task) ((void)0)
#define smp_processor_id sched_getcpu
#define raw_smp_processor_id sched_getcpu
#define single_task_running() true
#define get_nr_threads(task) INT_MAX
#define nr_cpu_ids CPU_SETSIZE
#define cpumask_next_and(previous_cpu, mask, online) rig_get_next_cpu(previous_cpu, mask)
#define cpumask_first_and(mask, online) rig_get_next_cpu(-1, mask)
#define preempt_notifier_init(notifier, operations) ((notifier)->ops = (operations))
#define preempt_notifier_register(notifier) \
	llist_add(&(notifier)->link, &current->preempt_notifiers)

struct task_struct *rig_get_current(void);
int rig_get_next_cpu(int previous_cpu, const cpu_set_t *mask);

/* Interrupts: an irq_work that is queued while they are disabled runs when they are enabled. */

struct irq_work {
	void (*function)(struct irq_work *work);
	struct llist_node node;
	unsigned long queued;
};

#define DEFINE_IRQ_WORK(name, fn) struct irq_work name = { .function = fn }
#define init_irq_work(work, fn) (*(work) = (struct irq_work){ .function = fn })
#define local_irq_save(flags) ((flags) = current->irqs_off++)

void local_irq_restore(unsigned long flags);
void irq_work_queue(struct irq_work *work);

/* Locks */

typedef int raw_spinlock_t;

#define raw_spin_lock_init(lock) (*(lock) = 0)
#define raw_spin_unlock(lock) smp_store_release(lock, 0)
#define raw_spin_lock_irqsave(lock, flags) (local_irq_save(flags), raw_spin_lock(lock))
#define raw_spin_unlock_irqrestore(lock, flags) (raw_spin_unlock(lock), local_irq_restore(flags))
#define DEFINE_SPINLOCK(name) raw_spinlock_t name
#define spin_lock raw_spin_lock
#define spin_unlock raw_spin_unlock

void raw_spin_lock(raw_spinlock_t *lock);

struct mutex {
	pthread_mutex_t lock;
};

#define DEFINE_MUTEX(name) struct mutex name = { PTHREAD_MUTEX_INITIALIZER }
#define mutex_init(mutex) pthread_mutex_init(&(mutex)->lock, NULL)
#define mutex_lock(mutex) pthread_mutex_lock(&(mutex)->lock)
#define mutex_lock_interruptible mutex_lock
#define mutex_unlock(mutex) pthread_mutex_unlock(&(mutex)->lock)

/* Simple wait queues, each with at most one waiter */

struct swait_queue_head {
	u32 state;
};

#define DECLARE_SWAITQUEUE(name) ((void)0)
#define init_swait_queue_head(queue) ((queue)->state = 0)
#define prepare_to_swait_exclusive(queue, wait, state) rig_prepare_to_sleep(queue)
#define finish_swait(queue, wait) WRITE_ONCE((queue)->state, 0)
#define schedule_hrtimeout_range(expires, slack, mode) rig_sleep(expires)

void rig_prepare_to_sleep(struct swait_queue_head *queue);
bool rig_sleep(const ktime_t *expires);
long schedule_timeout(long timeout);
void swake_up_one(struct swait_queue_head *queue);

/* Only kgo_sched_resize() uses a full wait queue, so busy-waiting is sufficient. */
typedef int wait_queue_head_t;

#define wait_event_interruptible(queue, condition) \
	({ \
		while (!(condition)) \
			sched_yield(); \
		0; \
	})

#endif
