// SPDX-License-Identifier: MIT
/*
 * Frees the pages of stacks that have been unused for a trim period, one batch at a time so that the
 * manager stays responsive.
 *
 * A stack's TCB is retired first, as if its thread had exited. Its destructors are the program's and
 * may block, so the manager leaves that to a reaper thread. Joining the reaper then waits out any
 * walk of libc's that has seen the TCBs; see core/tcb_list.c.
 */

#include <malloc.h>
#include <unistd.h>

#include "runtime/stack_reclaim.h"
#include "core/device.h"
#include "core/g_pool.h"
#include "core/runtime_state.h"
#include "core/tcb.h"
#include "core/tcb_list.h"
#include "core/thread.h"
#include "runtime/thread_pool.h"

constexpr kgo_time TRIM_PERIOD = 500 * KGO_MS;
constexpr kgo_time THREAD_RETRY_DELAY = 10 * KGO_MS;
/* After destroying this many TCBs, the manager asks malloc() to release what they had allocated. */
constexpr size_t MIN_TCBS_FOR_HEAP_TRIM = 16384;

/* A static program with another allocator must not link libc's. */
#pragma weak malloc_trim

enum batch_state {
	BATCH_EMPTY,
	BATCH_TAKEN,
	BATCH_REAPING,
	BATCH_REAPED,
};

static struct {
	kgo_time period_end;
	enum batch_state state;
	struct thread reaper;
	struct thread adopter; /* its stack serves each TCB of a batch */
	struct g_batch batch;
	size_t destroyed_count; /* TCBs, since the heap was last trimmed */
} reclaim;

void stack_reclaim_init(void)
{
	reclaim.period_end = KGO_FOREVER;
	reclaim.state = BATCH_EMPTY;
	reclaim.destroyed_count = 0;
	reclaim.reaper = reclaim.adopter = (struct thread){};
}

/* The thread exits on the TCB of @task, so libc runs that TCB's destructors and frees its buffers. */
static void *adopter_main(void *task)
{
	tcb_adopt(task);
	return nullptr;
}

static void run_destructors(struct task *task)
{
	if (!tcb_needs_destructors(task))
		return;
	while (thread_create(&reclaim.adopter, adopter_main, task)) {
		/* No worker is left whose exit could make another thread possible. */
		if (!kgo_load(thread_pool.live_count))
			return;
		usleep(THREAD_RETRY_DELAY / KGO_US);
	}
	pthread_join(reclaim.adopter.id, nullptr);
}

static struct task *batch_get_task(size_t i)
{
	return g_get_task(g_lookup(reclaim.batch.indexes[i]));
}

static void *reaper_main(void *)
{
	pthread_setname_np(pthread_self(), "kgo-reaper");
	for (size_t i = 0; i < reclaim.batch.count; i++) {
		struct task *task = batch_get_task(i);

		run_destructors(task);
		if (task->tcb.pointer)
			tcb_list_remove(task->tcb.pointer);
	}
	thread_free_stack(&reclaim.adopter);
	kgo_store_release(reclaim.state, BATCH_REAPED);
	device_command(KGO_IOC_KICK, 0);
	return nullptr;
}

static void batch_release(void)
{
	if (runtime.tls_mode == TLS_TCB_PER_TASK) {
		thread_join(&reclaim.reaper);
		for (size_t i = 0; i < reclaim.batch.count; i++)
			tcb_destroy(batch_get_task(i));
		reclaim.destroyed_count += reclaim.batch.count;
	}
	g_pools_release_batch(&reclaim.batch);
	reclaim.state = BATCH_EMPTY;
}

/* free() releases only the end of a heap, where the block of one remaining TCB may be. */
static void trim_heap(void)
{
	if (reclaim.destroyed_count < MIN_TCBS_FOR_HEAP_TRIM || !malloc_trim)
		return;
	reclaim.destroyed_count = 0;
	malloc_trim(0);
}

/* Takes the next batch, or else ends the trim period if it has elapsed. */
static kgo_time batch_take(kgo_time now)
{
	if (g_pools_take_batch(&reclaim.batch)) {
		reclaim.state = runtime.tls_mode == TLS_TCB_PER_TASK ? BATCH_TAKEN : BATCH_REAPED;
		return now;
	}
	if (now >= reclaim.period_end || g_pools_have_excess()) {
		reclaim.period_end = g_pools_age() ? now + TRIM_PERIOD : KGO_FOREVER;
		if (reclaim.period_end == KGO_FOREVER)
			trim_heap();
		return now;
	}
	if (reclaim.period_end == KGO_FOREVER && g_pools_need_trim())
		reclaim.period_end = now + TRIM_PERIOD;
	return reclaim.period_end;
}

/* Does a bounded amount of work for the manager. Returns when to call again, unless kicked earlier. */
kgo_time stack_reclaim_step(kgo_time now)
{
	switch (kgo_load_acquire(reclaim.state)) {
	case BATCH_EMPTY:
		return batch_take(now);
	case BATCH_TAKEN:
		reclaim.state = BATCH_REAPING;
		if (!thread_create(&reclaim.reaper, reaper_main, nullptr))
			return KGO_FOREVER;
		reclaim.state = BATCH_TAKEN;
		return now + TRIM_PERIOD;
	case BATCH_REAPING:
		return KGO_FOREVER;
	case BATCH_REAPED:
		batch_release();
		return now;
	}
	unreachable();
}

/* Runs the destructors of every remaining TCB. Called by the manager after the workers have exited. */
void stack_reclaim_finish(void)
{
	if (runtime.tls_mode != TLS_TCB_PER_TASK)
		return;
	if (kgo_load_acquire(reclaim.state) >= BATCH_REAPING)
		batch_release();
	for (uint32_t index = 1; index < g_table.count; index++) {
		if (g_lookup(index)->shared.flags & KGO_G_WARM)
			run_destructors(g_get_task(g_lookup(index)));
	}
	thread_free_stack(&reclaim.adopter);
}
