// SPDX-License-Identifier: MIT
/* Allocation and resizing of the set of Ps, and totals over all Ps. */

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "sched/procs.h"
#include "base/error.h"
#include "base/syscall.h"
#include "core/critical_section.h"
#include "core/device.h"
#include "core/g_pool.h"
#include "core/g_table.h"
#include "core/log.h"
#include "core/runtime_state.h"
#include "sched/run_queue.h"
#include "sched/timer.h"

/* Serializes procs_resize(). It is taken by the manager, or with the runtime pinned. */
static pthread_mutex_t resize_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * Ensures that @count Ps exist, which must precede the module's use of them. Returns 0 or -ENOMEM.
 */
static int procs_allocate(unsigned int count)
{
	while (runtime.nr_allocated_procs < count) {
		struct proc *p = aligned_alloc(alignof(struct proc), sizeof(*p));
		uint32_t id = runtime.nr_allocated_procs;

		if (!p)
			return set_last_error(-ENOMEM, "cannot allocate a P: out of memory");
		memset(p, 0, sizeof(*p));
		p->shared = (void *)((char *)runtime.shared + KGO_OFF_PS + id * KGO_P_SIZE);
		p->id = id;
		p->picks_until_fairness_check = 1;
		p->promoted_at = kgo_now();
		p->random = kgo_now() + id;
		runtime.procs[id] = p;
		kgo_store_release(runtime.nr_allocated_procs, id + 1);
	}
	return 0;
}

int procs_init(void)
{
	runtime.nr_allocated_procs = 0;
	runtime.nr_procs = runtime.config.procs;
	return procs_allocate(runtime.config.procs);
}

/* Moves the timers that were started without a runtime to P 0. The caller holds external_m. */
void procs_adopt_timers(void)
{
	timers_move(external_m.p, runtime.procs[0]);
}

/*
 * Frees all Ps, and keeps their pending timers for the next runtime. The caller holds external_m.
 */
void procs_free(void)
{
	while (runtime.nr_allocated_procs) {
		struct proc *p = runtime.procs[--runtime.nr_allocated_procs];

		if (p->timers.treap.root)
			timers_move(p, external_m.p);
		free(p);
	}
}

/*
 * In a forked child, a timer heap may be partially updated, and @p->shared is not mapped. So the Ps
 * are leaked, with their heaps marked as orphaned. The P of external_m is replaced only if its heap
 * was locked.
 */
void procs_reset_after_fork(void)
{
	struct proc *p = external_m.p;

	pthread_mutex_init(&resize_lock, nullptr);
	runtime.is_forked_child = true;
	while (runtime.nr_allocated_procs)
		runtime.procs[--runtime.nr_allocated_procs]->timers.orphaned = true;
	if (!p->timers.lock.held)
		return;
	external_m.p = aligned_alloc(alignof(struct proc), sizeof(*p));
	if (!external_m.p)
		panic("cannot allocate a P in a forked child: out of memory");
	*external_m.p = (struct proc){ .shared = p->shared };
	p->timers.orphaned = true;
}

/* Returns P @id, even if it is retired, or NULL if it has not been allocated. */
static struct proc *proc_lookup(uint32_t id)
{
	return id < kgo_load_acquire(runtime.nr_allocated_procs) ? runtime.procs[id] : nullptr;
}

#define kgo_for_each_p(p) for (uint32_t id__ = 0; ((p) = proc_lookup(id__)); id__++)

/*
 * Returns an upper bound on the number of live tasks, so 0 proves that all have ended. It sums
 * @ended before @spawned: a task's spawn is counted before its own end and before its parent's.
 * runtime/worker.c draws the race with kgo_finish().
 */
uint64_t procs_count_live_tasks(void)
{
	uint64_t live = 0;
	struct proc *p;

	kgo_for_each_p(p)
		live -= kgo_load_acquire(p->shared->ended);
	kgo_for_each_p(p)
		live += kgo_load(p->shared->spawned);
	return live + kgo_load(runtime.shared->spawned);
}

uint32_t procs_count_switches(void)
{
	uint32_t switches = 0;
	struct proc *p;

	kgo_for_each_p(p)
		switches += kgo_load(p->shared->switches);
	return switches;
}

bool procs_have_work(void)
{
	struct proc *p;

	kgo_for_each_p(p) {
		if (kgo_p_has_runnable(p->shared) || kgo_load(p->shared->pending.timers_due))
			return true;
	}
	return kgo_has_global_work(runtime.shared);
}

/* Moves the runnable Gs, timers and cached Gs off @p, a retired P that has no owner. */
static void proc_drain(struct proc *p)
{
	struct machine *m = sched_enter();
	uint32_t index;

	while ((index = run_queue_pop_woken(p->shared)))
		global_queue_push(m, KGO_KIND_WOKEN, index);
	while ((index = kgo_run_queue_pop(&p->shared->run_queue)))
		global_queue_push(m, KGO_KIND_BACKLOG, index);
	wake_idle_p(m);
	kgo_store(p->shared->pending.any, 0);
	timers_move(p, runtime.procs[p->id % runtime.nr_procs]);
	g_pools_flush_caches(p);
	sched_exit(m);
}

static int procs_resize(unsigned int procs)
{
	uint32_t old_count = runtime.nr_procs;
	int err = procs_allocate(procs);

	if (err)
		return err;
	do
		err = device_ioctl(KGO_IOC_SET_PROCS, procs);
	while (err == -EINTR);
	/* The manager stops the scheduler without waiting for the pins. */
	if (err == -ESHUTDOWN)
		return set_not_running_error();
	if (err)
		return device_set_error(err, "cannot allocate a P: out of memory");
	kgo_store_release(runtime.nr_procs, procs);
	for (uint32_t id = procs; id < old_count; id++)
		proc_drain(runtime.procs[id]);
	return 0;
}

/*
 * Called by the manager to apply a change of the default number of Ps. If it fails, the next call
 * tries again. It does not wait for a kgo_set_procs(), whose result takes precedence.
 */
void procs_update_default(void)
{
	int procs = config_get_default_procs();

	if (procs < 0 || pthread_mutex_trylock(&resize_lock))
		return;
	if (runtime.procs_is_default && runtime_is_running() && (uint32_t)procs != runtime.nr_procs)
		procs_resize(procs);
	pthread_mutex_unlock(&resize_lock);
}

int kgo_set_procs(unsigned int procs)
{
	PRESERVE_ERRNO;
	int err;

	if (!procs || procs > KGO_MAX_PROCS)
		return set_last_error(-EINVAL, "kgo_set_procs: procs must be from 1 to 1024");
	if (!runtime_try_pin())
		return set_not_running_error();
	pthread_mutex_lock(&resize_lock);
	err = procs_resize(procs);
	if (!err)
		kgo_store(runtime.procs_is_default, false);
	pthread_mutex_unlock(&resize_lock);
	runtime_unpin();
	return err;
}

unsigned int kgo_procs(void)
{
	return runtime_is_running() ? kgo_load(runtime.nr_procs) : 0;
}
