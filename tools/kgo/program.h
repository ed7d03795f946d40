/* SPDX-License-Identifier: MIT */
/* Finding the program of kgo run, and checking that the dynamic loader would preload into it. */
#ifndef TOOL_PROGRAM_H
#define TOOL_PROGRAM_H

/* The exit statuses of env(1). */
#define EXIT_RUN_FAILED 125
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

/* Returns the path of the file that a shell would execute for @name, or exits. */
char *program_find(const char *name);

/* Exits unless executing @path starts a process in which LD_PRELOAD can load this build's libkgo. */
void program_check(const char *path);

/* Reports that the file described by @subject cannot be executed because of the errno @error. */
[[noreturn]] void exit_with_exec_error(const char *subject, int error);

#endif
