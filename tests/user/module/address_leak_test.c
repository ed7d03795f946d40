// SPDX-License-Identifier: MIT
/* Nothing that the module shows holds a kernel address. */
#include <glob.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/background_load.h"
#include "tests/support/cleanup.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/procfs.h"

#define TRACE "/sys/kernel/tracing/instances/kgo-addresses"

/* The top of the address space, in hexadecimal and in decimal, unsigned or not. */
#define ADDRESS "ff[0-9a-f]{14}|18[34][0-9]{17}|-[0-9]{10}"
/* %p prints a hash, but the record itself would hold the pointer. */
#define POINTER "field:[^;]*\\*|%p"

static void blank_line(char *text, const char *name)
{
	char *line = strstr(text, name);

	CHECK(line);
	memset(line, ' ', strcspn(line, "\n"));
}

/* Returns how many files there were. */
static size_t check_none_matches(const char *pattern, const char *expression)
{
	regex_t regex;
	glob_t paths;

	CHECK_EQ(regcomp(&regex, expression, REG_EXTENDED | REG_ICASE), 0);
	CHECK_EQ(glob(pattern, 0, nullptr, &paths), 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		char *text = read_file("%s", paths.gl_pathv[i]);
		regmatch_t match;

		CHECK(*text);
		/* A thread's last columns are registers of the program's, which may hold anything. */
		for (char *at = text;
		     strstr(paths.gl_pathv[i], "/threads") && (at = strstr(at, " 0x"));)
			memset(at, ' ', strcspn(at, "\n"));
		/* These totals add counters that earlier processes may have filled at random. */
		if (!strcmp(paths.gl_pathv[i], DEBUGFS "/stats")) {
			blank_line(text, "spawned ");
			blank_line(text, "ended ");
		}
		if (!regexec(&regex, text, 1, &match, 0))
			FAIL("%s shows %.40s", paths.gl_pathv[i], text + match.rm_so);
		free(text);
	}
	return paths.gl_pathc;
}

TEST(debugfs_shows_none)
{
	struct load *load = load_fork(nullptr);
	char pattern[64];

	load_check_progress(load);
	snprintf(pattern, sizeof(pattern), DEBUGFS "/%d/*", load_get_pid(load));
	CHECK_GE(check_none_matches(pattern, ADDRESS), 5);
	check_none_matches(DEBUGFS "/stats", ADDRESS);
	load_check_survived(load);
}

static bool remove_directory(const char *path, const char *)
{
	return !rmdir(path);
}

TEST(trace_events_show_none)
{
	cleanup_register(remove_directory, TRACE, "");
	CHECK_EQ(mkdir(TRACE, 0755), 0);
	write_file(TRACE "/buffer_size_kb", "16");
	write_file(TRACE "/events/kgo/enable", "1");
	load_check_survived(load_fork(nullptr));
	CHECK_CONTAINS(read_file(TRACE "/trace"), "kgo_m_state");
	check_none_matches(TRACE "/trace", ADDRESS);
	CHECK_GE(check_none_matches(TRACE "/events/kgo/*/format", POINTER), 9);
	cleanup_run();
}
