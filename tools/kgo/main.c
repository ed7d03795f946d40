// SPDX-License-Identifier: MIT
/* kgo: runs and inspects kgo programs. Documentation/tool.rst is its reference. */

#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "options.h"
#include "text.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", run_main, "Run an unmodified program, with its threads as tasks" },
	{ "ps", ps_main, "List the processes that use kgo" },
	{ "top", top_main, "Watch their Ps, queues and waiting times" },
	{ "tasks", tasks_main, "List the tasks of a process" },
	{ "stacks", stacks_main, "Show the stack of every task, with identical ones grouped" },
	{ "profile", profile_main, "Sample where tasks wait and block, for a flame graph" },
	{ "trace", trace_main, "Record a timeline for Perfetto or speedscope" },
};

static void print_help(FILE *out)
{
	fputs("Usage: kgo run [OPTION...] PROGRAM [ARG...]\n"
	      "  or:  kgo COMMAND [OPTION...] [PID]\n"
	      "Run a program on kgo, or inspect running ones. All but 'run' need root.\n\n",
	      out);
	for (size_t i = 0; i < countof(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
	fputs("\n'kgo COMMAND --help' describes a command.\n", out);
}

static int run_command(const char *name, int argc, char **argv)
{
	static char title[32];

	for (size_t i = 0; i < countof(commands); i++) {
		if (strcasecmp(name, commands[i].name))
			continue;
		snprintf(title, sizeof(title), "kgo %s", commands[i].name);
		argv[0] = title;
		return commands[i].run(argc, argv);
	}
	errx(EXIT_USAGE, "there is no command '%s'; 'kgo --help' lists them", escape_text(name));
}

static bool is_help_argument(const char *argument)
{
	return !strcasecmp(argument, "help") || !strcmp(argument, "--help") ||
	       !strcmp(argument, "-h");
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	text_use_locale("");
	argp_err_exit_status = EXIT_USAGE;
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!is_help_argument(argv[1]))
		status = run_command(argv[1], argc - 1, argv + 1);
	else if (argc > 2)
		status = run_command(argv[2], 2, (char *[]){ nullptr, "--help", nullptr });
	else
		print_help(stdout);
	flush_output();
	return status;
}
