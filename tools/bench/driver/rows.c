// SPDX-License-Identifier: MIT
/* The sizes, metrics and targets. The code that is timed is in the sibling directories. */

#include "driver.h"

/* The programs print times in nanoseconds. */
#define METRICS(...) .metrics = ((const struct metric[]){ __VA_ARGS__, {} })
#define NS(per, target) { "mean", "ns/" per, 1, target, COST, FULL_SIZE }
#define US(per, target) { "mean", "us/" per, 1000, target, COST, FULL_SIZE }
#define LATENCY(percentile, target) { percentile, percentile " us", 1000, target, COST, FULL_SIZE }
#define WORST_P99(source) { source, source " ms", 1e6, 20, BOUNDED, FULL_SIZE }
#define REQUEST_RATE(target) { "rate", "req/s", 1, target, RATE, FULL_SIZE }
#define STEP_TIME(label, mode) { nullptr, label, 1, 1, COST, mode }

/* 1 request in 100 computes for 20 ms, so 1,000 requests a second use 20% of a CPU for that. */
#define MIXED_LOAD "--connections 1000 --compute 100 --block 100 --rate"
#define MIXED_METRICS(target) \
	METRICS(LATENCY("p50", 0), LATENCY("p99", target), LATENCY("lag-p99", 0), REQUEST_RATE(0))
/* Growth up to this factor is within the measurement noise. */
#define MAX_GROWTH 1.1
#define MIN_SPEEDUP 1.8

#define PTHREAD_ROW .needs_module = true, .uses_pthreads = true

#define OPERATION(what, large, small) large, small, .metrics = operation_metrics, .unit = what
#define UNSIZED OPERATION("", 1, 0)
#define CALLERS OPERATION("callers", 64, 1)
#define TASKS(large) OPERATION("tasks", large, 1)
#define TIMERS OPERATION("timers", 10000, 1)
#define ELEMENTS OPERATION("bytes", 4096, 8)
#define BYTES OPERATION("bytes", 16384, 64), .needs_module = true

static const struct metric operation_metrics[] = {
	STEP_TIME("task 1P", TASK_1P),
	STEP_TIME("task 2P", TASK_2P),
	STEP_TIME("task 4P", TASK_4P),
	STEP_TIME("thread 1P", THREAD_1P),
	STEP_TIME("thread 2P", THREAD_2P),
	STEP_TIME("thread 4P", THREAD_4P),
	{},
};

static const struct metric thread_metrics[] = {
	STEP_TIME("thread 1P", THREAD_1P),
	STEP_TIME("thread 2P", THREAD_2P),
	STEP_TIME("thread 4P", THREAD_4P),
	{},
};

static const struct metric parallel_metrics[] = {
	STEP_TIME("task 1P", TASK_1P),
	STEP_TIME("task 2P", TASK_2P),
	{ nullptr, "2P speedup", 1, MIN_SPEEDUP, SPEEDUP, TASK_2P },
	STEP_TIME("task 4P", TASK_4P),
	{},
};

/* The memory of a million parked goroutines, by the row "parked". */
#define GO_MILLION_PARKED_MB 2781
#define MEMORY_ROW \
	.excluded = ~BIT(KGO_STATIC), .needs_module = true, .single_round = true, \
	.only_if_named = true

