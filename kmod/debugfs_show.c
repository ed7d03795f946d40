// SPDX-License-Identifier: GPL-2.0
/* Formats the debugfs files. Documentation/statistics.rst describes their fields. */

#include "kmod/core/clock.h"
#include "kmod/core/g_table.h"
#include "kmod/core/state_names.h"
#include "kmod/debugfs_show.h"
#include "kmod/sched/wakeup.h"
#include "kmod/stats.h"
#include "uapi/latency.h"
#include "uapi/state_names.h"

static void kgo_show_counts(struct seq_file *file, const struct kgo_counts *counts)
{
	seq_printf(file, "spawned %llu\n", counts->spawned);
	seq_printf(file, "ended %llu\n", counts->ended);
	seq_printf(file, "steal_attempts %llu\n", counts->steal_attempts);
	seq_printf(file, "steals %llu\n", counts->steals);
	seq_printf(file, "handoffs %llu\n", counts->handoffs);
	seq_printf(file, "preemptions %llu\n", counts->preemptions);
	seq_printf(file, "parks %llu\n", counts->parks);
}

void kgo_show_totals(struct seq_file *file, const struct kgo_totals *totals)
{
	seq_printf(file, "runtimes %llu\n", totals->runtimes);
	seq_printf(file, "live_runtimes %llu\n", totals->live_runtimes);
	kgo_show_counts(file, &totals->counts);
}

static int kgo_show_stats(struct seq_file *file, struct kgo_sched *sched, u32 unused)
{
	struct kgo_report report = { .flags = KGO_REPORT_STACKS };
	int err = kgo_stats_fill_report(sched, &report);

	if (err)
		return err;
	seq_printf(file, "procs %u\n", report.procs);
	seq_printf(file, "threads %u\n", report.threads);
	seq_printf(file, "idle_threads %u\n", report.idle_threads);
	for (int state = KGO_G_RUNNABLE; state < KGO_G_DEAD; state++)
		seq_printf(file, "tasks_%s %llu\n", kgo_g_state_name(state), report.tasks[state]);
	seq_printf(file, "stack_bytes %llu\n", report.stack_bytes);
	seq_printf(file, "compacted_stacks %llu\n", report.compacted_stacks);
	seq_printf(file, "compacted_bytes %llu\n", report.compacted_bytes);
	kgo_show_counts(file, &report.counts);
	return 0;
}

static bool kgo_find_single_row(struct kgo_sched *sched, u32 *row)
{
	return !*row;
}

static int kgo_show_latency_bucket(struct seq_file *file, struct kgo_sched *sched, u32 bucket)
{
	seq_printf(file, "%llu %llu\n", kgo_latency_bucket_start(bucket),
		   kgo_stats_sum_latency_bucket(sched, bucket));
	return 0;
}

static bool kgo_find_latency_bucket(struct kgo_sched *sched, u32 *bucket)
{
	return *bucket < KGO_LATENCY_BUCKETS;
}

static u32 kgo_count_queued(struct kgo_run_queue *queue)
{
	u32 head = READ_ONCE(queue->head);

	return min_t(u32, READ_ONCE(queue->tail) - head, KGO_RUN_QUEUE_SIZE);
}

static int kgo_show_p(struct seq_file *file, struct kgo_sched *sched, u32 id)
{
	struct kgo_p *p = sched->ps[id];
	struct kgo_p_shared *shared = p->shared;
	u32 queued = kgo_count_queued(&shared->run_queue) + kgo_count_queued(&shared->woken_queue);
	unsigned long flags;
	ktime_t held_time;

	kgo_sched_lock(sched, flags);
	held_time = kgo_p_get_held_time(p, ktime_get());
	kgo_sched_balance_unlock(sched, flags);
	seq_printf(file, "%-4u %4d %-7s %6u %10u %12lld %10llu %8llu %8llu %11llu\n", p->id,
		   p->preferred_cpu, kgo_p_state_name(READ_ONCE(p->state)),
		   queued + !!READ_ONCE(shared->run_next), READ_ONCE(shared->switches),
		   ktime_to_us(held_time), READ_ONCE(shared->spawned), READ_ONCE(p->steals),
		   READ_ONCE(p->handoffs), READ_ONCE(p->preemptions));
	return 0;
}

