// SPDX-License-Identifier: MIT
/* kgo run: executes a program with libkgo-posix preloaded, so that its threads are tasks. */

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"
#include "options.h"
#include "program.h"
#include "text.h"

static void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, true))
		err(EXIT_RUN_FAILED, "cannot set %s", name);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	char ***command = state->input;

	switch (key) {
	case 'p':
		set_variable("KGO_PROCS", arg);
		return 0;
	case 's':
		set_variable("KGO_STACK_SIZE", arg);
		return 0;
	case 't':
		set_variable("KGO_MAX_THREADS", arg);
		return 0;
	case ARGP_KEY_ARGS:
		*command = state->argv + state->next;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "PROGRAM is missing");
		[[fallthrough]];
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option option_list[] = {
	{ "procs", 'p', "N", .doc = "Run N tasks in parallel (KGO_PROCS)" },
	{ "stack-size", 's', "SIZE", .doc = "The default size of a stack (KGO_STACK_SIZE)" },
	{ "max-threads", 't', "N", .doc = "Use at most N worker threads (KGO_MAX_THREADS)" },
	{},
};

static const struct argp argp = {
	.options = option_list,
	.parser = parse_option,
	.args_doc = "PROGRAM [ARG...]",
	.doc = "Run an unmodified program, with each thread that it creates as a task.\vThe exit status is the program's, or 125 if kgo failed, 126 if the program\n"
	       "cannot be run with kgo, and 127 if it was not found.",
};

/*
 * Returns the parent of this executable's directory. That is build/bin in the build tree, and
 * LIBDIR/kgo in an installation, whose BINDIR has a symbolic link.
 */
static const char *get_library_directory(void)
{
	static char path[PATH_MAX];

	if (!realpath("/proc/self/exe", path))
		err(EXIT_RUN_FAILED, "cannot find libkgo-posix: /proc/self/exe");
	return dirname(dirname(path));
}

/* The dynamic loader splits LD_PRELOAD at spaces and colons, and expands names such as $LIB. */
static void check_preload_path(const char *path)
{
	const char *special = strpbrk(path, " :$");

	if (special)
		errx(EXIT_RUN_FAILED,
		     "LD_PRELOAD cannot name %s, which contains '%c'; move kgo to another directory",
		     escape_text(path), *special);
}

[[noreturn]] static void start_runtime_and_exit(const char *library_path)
{
	void *library = dlopen(library_path, RTLD_NOW);
	int (*start)(const void *config) = library ? dlsym(library, "kgo_start") : nullptr;
	const char *(*get_message)(int error) = start ? dlsym(library, "kgo_strerror") : nullptr;
	int error;

	if (!get_message)
		errx(EXIT_RUN_FAILED, "cannot load the library: %s", escape_text(dlerror()));
	error = start(nullptr);
	if (error)
		errx(EXIT_RUN_FAILED, "%s", get_message(error));
	_exit(EXIT_SUCCESS);
}

/*
 * Exits unless a child process can start a runtime. The program would find out only at its first
 * pthread_create(), by when it may be a daemon without stderr.
 */
static void check_runtime(const char *library_path)
{
	/* An inherited SIG_IGN would discard the child's status, and must reach the program. */
	sighandler_t inherited_handler = signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	int status;

	if (!pid)
		start_runtime_and_exit(library_path);
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		err(EXIT_RUN_FAILED, "cannot run a process to test the runtime");
	if (WIFSIGNALED(status))
		errx(EXIT_RUN_FAILED, "cannot start a runtime: %s", strsignal(WTERMSIG(status)));
	if (status)
		exit(EXIT_RUN_FAILED);
	/* This also discards the SIGCHLD that is pending if the signal is blocked. */
	signal(SIGCHLD, inherited_handler);
}

static void preload_library(void)
{
	char *library_path = format_string("%s/libkgo-posix.so.1", get_library_directory()), *list;
	const char *inherited = getenv("LD_PRELOAD") ?: "";

	if (getuid() != geteuid() || getgid() != getegid())
		errx(EXIT_RUN_FAILED,
		     "the real and effective user or group IDs differ, so the dynamic loader would ignore LD_PRELOAD");
	check_preload_path(library_path);
	check_runtime(library_path);

	list = format_string("%s%s%s", library_path, *inherited ? ":" : "", inherited);
	set_variable("LD_PRELOAD", list);
	set_variable("KGO_THREADS_AS_TASKS", "1");
	free(list);
	free(library_path);
}

int run_main(int argc, char **argv)
{
	char **command, *path;
	int error;

	argp_err_exit_status = EXIT_RUN_FAILED;
	parse_options(&argp, argc, argv, &command);
	path = program_find(command[0]);
	program_check(path);
	preload_library();
	execvp(path, command);
	error = errno;
	exit_with_exec_error(escape_text(path), error);
}
