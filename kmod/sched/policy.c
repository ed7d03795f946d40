// SPDX-License-Identifier: GPL-2.0
/*
 * The scheduling policy: borrowed virtual time (Duda and Cheriton, 1999), among queues instead of
 * threads. Each priority class has three queues: woken, backlog and preempted. A P charges the CPU
 * time of each G to the queue that it came from, in inverse proportion to that queue's weight. It
 * serves the first queue that is eligible, which means that its virtual runtime is the minimum or,
 * for a woken queue, exceeds the minimum by at most the warp. p->vruntime is relative to that
 * minimum, so an empty queue accumulates no credit.
 *
 * A preempted G holds a thread, so admission control limits their number. The queue that started
 * such a G incurs a debt, which its run time and that of its class's preempted queue repay. While
 * the debt exceeds the queue's warp, the queue is suspended: it does not count as busy.
 *
 * A queue that is suspended or not eligible is throttled. The library switches Gs without a system
 * call; it follows the policy by skipping the throttled queues.
 */

#include "kmod/core/work.h"
#include "kmod/sched/policy.h"

/* The longest that a G runs before it counts as CPU-bound. */
#define KGO_MAX_QUANTUM_NS (10 * NSEC_PER_MSEC)
/* How far a woken queue may borrow against its future share. */
#define KGO_WARP_NS (160 * NSEC_PER_MSEC)

static ktime_t kgo_policy_get_quantum(struct kgo_sched *sched)
{
	return min_t(ktime_t, sched->slice, KGO_MAX_QUANTUM_NS);
}

static u64 kgo_policy_get_warp(unsigned int queue)
{
	return KGO_WOKEN_QUEUES & BIT(queue) ? KGO_WARP_NS : 0;
}

/* Returns the weight of @queue within its class: 4 if woken, 2 for the backlog, 1 if preempted. */
static u32 kgo_policy_get_weight(unsigned int queue)
{
	return queue < KGO_NR_RUN_QUEUES ? 4 >> queue % KGO_NR_KINDS : 1;
}

/* Converts @time to the virtual time of the class of @queue. The classes' weights are 16:4:1. */
static u64 kgo_policy_scale_by_class(u64 time, unsigned int queue)
{
	return time << 2 * kgo_queue_get_class(queue);
}

/* Returns the queue to which the G on @m is charged from @m->charged_at. */
static unsigned int kgo_policy_get_current_queue(struct kgo_m *m)
{
	unsigned int queue = kgo_m_get_queue(m);

	if (m->was_preempted || m->charged_at - m->slice_start >= kgo_policy_get_quantum(m->sched))
		return KGO_QUEUE_PREEMPTED(kgo_queue_get_class(queue));
	return queue;
}

/* Returns the set of run queues that are suspended in favour of a preempted queue in @busy. */
static u32 kgo_policy_get_suspended(struct kgo_p *p, u32 busy)
{
	u32 suspended = 0;

	if (!(busy >> KGO_NR_RUN_QUEUES))
		return 0;
	for (unsigned int queue = 0; queue < KGO_NR_RUN_QUEUES; queue++) {
		if (busy & BIT(KGO_QUEUE_PREEMPTED(kgo_queue_get_class(queue))))
			suspended |= (p->debt[queue] > kgo_policy_get_warp(queue)) << queue;
	}
	return suspended;
}

static u64 kgo_policy_get_min_vruntime(struct kgo_p *p, unsigned long queues)
{
	u64 min_vruntime = U64_MAX;
	unsigned int queue;

	for_each_set_bit(queue, &queues, KGO_NR_QUEUES)
		min_vruntime = min(min_vruntime, p->vruntime[queue]);
	return min_vruntime;
}

/*
 * Returns the set of queues, empty or not, that @p must not serve while the set @busy has work. At
 * least one queue of @busy remains eligible.
 */
u32 kgo_policy_get_throttled(struct kgo_p *p, u32 busy)
{
	u32 throttled = kgo_policy_get_suspended(p, busy);
	u64 min_vruntime = kgo_policy_get_min_vruntime(p, busy & ~throttled);

	lockdep_assert_held(&p->sched->lock);
	for (unsigned int queue = 0; queue < KGO_NR_QUEUES; queue++) {
		u64 warp = kgo_policy_scale_by_class(kgo_policy_get_warp(queue), queue);

		if (p->vruntime[queue] > min_vruntime && p->vruntime[queue] - min_vruntime > warp)
			throttled |= BIT(queue);
	}
	return throttled;
}

