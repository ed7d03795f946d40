// SPDX-License-Identifier: MIT
/* Scheduler statistics, which the module collects. */

#include <string.h>

#include "runtime/stats.h"
#include "base/error.h"
#include "core/device.h"
#include "core/log.h"
#include "core/runtime_state.h"

int kgo_stats(struct kgo_stats *stats)
{
	struct kgo_report report = { .flags = KGO_REPORT_STACKS };
	int err;

	static_assert(sizeof(stats->latency) == sizeof(report.latency),
		      "the API and the ABI must have the same latency buckets");
	if (!stats)
		return set_last_error(-EINVAL, "kgo_stats: output parameter stats is NULL");
	if (!runtime_try_pin())
		return set_not_running_error();
	err = device_ioctl(KGO_IOC_STATS, (uintptr_t)&report);
	runtime_unpin();
	if (err)
		return device_set_error(err, nullptr);
	*stats = (struct kgo_stats){
		.procs = report.procs,
		.threads = report.threads,
		.idle_threads = report.idle_threads,
		.tasks_runnable = report.tasks[KGO_G_RUNNABLE],
		.tasks_running = report.tasks[KGO_G_RUNNING],
		.tasks_waiting = report.tasks[KGO_G_WAITING],
		.tasks_syscall = report.tasks[KGO_G_SYSCALL],
		.tasks_preempted = report.tasks[KGO_G_PREEMPTED],
		.stack_bytes = report.stack_bytes,
		.compacted_stacks = report.compacted_stacks,
		.compacted_bytes = report.compacted_bytes,
		.spawned = report.counts.spawned,
		.ended = report.counts.ended,
		.steal_attempts = report.counts.steal_attempts,
		.steals = report.counts.steals,
		.handoffs = report.counts.handoffs,
		.preemptions = report.counts.preemptions,
		.parks = report.counts.parks,
	};
	memcpy(stats->latency, report.latency, sizeof(stats->latency));
	return 0;
}

/* Writes the periodic KGO_STATS line to stderr. Called by the manager. */
void stats_log_summary(void)
{
	struct kgo_report report = {};

	device_command(KGO_IOC_STATS, (uintptr_t)&report);
	log_message(
		"procs=%u threads=%u runnable=%llu running=%llu waiting=%llu syscall=%llu preempted=%llu spawned=%llu steals=%llu handoffs=%llu preemptions=%llu",
		report.procs, report.threads, report.tasks[KGO_G_RUNNABLE],
		report.tasks[KGO_G_RUNNING], report.tasks[KGO_G_WAITING],
		report.tasks[KGO_G_SYSCALL], report.tasks[KGO_G_PREEMPTED], report.counts.spawned,
		report.counts.steals, report.counts.handoffs, report.counts.preemptions);
}
