// SPDX-License-Identifier: MIT
/*
 * Decides which stacks the module compacts. The manager scans the G table for tasks that have waited
 * for their idle threshold, so parking and waking do nothing for this. Each step of a scan does a
 * bounded amount of work, so that the manager stays responsive.
 */

#include <stdcountof.h>
#include <sys/mman.h>

#include "runtime/stack_compaction.h"
#include "core/device.h"
#include "core/g_pool.h"
#include "core/runtime_state.h"
#include "core/stack.h"
#include "sched/procs.h"
#include "runtime/unwind_rules.h"
#include "uapi/state_names.h"

/* The idle threshold is MIN_IDLE_TIME << backoff. */
constexpr kgo_time MIN_IDLE_TIME = KGO_SEC;
constexpr int MAX_BACKOFF = 6;
/* In thresholds: a compacted wait that is shorter raises the backoff; a longer one lowers it. */
constexpr int SHORT_WAIT = 4;
constexpr int LONG_WAIT = 8;

/* This many cold starts that no scan has covered are a burst, which starts the next scan at once. */
constexpr uint32_t BURST_COLD_STARTS = 32768;
/* The threshold in that scan, for a task that has never been compacted. */
constexpr kgo_time BURST_IDLE_TIME = 30 * KGO_MS;

/* The time between scans grows with the G table, which limits them to about 2% of a CPU. */
constexpr kgo_time MIN_SCAN_INTERVAL = 500 * KGO_MS;
constexpr kgo_time SCAN_INTERVAL_PER_G = 250;
constexpr uint32_t GS_PER_STEP = 16384;
/* The module refuses a stack that is locked, or has I/O in progress or a very new page. */
constexpr int MAX_ATTEMPTS = 4;
/* After this many drops of the unwind rules without progress, a batch is compacted without them. */
constexpr int MAX_RULE_DROPS = 2;

/* The history of one G. It is private to the manager. */
struct history {
	uint32_t since; /* identifies the wait that @attempt_count and @is_compacted describe */
	uint16_t id; /* the low bits of the task's ID */
	uint8_t backoff;
	uint8_t attempt_count : 6;
	bool has_ended : 1; /* @since is when a scan first found the G free */
	bool is_compacted : 1;
};

static struct compaction {
	struct history *histories; /* by G index */
	uint32_t history_count;

	kgo_time next_scan_at; /* the earliest time */
	kgo_time work_due_at; /* when a scan is needed even if no task runs, or KGO_FOREVER */
	uint32_t switch_count; /* at the start of the last scan */
	/* Until then, a broadcast may be restoring stacks that its tasks are about to need. */
	kgo_time recompact_at;
	uint32_t recompact_count; /* the remaining calls of KGO_IOC_RECOMPACT */

	/* The scan in progress. */
	bool is_scanning, is_burst;
	uint32_t cold_start_count; /* at its start, less the stacks that it has compacted */
	uint32_t next_g;
	size_t candidate_count, next_candidate;
	uint32_t rule_drop_count; /* since @next_candidate last advanced */
	uint32_t candidates[G_BATCH_SIZE];
} compaction;

void stack_compaction_init(void)
{
	compaction = (struct compaction){
		.next_scan_at = kgo_now() + MIN_SCAN_INTERVAL,
		.work_due_at = KGO_FOREVER,
	};
	unwind_rules_init();
}

void stack_compaction_finish(void)
{
	if (compaction.histories)
		munmap(compaction.histories, compaction.history_count * sizeof(struct history));
}