/* Charges the time from @m->charged_at until @now to the queue of the G on @m, which owns a P. */
void kgo_policy_charge_runtime(struct kgo_m *m, ktime_t now)
{
	/* Ticks are less than a quantum apart, unless a hypervisor has taken the CPU. */
	u64 time = clamp_t(ktime_t, now - m->charged_at, 0, KGO_MAX_QUANTUM_NS), min_vruntime;
	unsigned int running = kgo_policy_get_current_queue(m), queue, class_weight = 0;
	struct kgo_p *p = m->p;
	struct kgo_work work = kgo_p_get_work(p);
	unsigned long busy = work.waiting | BIT(running);

	lockdep_assert_held(&m->sched->lock);
	if (m->sched->nr_ms[KGO_M_IDLE] || running < KGO_NR_RUN_QUEUES)
		busy |= work.queued;
	busy = (busy & ~kgo_policy_get_suspended(p, busy)) | BIT(running);
	for_each_set_bit(queue, &busy, KGO_NR_QUEUES) {
		if (kgo_queue_get_class(queue) == kgo_queue_get_class(running))
			class_weight += kgo_policy_get_weight(queue);
	}
	p->vruntime[running] += kgo_policy_scale_by_class(time, running) * class_weight /
				kgo_policy_get_weight(running);
	m->charged_at = now;

	min_vruntime = kgo_policy_get_min_vruntime(p, busy);
	for (queue = 0; queue < KGO_NR_QUEUES; queue++)
		p->vruntime[queue] -= min(p->vruntime[queue], min_vruntime);
	for (queue = 0; queue < KGO_NR_RUN_QUEUES; queue++) {
		unsigned int creditor = KGO_QUEUE_PREEMPTED(kgo_queue_get_class(queue));

		if (!(busy & BIT(creditor)))
			p->debt[queue] = 0;
		else if (running == creditor || running == queue)
			p->debt[queue] -= min(p->debt[queue], time);
	}
}

/*
 * Called at the first preemption of the G on @m. For each M per P that is preempted already, the
 * debt is a quarter of a quantum for a backlog, and an eighth for a woken queue.
 */
void kgo_policy_charge_thread(struct kgo_m *m)
{
	struct kgo_sched *sched = m->sched;
	unsigned int queue = kgo_m_get_queue(m);

	m->p->debt[queue] += kgo_policy_get_quantum(sched) * sched->nr_ms[KGO_M_PREEMPTED] /
			     (2 * kgo_policy_get_weight(queue) * sched->procs);
}

/*
 * Publishes the throttled queues of the P of @m, and sets @m->preempt_at. If @has_g is false, the
 * library is about to pick a G.
 */
void kgo_policy_update(struct kgo_m *m, bool has_g)
{
	struct kgo_sched *sched = m->sched;
	struct kgo_work work = kgo_p_get_work(m->p);
	unsigned int running = kgo_policy_get_current_queue(m);
	unsigned int shift = m->was_preempted ? 0 : m->p->granularity_shift;
	u32 busy = work.waiting | work.queued | has_g << running;
	u32 throttled = kgo_policy_get_throttled(m->p, busy);
	u32 runnable = work.waiting | (sched->nr_ms[KGO_M_IDLE] ? work.queued : 0);
	unsigned int next =
		__ffs(((runnable | has_g << running) & ~throttled) | BIT(KGO_NR_QUEUES));
	ktime_t start = m->slice_start;

	WRITE_ONCE(m->p->shared->pending.throttled, throttled & (BIT(KGO_NR_RUN_QUEUES) - 1));
	if (!(runnable & BIT(next)))
		m->preempt_at = KTIME_MAX;
	else if ((work.wakeups & BIT(next)) ||
		 kgo_queue_get_class(next) < kgo_queue_get_class(running))
		m->preempt_at =
			start + min_t(ktime_t, sched->slice, KGO_MIN_GRANULARITY_NS << shift);
	else if (work.wakeups & runnable) /* @next must run before they can */
		m->preempt_at = start + kgo_policy_get_quantum(sched);
	else if (KGO_WOKEN_QUEUES & BIT(next)) /* a G that wakes another usually waits soon */
		m->preempt_at = start + sched->slice / 2;
	else
		m->preempt_at = start + sched->slice;
}
