// SPDX-License-Identifier: MIT
/* Actions that corrupt the shared memory, with random bytes and with almost valid values. */
#include <kgo.h>
#include <string.h>

#include "process.h"
#include "tests/support/units.h"

static uint32_t pick_any_g_index(void)
{
	return one_in(2) ? pick_g() : random_boundary(ONE_OF(G_COUNT, KGO_MAX_GS));
}

static void write_random_bytes(void)
{
	char *at = pick_address();

	for (int n = random_log_uniform(1, 256); n; n--)
		kgo_store(*at++, random_bits());
}

static void flip_bit(void)
{
	char *at = pick_address();

	kgo_store(*at, kgo_load(*at) ^ 1 << random_uniform(8));
}

static void corrupt_run_queue_indices(void)
{
	struct kgo_run_queue *queue = kgo_p_get_local_queue(get_p(pick_p()), one_in(2));
	uint32_t head = one_in(2) ? kgo_load(queue->head) : random_boundary(KGO_RUN_QUEUE_SIZE);

	kgo_store(queue->head, head);
	kgo_store(queue->tail, head + (one_in(2) ? random_uniform(KGO_RUN_QUEUE_SIZE) :
						   random_boundary(KGO_RUN_QUEUE_SIZE)));
}

static void replace_queued_g(void)
{
	struct kgo_p_shared *p = get_p(pick_p());

	kgo_store(p->run_queue.slots[(kgo_load(p->run_queue.head) + random_uniform(4)) %
				     KGO_RUN_QUEUE_SIZE],
		  pick_any_g_index());
	kgo_store(p->run_next, one_in(2) ? pick_any_g_index() : 0);
}

static void corrupt_global_queue(void)
{
	struct kgo_global_queue *queue = pick_global_queue();
	uint32_t g = pick_g();

	kgo_store(queue->consumer_lock, one_in(8));
	kgo_store(queue->head, one_in(2) ? g : pick_any_g_index());
	if (one_in(2))
		kgo_store(queue->tail, pick_any_g_index());
	/* Link @g to itself, to the end of the list, or to an arbitrary index. */
	kgo_store(kgo_g_lookup(nullptr, g)->next, ONE_OF(g, 0, pick_any_g_index()));
}

static void corrupt_timer(void)
{
	struct kgo_p_shared *p = get_p(pick_p());

	kgo_store(p->deadline, pick_deadline());
	if (one_in(4))
		kgo_store(p->armed, pick_deadline());
	if (one_in(4))
		kgo_store(p->pending.any, random_bits() & 0x01010101);
}

static void corrupt_counters(void)
{
	struct kgo_p_shared *p = get_p(pick_p());

	kgo_store(p->switches, random_boundary(kgo_load(p->switches)));
	/* The debug kernel is too slow for the short steals after which the module sets this. */
	kgo_store(p->steal_threshold, maybe_mutate(random_uniform(2), 0));
	kgo_store(p->timed_waits, maybe_mutate(random_uniform(2), 0));
	kgo_store(p->event_waits, maybe_mutate(0, 0));
	kgo_store(shared->deferred_spawns, maybe_mutate(0, 0));
	kgo_store(shared->parked_threads, maybe_mutate(random_uniform(3), config.workers));
	kgo_store(shared->hints, random_bits());
	kgo_store(shared->uses_high_class, one_in(2));
	kgo_store(shared->uses_low_class, one_in(2));
}

static void corrupt_g(void)
{
	struct kgo_g *g = kgo_g_lookup(nullptr, pick_g());

	kgo_store(g->state, maybe_mutate(random_uniform(KGO_G_DEAD + 1), KGO_G_DEAD));
	kgo_store(g->reason, maybe_mutate(random_uniform(KGO_WAIT_IO + 1), KGO_WAIT_IO));
	kgo_store(g->flags, random_bits());
	kgo_store(g->stack, maybe_mutate((uintptr_t)pick_address(), 1ULL << 47));
	kgo_store(g->id, random_boundary(0));
	kgo_store(g->poll, maybe_mutate(random_uniform(KGO_POLL_DONE + 1), KGO_POLL_DONE));
}

static void corrupt_name(void)
{
	memset(get_name(pick_g()), ONE_OF('\\', '\n', '%', 0x1b, 0xff, 'x'),
	       KGO_NAME_SIZE - random_uniform(3));
}

static void corrupt_m(void)
{
	struct kgo_m_shared *m = get_m(random_uniform(config.workers + 4));

	kgo_store(m->preempt_disabled, one_in(2));
	kgo_store(m->queue, random_bits());
	if (one_in(2))
		kgo_store(m->g, pick_any_g_index());
	if (one_in(2))
		kgo_store(m->p, ONE_OF(pick_p(), KGO_NO_P, KGO_P_PREEMPT_PENDING,
				       random_boundary(KGO_MAX_PROCS)));
	if (one_in(8))
		kgo_store(m->signalled, 1);
	kgo_store(m->changes[random_uniform(KGO_NR_CHANGES)], random_bits());
}

static void fill_page(void)
{
	memset((void *)((uintptr_t)pick_address() & -PAGE), ONE_OF(0, 0, 0xff, 0x80, 1), PAGE);
}

struct action corruption_actions[] = {
	{ write_random_bytes, 4 },
	{ flip_bit, 6 },
	{ corrupt_run_queue_indices, 6 },
	{ replace_queued_g, 6 },
	{ corrupt_global_queue, 6 },
	{ corrupt_timer, 6 },
	{ corrupt_counters, 4 },
	{ corrupt_g, 8 },
	{ corrupt_name, 3 },
	{ corrupt_m, 8 },
	{ fill_page, 1 },
	{},
};