/* Returns the history of G @index, or nullptr if memory is exhausted. */
static struct history *get_history(uint32_t index)
{
	if (index >= compaction.history_count) {
		uint32_t count = roundup(index + 1, 16 * KGO_G_CHUNK);
		size_t old_size = compaction.history_count * sizeof(struct history);
		size_t size = count * sizeof(struct history);
		void *histories =
			old_size ? mremap(compaction.histories, old_size, size, MREMAP_MAYMOVE) :
				   mmap(nullptr, size, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (histories == MAP_FAILED)
			return nullptr;
		compaction.histories = histories;
		compaction.history_count = count;
	}
	return &compaction.histories[index];
}

/* The result may be negative: a wait can begin after the manager has read the clock. */
static kgo_time get_coarse_interval(uint32_t start, uint32_t end)
{
	return (kgo_time)(int32_t)(end - start) * KGO_COARSE_NS;
}

/* Brings @history up to date for the wait of task @id that began at @since. */
static void history_update(struct history *history, uint16_t id, uint32_t since)
{
	if (history->id != id || history->has_ended) {
		*history = (struct history){ .since = since, .id = id };
	} else if (history->since != since) {
		kgo_time threshold = MIN_IDLE_TIME << history->backoff;
		kgo_time wait_time = get_coarse_interval(history->since, since);
		uint8_t backoff = history->backoff;

		if (history->is_compacted && wait_time < SHORT_WAIT * threshold)
			backoff = min(backoff + 1, MAX_BACKOFF);
		else if (history->is_compacted && wait_time >= LONG_WAIT * threshold && backoff)
			backoff--;
		*history = (struct history){ .since = since, .id = id, .backoff = backoff };
	}
}

/*
 * A P caches a few free stacks indefinitely, with every page that their last tasks touched. So such
 * a stack counts as waiting from the scan that first finds it.
 */
static void history_update_ended(struct history *history, uint16_t id, uint32_t now)
{
	if (history->id != id || !history->has_ended)
		*history = (struct history){ .since = now, .id = id, .has_ended = true };
}

/* Returns when to compact the stack of G @index, or KGO_FOREVER. */
static kgo_time get_compaction_time(uint32_t index, kgo_time now)
{
	struct kgo_g *g = &g_lookup(index)->shared;
	struct history *history;
	kgo_time threshold;
	uint32_t coarse_now = now / KGO_COARSE_NS, since;
	uint8_t state = kgo_g_read_state(g, &since);

	if (state != KGO_G_WAITING && !(state == KGO_G_DEAD && kgo_load(g->flags) & KGO_G_WARM))
		return KGO_FOREVER;
	history = get_history(index);
	if (!history)
		return KGO_FOREVER;
	if (state == KGO_G_WAITING)
		history_update(history, kgo_load(g->id), since);
	else
		history_update_ended(history, kgo_load(g->id), coarse_now);
	if (history->is_compacted || history->attempt_count == MAX_ATTEMPTS)
		return KGO_FOREVER;
	/* The stack may be in a depot, which is about to reclaim it. */
	if (history->has_ended && g_pools_need_trim())
		return now + MIN_IDLE_TIME;
	threshold = compaction.is_burst && !history->backoff && !history->has_ended ?
			    BURST_IDLE_TIME :
			    MIN_IDLE_TIME << history->backoff;
	return now + threshold - get_coarse_interval(history->since, coarse_now);
}

static void find_candidates(kgo_time now)
{
	uint32_t end = min(kgo_load_acquire(g_table.count), compaction.next_g + GS_PER_STEP);

	compaction.candidate_count = compaction.next_candidate = 0;
	while (compaction.next_g < end &&
	       compaction.candidate_count < countof(compaction.candidates)) {
		uint32_t index = compaction.next_g++;
		kgo_time time = get_compaction_time(index, now);

		if (time <= now)
			compaction.candidates[compaction.candidate_count++] = index;
		else
			compaction.work_due_at = min(compaction.work_due_at, time);
	}
	stacks_sort(compaction.candidates, compaction.candidate_count);
}

/* Each compacted stack makes up for one cold start, which may be more recent than the scan. */
static void count_compacted_stacks(uint32_t count)
{
	g_pools_subtract_cold_starts(min(count, g_pools_count_cold_starts()));
	compaction.cold_start_count -= min(count, compaction.cold_start_count);
}

static void compact_candidates(kgo_time now)
{
	const uint32_t *indexes = &compaction.candidates[compaction.next_candidate];
	size_t count =
		min(compaction.candidate_count - compaction.next_candidate, KGO_COMPACT_BATCH);
	struct kgo_compact result;
	uint32_t flags;

	compaction.rule_drop_count += unwind_rules_drop_stale();
	flags = compaction.rule_drop_count < MAX_RULE_DROPS ? KGO_COMPACT_QUERY_RULES : 0;
	result = stacks_compact(indexes, count, flags);
	/* With the new rule, the next step tries that stack again. */
	count = result.count + (result.unknown_pc && !unwind_rules_add(result.unknown_pc));
	for (size_t i = 0; i < count; i++) {
		struct history *history = &compaction.histories[indexes[i]];

		history->attempt_count++;
		history->is_compacted = result.freed_mask >> i & 1;
		if (!history->is_compacted)
			compaction.work_due_at = now;
	}
	if (count)
		compaction.rule_drop_count = 0;
	compaction.next_candidate += count;
	count_compacted_stacks(__builtin_popcountll(result.freed_mask));
}

/* Returns the number of calls that remain before the module has examined every restored stack. */
static uint32_t recompact_restored_stacks(void)
{
	int remaining_count = device_ioctl(KGO_IOC_RECOMPACT, 0);

	device_check_result("KGO_IOC_RECOMPACT", remaining_count, 0);
	return howmany(remaining_count, KGO_COMPACT_BATCH);
}

static void handle_restored_stacks(kgo_time now)
{
	if (kgo_xchg(runtime.shared->has_many_restored, false)) {
		compaction.recompact_at = now + MIN_IDLE_TIME;
		compaction.work_due_at = min(compaction.work_due_at, compaction.recompact_at);
	}
	if (kgo_xchg(runtime.shared->has_excess_restored, false) && !compaction.recompact_count)
		compaction.recompact_count = recompact_restored_stacks();
}

static void start_scan(bool is_burst, kgo_time now)
{
	compaction.is_scanning = true;
	compaction.is_burst = is_burst;
	compaction.work_due_at = KGO_FOREVER;
	compaction.cold_start_count = g_pools_count_cold_starts();
	compaction.switch_count = procs_count_switches();
	compaction.next_g = 1;
	if (now >= compaction.recompact_at)
		compaction.recompact_count = recompact_restored_stacks();
	else
		compaction.work_due_at = compaction.recompact_at;
}

static bool has_burst(void)
{
	return g_pools_count_cold_starts() >= BURST_COLD_STARTS;
}

/* Returns false if no task has run since the last scan began, and none has reached its threshold. */
static bool may_have_work(kgo_time now)
{
	return now >= compaction.work_due_at || procs_count_switches() != compaction.switch_count;
}

static void end_scan(kgo_time now)
{
	compaction.is_scanning = false;
	g_pools_subtract_cold_starts(compaction.cold_start_count);
	compaction.next_scan_at = now + MIN_SCAN_INTERVAL + compaction.next_g * SCAN_INTERVAL_PER_G;
}

/* Makes the manager's wait end when stack_compaction_step() has work. An idle process has none. */
void stack_compaction_prepare_wait(struct kgo_manage *request, kgo_time now)
{
	if (compaction.is_scanning || compaction.recompact_count || has_burst()) {
		request->deadline = 0;
	} else if (now < compaction.next_scan_at || may_have_work(now)) {
		request->deadline = min(request->deadline, compaction.next_scan_at);
	} else {
		request->deadline = min(request->deadline, compaction.work_due_at);
		request->events |= KGO_EVENT_ACTIVE;
	}
}

/* Does a bounded amount of work for the manager, whose wait has returned @events. */
void stack_compaction_step(uint32_t events, kgo_time now)
{
	if (events & KGO_EVENT_ACTIVE)
		compaction.work_due_at = min(compaction.work_due_at, now);
	handle_restored_stacks(now);
	if (compaction.recompact_count) {
		compaction.recompact_count =
			min(compaction.recompact_count - 1, recompact_restored_stacks());
	} else if (!compaction.is_scanning) {
		if (has_burst() || (now >= compaction.next_scan_at && may_have_work(now)))
			start_scan(has_burst(), now);
	} else if (compaction.next_candidate < compaction.candidate_count) {
		compact_candidates(now);
	} else if (compaction.next_g < kgo_load_acquire(g_table.count)) {
		find_candidates(now);
	} else {
		end_scan(now);
	}
}
