// SPDX-License-Identifier: MIT
#include "server_program.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "file_io.h"
#include "harness.h"
#include "polling.h"
#include "process.h"
#include "sockets.h"
#include "string_utils.h"

#define MAX_ARGUMENTS 32

bool is_full_size(void)
{
	return getenv("KGO_TEST_FULL_SIZE");
}

int get_kernel_thread_limit(int task_count)
{
	return is_full_size() ? 20 : task_count / 2;
}

void set_file_limit(int count)
{
	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, count }), 0);
}

struct server *server_create(void)
{
	struct server *server = calloc(1, sizeof(*server));
	int fd = open_bound_socket(AF_INET, SOCK_STREAM);

	server->uses_kgo = !getenv("KGO_TEST_KERNEL_THREADS");
	server->port = get_local_port(fd);
	close(fd);
	return server;
}

int server_connect(const struct server *server)
{
	const struct sockaddr_in address = { AF_INET, htons(server->port),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	CHECK_GE(fd, 0);
	if (!connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		return fd;
	CHECK_EQ(errno, ECONNREFUSED);
	close(fd);
	return -1;
}

/* A probe by connect() could be given the server's port as its own, and connect to itself. */
static bool is_listening(struct server *server)
{
	siginfo_t child = {};

	CHECK_EQ(waitid(P_PID, server->command.pid, &child, WEXITED | WNOHANG | WNOWAIT), 0);
	if (child.si_pid)
		FAIL("the server has exited: %s", command_finish(server->command).err);
	return strstr(read_file("/proc/net/tcp"),
		      format_string("0100007F:%04X 00000000:0000 0A", server->port));
}

void server_start(struct server *server, const char *const *argv)
{
	const char *kgo_argv[MAX_ARGUMENTS] = { "kgo", "run" };

	for (int i = 0; argv[i]; i++) {
		CHECK_LT(i + 3, MAX_ARGUMENTS);
		kgo_argv[i + 2] = argv[i];
	}
	server->command =
		server->uses_kgo ? command_start(kgo_argv) : command_start_program(argv[0], argv);
	WAIT_UNTIL_TIMEOUT(60 * KGO_SEC, is_listening(server));
}

long server_count_threads(const struct server *server)
{
	return extract_value(read_file("/proc/%d/status", server->command.pid), "Threads");
}

void server_report(const struct server *server, const char *operations, long count,
		   kgo_time start_time)
{
	long rate = count * KGO_SEC / (kgo_now() - start_time);

	if (is_full_size())
		printf("%s: %ld %s/s, %ld kernel threads\n",
		       server->uses_kgo ? "kgo run" : "threads", rate, operations,
		       server_count_threads(server));
}

int server_stop(struct server *server)
{
	CHECK_EQ(kill(server->command.pid, SIGTERM), 0);
	return wait_process(server->command.pid);
}
