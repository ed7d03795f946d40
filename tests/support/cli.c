// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "harness.h"
#include "process.h"
#include "string_utils.h"

/* @program is a descriptor of the executable. */
static struct command start_executable(int program, const char *const *argv)
{
	struct command command = {
		.out_fd = memfd_create("out", MFD_CLOEXEC),
		.err_fd = memfd_create("err", MFD_CLOEXEC),
	};

	CHECK_GT(program, 0);
	command.pid = fork();
	CHECK_GE(command.pid, 0);
	if (command.pid)
		return command;
	dup2(command.out_fd, STDOUT_FILENO);
	dup2(command.err_fd, STDERR_FILENO);
	fexecve(program, (char *const *)argv, environ);
	FAIL("cannot run %s: %m", argv[0]);
}

struct command command_start(const char *const *argv)
{
	/* The executable stays open, since a test may drop the privileges to open it again. */
	static int program;

	program = program ?: open(get_build_path("bin/kgo"), O_RDONLY | O_CLOEXEC);
	return start_executable(program, argv);
}

struct command command_start_program(const char *path, const char *const *argv)
{
	return start_executable(open(path, O_RDONLY | O_CLOEXEC), argv);
}

static char *read_contents(int fd)
{
	struct stat status;
	char *text;

	CHECK_EQ(fstat(fd, &status), 0);
	text = calloc(status.st_size + 1, 1);
	CHECK_EQ(pread(fd, text, status.st_size, 0), status.st_size);
	return text;
}

char *command_peek_output(const struct command *command)
{
	return read_contents(command->out_fd);
}

struct command command_finish(struct command command)
{
	int status = wait_process(command.pid);

	command.out = read_contents(command.out_fd);
	command.err = read_contents(command.err_fd);
	close(command.out_fd);
	close(command.err_fd);
	if (!WIFEXITED(status))
		FAIL("kgo was killed by signal %d: %s", WTERMSIG(status), command.err);
	command.status = WEXITSTATUS(status);
	return command;
}

char *command_get_output(struct command command)
{
	if (command.status)
		FAIL("kgo exited with %d: %s", command.status, command.err);
	return command.out;
}

void check_refusal(struct command command, int status, const char *message)
{
	CHECK_CONTAINS(command.err, message);
	CHECK_EQ(command.status, status);
	CHECK_STREQ(command.out, "");
}
