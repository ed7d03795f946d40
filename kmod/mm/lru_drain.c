// SPDX-License-Identifier: GPL-2.0
/*
 * A new page waits in a per-CPU batch to be added to an LRU list, indefinitely if that CPU stays idle.
 * The batch's reference prevents compaction, and lru_add_drain_all() is not exported.
 */

#include <linux/cpu.h>
#include <linux/workqueue.h>

#include "kmod/core/compat.h"
#include "kmod/mm/lru_drain.h"

static DEFINE_PER_CPU(struct work_struct, kgo_drain_works);
static DEFINE_PER_CPU(unsigned long, kgo_drain_times); /* of the last request, in jiffies */

#define KGO_MIN_DRAIN_INTERVAL (HZ / 20)

static void kgo_lru_run_drain(struct work_struct *work)
{
	kgo_lru_drain_local();
}

/* Starts to drain the batches of the CPUs that the current thread may use. It does not wait. */
void kgo_lru_request_drain(void)
{
	int cpu;

	cpus_read_lock();
	for_each_cpu_and(cpu, &current->cpus_mask, cpu_online_mask) {
		unsigned long *drain_time = per_cpu_ptr(&kgo_drain_times, cpu);

		if (jiffies - READ_ONCE(*drain_time) < KGO_MIN_DRAIN_INTERVAL)
			continue;
		WRITE_ONCE(*drain_time, jiffies);
		schedule_work_on(cpu, per_cpu_ptr(&kgo_drain_works, cpu));
	}
	cpus_read_unlock();
}

void kgo_lru_drain_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		INIT_WORK(per_cpu_ptr(&kgo_drain_works, cpu), kgo_lru_run_drain);
}

void kgo_lru_drain_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		cancel_work_sync(per_cpu_ptr(&kgo_drain_works, cpu));
}
