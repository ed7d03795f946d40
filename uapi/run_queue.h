/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The run queues, compiled into both the module and the library.
 *
 * The module cannot trust this memory, so each slot index is masked and each G index is validated.
 * No function retries or waits, except kgo_run_queue_pop(), which the module does not call.
 */
#ifndef _UAPI_KGO_RUN_QUEUE_H
#define _UAPI_KGO_RUN_QUEUE_H

#include "atomic.h"
#include "abi.h"

/*
 * A local run queue of a P is a ring buffer. Only the P's owner pushes; any thread may pop.
 *
 *	owner				consumer
 *	acquire head, check capacity	acquire head, acquire tail
 *	write slots[tail]		read slots[head...]
 *	release tail + 1		cas head -> head + n
 *
 * The release of tail publishes the slot and the G in it. The cas of head tells the owner that the
 * slots are free. If it fails, the slots may have been reused, so the consumer discards its copy.
 */

#define KGO_RUN_QUEUE_HALF (KGO_RUN_QUEUE_SIZE / 2)

static inline bool kgo_run_queue_is_empty(struct kgo_run_queue *queue)
{
	return kgo_load(queue->head) == kgo_load(queue->tail);
}

/* Returns the number of Gs in @queue. Only the owner gets a reliable result. */
static inline __u32 kgo_run_queue_get_length(struct kgo_run_queue *queue)
{
	return kgo_load(queue->tail) - kgo_load(queue->head);
}

static inline struct kgo_run_queue *kgo_p_get_local_queue(struct kgo_p_shared *p,
							  enum kgo_queue_kind kind)
{
	return kind == KGO_KIND_WOKEN ? &p->woken_queue : &p->run_queue;
}

static inline __u32 kgo_p_count_queued_gs(struct kgo_p_shared *p)
{
	return kgo_run_queue_get_length(&p->run_queue) + kgo_run_queue_get_length(&p->woken_queue);
}

/*
 * Returns true if the local run queues of @p are long enough to be stolen from immediately. For
 * shorter, non-empty queues, the module's steal timer decides.
 */
static inline bool kgo_run_queue_is_stealable(struct kgo_p_shared *p)
{
	return kgo_p_count_queued_gs(p) > kgo_load(p->steal_threshold);
}

static inline bool kgo_p_has_woken(struct kgo_p_shared *p)
{
	return kgo_load(p->run_next) || !kgo_run_queue_is_empty(&p->woken_queue);
}

static inline bool kgo_p_has_runnable(struct kgo_p_shared *p)
{
	return kgo_p_has_woken(p) || !kgo_run_queue_is_empty(&p->run_queue);
}

/* Appends @g. Returns false if @queue is full. */
static inline bool kgo_run_queue_push(struct kgo_run_queue *queue, __u32 g)
{
	__u32 head = kgo_load_acquire(queue->head);
	__u32 tail = kgo_load(queue->tail);

	if (tail - head >= KGO_RUN_QUEUE_SIZE)
		return false;
	kgo_store(queue->slots[tail % KGO_RUN_QUEUE_SIZE], g);
	kgo_store_release(queue->tail, tail + 1);
	return true;
}

/* Removes and returns the oldest G, or returns 0 if @queue is empty. */
static __always_inline __u32 kgo_run_queue_pop(struct kgo_run_queue *queue)
{
	__u32 head, g;

	do {
		head = kgo_load_acquire(queue->head);
		if (head == kgo_load_acquire(queue->tail))
			return 0;
		g = kgo_load(queue->slots[head % KGO_RUN_QUEUE_SIZE]);
	} while (!kgo_cas(queue->head, head, head + 1));
	return g;
}

/*
 * Moves the older half of @queue, rounded up, to @batch. Returns the number of Gs, which is 0 if
 * @queue is empty or corrupt, or if another consumer won the race.
 */
