/* SPDX-License-Identifier: MIT */
/* The subcommands. Each gets "kgo NAME" as argv[0], and returns the exit status. */
#ifndef TOOL_COMMANDS_H
#define TOOL_COMMANDS_H

int run_main(int argc, char **argv);
int ps_main(int argc, char **argv);
int top_main(int argc, char **argv);
int tasks_main(int argc, char **argv);
int stacks_main(int argc, char **argv);
int profile_main(int argc, char **argv);
int trace_main(int argc, char **argv);

#endif