static bool kgo_find_p_row(struct kgo_sched *sched, u32 *id)
{
	return *id < kgo_sched_get_procs(sched);
}

/* Prints @number, or "-" unless @valid, right-aligned to @width and followed by @separator. */
static void kgo_show_number(struct seq_file *file, bool valid, u64 number, int width,
			    char separator)
{
	if (valid)
		seq_printf(file, "%*llu%c", width, number, separator);
	else
		seq_printf(file, "%*s%c", width, "-", separator);
}

static int kgo_show_m(struct seq_file *file, struct kgo_sched *sched, u32 slot)
{
	struct kgo_m *m;

	xa_lock(&sched->ms);
	m = xa_load(&sched->ms, slot);
	if (m && READ_ONCE(m->state) != KGO_M_DEAD) {
		u64 task_id = kgo_g_get_id(sched, READ_ONCE(m->shared->g));
		struct kgo_p *p = READ_ONCE(m->p);

		seq_printf(file, "%-7d %-9s ", m->task->pid, kgo_m_state_name(READ_ONCE(m->state)));
		kgo_show_number(file, p, p ? p->id : 0, 4, ' ');
		kgo_show_number(file, true, task_cpu(m->task), 4, ' ');
		kgo_show_number(file, task_id, task_id, 10, ' ');
		seq_printf(file, "0x%lx 0x%lx\n", READ_ONCE(m->user_fp), READ_ONCE(m->user_lr));
	}
	xa_unlock(&sched->ms);
	return 0;
}

static bool kgo_find_m_row(struct kgo_sched *sched, u32 *slot)
{
	unsigned long index = *slot;
	bool found = xa_find(&sched->ms, &index, KGO_MAX_MS, XA_PRESENT);

	*slot = index;
	return found;
}

static int kgo_show_g(struct seq_file *file, struct kgo_sched *sched, u32 index)
{
	struct kgo_g *g = kgo_g_lookup(&sched->memory, index);
	char name[KGO_ESCAPED_NAME_SIZE];
	u32 since;
	u8 state;

	state = kgo_g_read_state(g, &since);
	if (!kgo_g_state_is_live(state))
		return 0;
	seq_printf(file, "%llu\t%s\t%s\t", READ_ONCE(g->id), kgo_g_state_name(state),
		   state == KGO_G_WAITING ? kgo_wait_reason_name(READ_ONCE(g->reason)) : "-");
	kgo_show_number(file, kgo_g_state_is_timed(state),
			kgo_coarse_elapsed_ms(kgo_to_coarse_time(sched, ktime_get()), since), 0,
			'\t');
	seq_printf(file, "0x%llx\t0x%llx\t", READ_ONCE(g->function), READ_ONCE(g->spawned_at));
	if (READ_ONCE(g->flags) & KGO_G_STARTED)
		seq_printf(file, "0x%llx\t", READ_ONCE(g->stack));
	else
		seq_puts(file, "-\t");
	kgo_g_get_escaped_name(sched, index, name);
	seq_printf(file, "%s\t%s\n", name, kgo_class_name(kgo_g_get_class(g)));
	return 0;
}

static bool kgo_find_g_row(struct kgo_sched *sched, u32 *index)
{
	struct kgo_g *g;

	for (*index = max(*index, 1U); (g = kgo_g_find_next(sched, index)); ++*index) {
		cond_resched();
		if (kgo_g_state_is_live(READ_ONCE(g->state)))
			return true;
	}
	return false;
}

const struct kgo_debugfs_table kgo_debugfs_tables[] = {
	{ "stats", "", kgo_find_single_row, kgo_show_stats },
	{ "latency", "from_ns count\n", kgo_find_latency_bucket, kgo_show_latency_bucket },
	{ "procs",
	  "p    home state   queued   switches      busy_us    spawned   steals handoffs preemptions\n",
	  kgo_find_p_row, kgo_show_p },
	{ "threads", "tid     state        p  cpu       task fp lr\n", kgo_find_m_row, kgo_show_m },
	{ "tasks", "id\tstate\treason\tfor_ms\tfunction\tspawned_at\tstack\tname\tpriority\n",
	  kgo_find_g_row, kgo_show_g },
	{}
};
