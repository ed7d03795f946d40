/* SPDX-License-Identifier: MIT */
/* Running a third-party server on loopback, under kgo run or on kernel threads. */
#ifndef KGO_TEST_SERVER_PROGRAM_H
#define KGO_TEST_SERVER_PROGRAM_H

#include <kgo.h>

#include "cli.h"

/* In seconds, for the full size in an emulated guest. */
#define PROGRAM_TEST_TIMEOUT 400

struct server {
	struct command command;
	bool uses_kgo;
	int port;
};

/* Returns whether KGO_TEST_FULL_SIZE is set, as by make test-programs. */
bool is_full_size(void);

/*
 * Returns the number of kernel threads below which @task_count waiting tasks must stay. In the suite
 * it is generous, since on a guest that stalls, preemptions and page faults add workers.
 */
int get_kernel_thread_limit(int task_count);

/* Raises RLIMIT_NOFILE to @count, for the caller and the servers that it starts. */
void set_file_limit(int count);

/* Returns a server with a free port. It will use kgo unless KGO_TEST_KERNEL_THREADS is set. */
struct server *server_create(void);

/* Executes @argv, and waits until it listens on @server->port of 127.0.0.1. */
void server_start(struct server *server, const char *const *argv);

/* Returns a socket that is connected to @server, or -1 if the server does not listen. */
int server_connect(const struct server *server);

long server_count_threads(const struct server *server);

/*
 * At full size, prints the kernel threads of @server, and the rate of the @count @operations
 * since @start_time.
 */
void server_report(const struct server *server, const char *operations, long count,
		   kgo_time start_time);

/* Sends SIGTERM, and returns the status in the format of waitpid(). */
int server_stop(struct server *server);

#endif