static inline __u32 kgo_run_queue_pop_half(struct kgo_run_queue *queue,
					   __u32 batch[KGO_RUN_QUEUE_HALF])
{
	__u32 head = kgo_load_acquire(queue->head);
	__u32 count = kgo_load_acquire(queue->tail) - head;

	if (!count || count > KGO_RUN_QUEUE_SIZE)
		return 0;
	count -= count / 2;
	for (__u32 i = 0; i < count; i++)
		batch[i] = kgo_load(queue->slots[(head + i) % KGO_RUN_QUEUE_SIZE]);
	return kgo_cas(queue->head, head, head + count) ? count : 0;
}

/* Appends @count Gs. The owner must know that @queue has capacity for them. */
static inline void kgo_run_queue_push_batch(struct kgo_run_queue *queue, const __u32 *batch,
					    __u32 count)
{
	__u32 head = kgo_load_acquire(queue->head);
	__u32 tail = kgo_load(queue->tail);

	for (__u32 i = 0; i < count && tail - head < KGO_RUN_QUEUE_SIZE; i++, tail++)
		kgo_store(queue->slots[tail % KGO_RUN_QUEUE_SIZE], batch[i]);
	kgo_store_release(queue->tail, tail);
}

/*
 * A global run queue is a list linked through the G table, so a push neither allocates nor fails.
 *
 *	producer			consumer, at a G whose next is 0
 *	prev = xchg(tail, last)		head = 0
 *	if (prev)			if (!cas(tail, g, 0))
 *		release prev->next		head = g; return
 *	else
 *		release head
 *
 * The cas fails if a producer has exchanged tail but not yet stored the link. The queue is then not
 * empty, so a consumer tries again later. consumer_lock is a trylock that serializes consumers.
 */

/*
 * Returns the entry of the G at index @g, or NULL if it does not exist. The module and the library
 * each define this function and struct kgo_g_table.
 */
struct kgo_g_table;
static inline struct kgo_g *kgo_g_lookup(struct kgo_g_table *table, __u32 g);

static inline bool kgo_global_queue_is_empty(struct kgo_global_queue *queue)
{
	return !kgo_load(queue->tail);
}

/* Appends the @count Gs of @batch, each of which must exist in @table. */
static inline void kgo_global_queue_push(struct kgo_global_queue *queue, struct kgo_g_table *table,
					 const __u32 *batch, __u32 count)
{
	struct kgo_g *prev;

	/*
	 * Pairs with kgo_g_read_state(): next shares storage with since, so a reader that observes
	 * the link must also observe the G's new state.
	 */
	for (__u32 i = 0; i < count; i++)
		kgo_store_release(kgo_g_lookup(table, batch[i])->next,
				  i + 1 < count ? batch[i + 1] : 0);
	prev = kgo_g_lookup(table, kgo_xchg(queue->tail, batch[count - 1]));
	if (prev)
		kgo_store_release(prev->next, batch[0]);
	else
		kgo_store_release(queue->head, batch[0]);
}

/*
 * Moves up to @max_count of the oldest Gs to @batch, and returns their number. That may be 0 for a
 * non-empty queue, if another consumer holds the lock or a push is incomplete.
 */
static inline __u32 kgo_global_queue_pop(struct kgo_global_queue *queue, struct kgo_g_table *table,
					 __u32 *batch, __u32 max_count)
{
	__u32 count = 0, g;

	if (kgo_global_queue_is_empty(queue) || kgo_xchg(queue->consumer_lock, 1))
		return 0;
	for (g = kgo_load_acquire(queue->head); count < max_count;) {
		struct kgo_g *entry = kgo_g_lookup(table, g);
		__u32 next;

		if (!entry)
			break;
		next = kgo_load_acquire(entry->next);
		kgo_store(queue->head, next);
		if (!next && !kgo_cas(queue->tail, g, 0)) {
			kgo_store(queue->head, g);
			break;
		}
		batch[count++] = g;
		g = next;
	}
	kgo_store_release(queue->consumer_lock, 0);
	return count;
}

#endif
