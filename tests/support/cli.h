/* SPDX-License-Identifier: MIT */
/* Running the kgo command, with its output captured. */
#ifndef KGO_TEST_CLI_H
#define KGO_TEST_CLI_H

#include <sys/types.h>

struct command {
	pid_t pid;
	int out_fd, err_fd;
	int status; /* exit status; termination by a signal fails the test */
	char *out, *err;
};

/* KGO() runs kgo with the given arguments until it exits. KGO_START() does not wait. */
#define KGO(...) command_finish(KGO_START(__VA_ARGS__))
#define KGO_START(...) command_start((const char *[]){ "kgo", ##__VA_ARGS__, nullptr })

/* Runs kgo with the given arguments, checks that it exits with status 0, and returns its stdout. */
#define KGO_OUTPUT(...) command_get_output(KGO(__VA_ARGS__))

struct command command_start(const char *const *argv);

/* Like command_start(), for the executable @path instead of kgo. */
struct command command_start_program(const char *path, const char *const *argv);

/* Waits for @command to exit. Returns it with status, out and err set. */
struct command command_finish(struct command command);

/* Checks that the finished @command exited with status 0, and returns its stdout. */
char *command_get_output(struct command command);

/* Returns what @command, which may still be running, has written to stdout. */
char *command_peek_output(const struct command *command);

/* Checks that the finished @command exited with @status, with @message in stderr and no stdout. */
void check_refusal(struct command command, int status, const char *message);

#endif
