/* SPDX-License-Identifier: MIT */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include <sys/types.h>

#define TIME_LIMIT_S 1800
#define MAX_METRICS 8
#define MAX_ROUNDS 99
#define MAX_CONFIGURATIONS 32
#define MAX_SELECTED_ROWS 64
#define MAX_COMMAND 4096
#define MAX_OUTPUT 16384
#define EXIT_USAGE 2

enum implementation {
	KGO_STATIC,
	KGO_SHARED,
	KGO_SHARED_TLS, /* the static build, with kgo_config.shared_tls */
	GO,
	FIBER,
	TOKIO,
	EPOLL,
	KGO_RUN, /* the pthread program under kgo run */
	THREADS, /* the same program on kernel threads */
	IMPLEMENTATION_COUNT
};

/* Sets of implementations are bit masks. */
#define BIT(implementation) (1 << (implementation))
#define KGO_BUILDS (BIT(KGO_STATIC) | BIT(KGO_SHARED))
#define PEERS (BIT(GO) | BIT(FIBER) | BIT(TOKIO))
#define PTHREAD_RUNS (BIT(KGO_RUN) | BIT(THREADS))

enum metric_kind {
	COST, /* lower is better; compared with the best peer */
	RATE, /* higher is better; compared with Go, or with kernel threads */
	EPOLL_RATE, /* higher is better; compared with the epoll server */
	BOUNDED, /* a cost whose target is an upper limit */
	GROWTH, /* the previous metric divided by the one before it; the target is an upper limit */
	SPEEDUP, /* the inverse of GROWTH; the target is a lower limit */
};

/* How a program is run to obtain a metric. Each mode is a separate process, run in this order. */
enum run_mode {
	TENTH_SIZE,
	FULL_SIZE,
	/* The wide table: the caller, and the number of Ps. */
	TASK_1P,
	TASK_2P,
	TASK_4P,
	THREAD_1P,
	THREAD_2P,
	THREAD_4P,
	RUN_MODE_COUNT
};

/**
 * struct metric - one line of the report
 * @key: the word that precedes the value in a program's output; null for NAME/SIZE
 * @label: its name in the report
 * @divisor: converts the program's unit to the report's
 * @target: the required ratio to the peer, or a limit, according to @kind; 0 for none
 * @kind: how it is computed and compared
 * @mode: the run that prints it
 */
struct metric {
	const char *key;
	const char *label;
	double divisor;
	double target;
	enum metric_kind kind;
	enum run_mode mode;
};

/**
 * struct row - a benchmark that W= can select
 * @name: its name in every program
 * @large: the large size
 * @small: the small size; 0 if there is only one size
 * @min_operations: a smaller size is repeated until this many operations have been timed; with a
 *	server in a closed loop, the number of requests
 * @metrics: ends with a null label
 * @unit: what the size counts; set for exactly the rows of the wide table
 * @excluded: the implementations that lack it
 * @needs_module: the rig cannot run it
 * @single_round: ignore the number of rounds
 * @only_if_named: it takes too long to run by default
 * @uses_pthreads: it is in the second table, whose implementations are PTHREAD_RUNS
 * @server: zero, unless the implementations are servers
 * @server.mode: the servers' first argument
 * @server.load: the client's options, of which the last takes the size
 * @server.open_loop_s: if not 0, the size is a request rate per server CPU, held for these seconds
 * @server.has_epoll: the epoll server runs too
 * @server.shares_cpus: the client runs on the server's CPUs
 */
struct row {
	const char *name;
	long large;
	long small;
	long min_operations;
	const struct metric *metrics;
	const char *unit;
	unsigned int excluded;
	bool needs_module;
	bool single_round;
	bool only_if_named;
	bool uses_pthreads;
	struct {
		const char *mode;
		const char *load;
		int open_loop_s;
		bool has_epoll;
		bool shares_cpus;
	} server;
};

struct configuration {
	enum implementation implementation;
	const char *setting; /* null for the default */
};

/* One row at one size, and its results. */
struct trial {
	const struct row *row;
	long size;
	long repeats;
	double values[MAX_CONFIGURATIONS][MAX_METRICS][MAX_ROUNDS];
};

/* Trials that run in the same processes: one workload, or all the rows of the wide table. */
struct batch {
	struct trial *trials;
	int trial_count;
	int round_count;
	struct configuration configurations[MAX_CONFIGURATIONS];
	int configuration_count;
};

extern struct options {
	int rounds;
	double scale;
	bool small, large;
	bool rig; /* the kgo programs in the driver's directory were built on the rig */
	bool wide;
	unsigned int implementations; /* the columns of the report */
	const char *selected[MAX_SELECTED_ROWS];
	int selected_count;
} options;

/* Ends with a null name. */
extern const struct row rows[];

extern const struct implementation_info {
	const char *title, *program, *server;
	const char *settings[9]; /* those that are tried with --rig; ends with null */
} implementations[IMPLEMENTATION_COUNT];

static inline bool has_implementation(const struct row *row, enum implementation implementation)
{
	if (implementation == KGO_SHARED_TLS && row->server.mode)
		return false;
	return implementation == EPOLL ? row->server.has_epoll :
					 !(row->excluded & BIT(implementation));
}

/*
 * Each function that returns a program's output returns null after printing an error. The output
 * is valid until the next such call.
 */
[[gnu::format(printf, 1, 2)]] char *program_run(const char *format, ...);
[[gnu::format(printf, 2, 3)]] char *program_start(pid_t *pid, const char *format, ...);
bool program_stop(pid_t pid, const char *name);

void threads_start_sampling(pid_t pid);
long threads_stop_sampling(void);

int server_count_cpus(void);
const char *server_run(enum implementation implementation, const struct row *row, long size,
		       int round);

bool batch_run(struct batch *batch);
const char *get_version(enum implementation implementation);

/* Runs and reports the selected rows. Returns whether every program succeeded. */
bool run_trials(void);

void report_print_header(void);
void report_print_trial(const struct batch *batch, struct trial *trial);
void report_print_failure(const struct trial *trial);
void report_print_summary(void);

#endif