const struct row rows[] = {
	{ "spawn", 1000000, 1000, 300000, METRICS(NS("task", 3)) },
	{ "spawn-thread", 1000000, 1000, 300000, METRICS(NS("task", 0)), .needs_module = true },
	{ "yield", 1280000, 12800, 320000, METRICS(NS("yield", 4)) },
	{ "blocking", 12800, 640, 3200, METRICS(US("call", 2)), .needs_module = true },
	{ "handoff", 2000, 50, 200, METRICS(LATENCY("p50", 5), LATENCY("p99", 0)),
	  .needs_module = true },
	{ "sleep", 1000, 50, 200, METRICS(LATENCY("p50", 10), LATENCY("p99", 0)),
	  .needs_module = true },
	{ "hogs", 100, 10, 100, METRICS(LATENCY("p50", 0), LATENCY("p99", 20)),
	  .needs_module = true },
	{ "backlog", 1000, 5, 100,
	  METRICS(WORST_P99("timer"), WORST_P99("descriptor"), WORST_P99("signal"),
		  WORST_P99("channel"), WORST_P99("lock"), WORST_P99("thread"),
		  WORST_P99("syscall"), { "worst", "worst ms", 1e6, 10, COST, FULL_SIZE }),
	  .excluded = BIT(FIBER) | BIT(TOKIO), .needs_module = true, .single_round = true },
	{ "parked", 100000, 1000, 20000,
	  METRICS(US("task", 0), { "bytes", "bytes/task", 1, 0, COST, FULL_SIZE }),
	  .needs_module = true },
	{ "pingpong", 500000, 1000, 100000, METRICS(NS("trip", 3)) },
	{ "pipeline", 2000000, 2000, 500000, METRICS(NS("item", 2)) },
	{ "spawn-cxx", 1000000, 1000, 300000, METRICS(NS("task", 0)), .excluded = PEERS },
	{ "join-cxx", 1000000, 1000, 300000, METRICS(NS("task", 0)), .excluded = PEERS },
	{ "pingpong-cxx", 500000, 1000, 100000, METRICS(NS("trip", 0)), .excluded = PEERS },
	{ "handle-cxx", 500000, 1000, 100000, METRICS(NS("trip", 0)), .excluded = PEERS },
	{ "pipeline-cxx", 2000000, 2000, 500000, METRICS(NS("item", 0)), .excluded = PEERS },
	{ "select", 1000000, 1000, 200000, METRICS(NS("item", 2)), .excluded = BIT(FIBER) },
	{ "mutex", 2000000, 20000, 1000000, METRICS(NS("lock", 2)) },
	{ "mutex-yield", 200000, 5000, 50000, METRICS(NS("lock", 2)) },
	{ "skynet", 1000000, 1000, 100000, METRICS(NS("leaf", 2)) },
	{ "timeout", 500000, 10000, 100000, METRICS(NS("message", 2)) },
	{ "echo", 100, 8, 30000,
	  METRICS(REQUEST_RATE(1.3), { "rate", "vs epoll", 1, 0.9, EPOLL_RATE, FULL_SIZE },
		  LATENCY("p99", 1), { "server-cpu", "cpu us/req", 1000, 0, COST, FULL_SIZE }),
	  .needs_module = true, .server = { "echo", "--connections", .has_epoll = true } },
	{ "mixed", 1000, 500, MIXED_METRICS(5), .needs_module = true,
	  .server = { "mixed", MIXED_LOAD, .open_loop_s = 10 } },
	{ "mixed-lag", 1000, 500, MIXED_METRICS(0), .needs_module = true,
	  .server = { "mixed", MIXED_LOAD, .open_loop_s = 10, .shares_cpus = true } },
	{ "crowd", 100000, 0, 20000,
	  METRICS({ "time", "us/req 1/10", 1000, 0, BOUNDED, TENTH_SIZE },
		  { "time", "us/req", 1000, 0, COST, FULL_SIZE },
		  { nullptr, "time growth", 1, MAX_GROWTH, GROWTH, FULL_SIZE },
		  { "server-bytes", "B/conn 1/10", 1, 0, BOUNDED, TENTH_SIZE },
		  { "server-bytes", "B/conn", 1, 0, COST, FULL_SIZE },
		  { nullptr, "B growth", 1, MAX_GROWTH, GROWTH, FULL_SIZE },
		  { "threads", "threads 1/10", 1, 15, BOUNDED, TENTH_SIZE },
		  { "threads", "threads", 1, 0, COST, FULL_SIZE }),
	  .excluded = ~BIT(KGO_STATIC), .needs_module = true, .single_round = true,
	  .only_if_named = true, .server = { "echo", .load = "--connections 100 --idle" } },
	{ "footprint", 1000000, 100000, 1,
	  METRICS({ "new-time", "new ns/task", 1, 0, COST, FULL_SIZE },
		  { "new-bytes", "new B/task", 1, 128, BOUNDED, FULL_SIZE },
		  { "parked-time", "park us/task", 1000, 0, COST, FULL_SIZE },
		  { "peak-bytes", "peak MB", 1e6, GO_MILLION_PARKED_MB, BOUNDED, FULL_SIZE },
		  { "idle-bytes", "idle B/task", 1, 1400, BOUNDED, FULL_SIZE },
		  { "ended-bytes", "ended B/task", 1, 300, BOUNDED, FULL_SIZE }),
	  MEMORY_ROW },
	{ "idle-io", 1000000, 100000, 1,
	  METRICS({ "idle-bytes", "idle B/task", 1, 2000, BOUNDED, FULL_SIZE }), MEMORY_ROW },
	{ "restore", 10000, 0, 1,
	  METRICS({ "start-time", "start us/task", 1000, 0, COST, FULL_SIZE },
		  { "wake-time", "wake us/task", 1000, 0, COST, FULL_SIZE },
		  { nullptr, "wake/start", 1, 1.5, GROWTH, FULL_SIZE }),
	  MEMORY_ROW },

	/* The wide table. */
	{ "spawn", TASKS(1000) },
	{ "spawn-with", TASKS(1000) },
	{ "yield", CALLERS },
	{ "id", UNSIZED, .excluded = PEERS },
	{ "lock-thread", UNSIZED },
	{ "local-get", OPERATION("keys", 16, 1) },
	{ "local-set", OPERATION("keys", 16, 1) },
	{ "procs", UNSIZED },
	{ "strerror", UNSIZED },
	{ "now", UNSIZED },
	{ "sleep", CALLERS },
	{ "timer-new", TIMERS },
	{ "timer-reset", TIMERS },
	{ "timer-stop", TIMERS },
	{ "timer-fire", TIMERS },
	{ "ticker", UNSIZED },
	{ "after", CALLERS },
	{ "after-fire", CALLERS },
	{ "wg-add", CALLERS },
	{ "wg-wait", UNSIZED },
	{ "mutex", CALLERS },
	{ "mutex-try", CALLERS },
	{ "rw-write", CALLERS },
	{ "rw-try", CALLERS },
	{ "rw-read", CALLERS },
	{ "rw-tryread", CALLERS },
	{ "rw-mixed", CALLERS },
	{ "once", CALLERS },
	{ "sem", CALLERS },
	{ "cond-idle", UNSIZED },
	{ "cond", TASKS(64) },
	{ "chan-new", OPERATION("slots", 1024, 1) },
	{ "chan-buffer", ELEMENTS },
	{ "chan-stream", ELEMENTS },
	{ "chan-handoff", ELEMENTS },
	{ "chan-deadline", ELEMENTS },
	{ "chan-shared", CALLERS },
	{ "chan-try", CALLERS },
	{ "chan-len", UNSIZED },
	{ "chan-close", TASKS(100) },
	{ "select-ready", OPERATION("cases", 16, 2) },
	{ "select-many", OPERATION("cases", 1024, 64) },
	{ "select-none", OPERATION("cases", 2, 0) },
	{ "select-send", OPERATION("cases", 2, 0) },
	{ "select-wait", OPERATION("cases", 16, 2) },
	{ "ctx-new", CALLERS },
	{ "ctx-timeout", CALLERS },
	{ "ctx-tree", OPERATION("children", 1000, 1) },
	{ "ctx-err", CALLERS },
	{ "ctx-deadline", UNSIZED },
	{ "ctx-done", CALLERS },
	{ "ctx-swap", UNSIZED, .excluded = PEERS },
	{ "hook", CALLERS },
	{ "hook-fire", UNSIZED },
	{ "group", TASKS(1000) },
	{ "group-limit", TASKS(100) },
	{ "pipe", BYTES },
	{ "tcp", BYTES },
	{ "write-some", BYTES },
	{ "writev", BYTES },
	{ "sendto", BYTES },
	{ "sendmsg", BYTES },
	{ "sendfile", BYTES },
	{ "tcp-wait", BYTES },
	{ "fd-wait", BYTES },
	{ "listen", UNSIZED, .needs_module = true },
	{ "dial", UNSIZED, .needs_module = true },
	{ "connect", UNSIZED, .needs_module = true },
	{ "signal-open", UNSIZED, .needs_module = true },
	{ "signal", UNSIZED, .needs_module = true },
	{ "stats", TASKS(100), .needs_module = true },
	{ "dump", TASKS(100), .needs_module = true },
	{ "leaks", TASKS(100), .needs_module = true },
	{ "sort", 200000, .metrics = parallel_metrics, .unit = "numbers" },
	{ "tree", 20000, .metrics = parallel_metrics, .unit = "nodes" },
	{ "pool", 6000, .metrics = parallel_metrics, .unit = "jobs" },
	/* Last, so that the threads that they create affect no other row. */
	{ "set-procs", UNSIZED },
	{ "run", 1, .metrics = thread_metrics, .unit = "", .excluded = PEERS,
	  .needs_module = true },

	/* One pthread program, under kgo run and on kernel threads. */
	{ "run-create", 5000, 100, 2000, METRICS(US("thread", 20)), PTHREAD_ROW },
	{ "run-main", 5000, 100, 2000, METRICS(US("thread", 0)), PTHREAD_ROW },
	{ "run-cond", 20000, 100, 10000, METRICS(US("trip", 10)), PTHREAD_ROW },
	{ "run-barrier", 64000, 6400, 32000, METRICS(US("wait", 10)), PTHREAD_ROW },
	{ "run-echo", 1000, 100, 30000,
	  METRICS(REQUEST_RATE(1.8), LATENCY("p99", 0),
		  { "server-cpu", "cpu us/req", 1000, 0, COST, FULL_SIZE }),
	  PTHREAD_ROW, .server = { "echo", .load = "--connections" } },
	{ "run-idle", 10000, 0, 1, METRICS({ "bytes", "bytes/thread", 1, 10, COST, FULL_SIZE }),
	  PTHREAD_ROW, .single_round = true },
	{ "run-compute", 1000000000, 0, 1, METRICS(NS("step", 0.97)), PTHREAD_ROW },
	{},
};
