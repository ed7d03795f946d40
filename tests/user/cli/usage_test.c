// SPDX-License-Identifier: MIT
/* The kgo command's arguments and errors, and how it prints names. */
#include <kgo.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/cli.h"
#include "tests/support/cli_json.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/target_process.h"
#include "tests/support/tasks.h"
#include "uapi/abi.h"

#define NOBODY 65534

TEST(help_lists_the_commands_and_their_options)
{
	CHECK_CONTAINS(KGO_OUTPUT("--help"), "\n  profile ");
	CHECK_CONTAINS(KGO_OUTPUT("help", "Stacks"), "--waiting=TIME");
}

TEST(bad_arguments_are_named)
{
	check_refusal(KGO("pss\033"), 2, "no command 'pss\\x1b'");
	check_refusal(KGO("stacks"), 2, "which process?");
	check_refusal(KGO("tasks", "12x"), 2, "PID: '12x' is not a number");
	check_refusal(KGO("stacks", "-w", "1h30", "1"), 2, "--waiting: '1h30' is not a duration");
	check_refusal(KGO("profile", "--on", "locks,s", "1"), 2, "'s' is not one of locks, ");
}

TEST(a_wrong_process_is_explained)
{
	struct target target = target_start(1, receive_forever);
	long tid;

	WAIT_UNTIL(target_count_in_tasks(target, "chan receive"));
	tid = atol(strchr(read_file(DEBUGFS "/%d/threads", target.pid), '\n'));
	check_refusal(KGO("stacks", "2147483647"), 1, "there is no process 2147483647; 'kgo ps'");
	check_refusal(KGO("top", format_string("%d", getpid())), 1,
		      ") has no kgo runtime; 'kgo ps'");
	check_refusal(KGO("tasks", format_string("%ld", tid)), 1,
		      format_string("is a thread; give the id of its process, %d", target.pid));
	CHECK_EQ(unshare(CLONE_NEWPID), 0);
	check_refusal(KGO("tasks", target.id), 1, "run outside the container");
}

TEST(a_missing_debugfs_or_module_is_explained)
{
	CHECK_EQ(unshare(CLONE_NEWNS), 0);
	CHECK_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
	CHECK_EQ(umount2("/sys/kernel/debug", MNT_DETACH), 0);
	check_refusal(KGO("ps"), 1, "debugfs is not mounted; mount it with 'mount -t debugfs ");
	CHECK_EQ(mount("none", "/sys/module", "tmpfs", 0, nullptr), 0);
	check_refusal(KGO("ps"), 1, "module is not loaded; load it with 'modprobe kgo'");
}

TEST(a_missing_permission_is_explained)
{
	struct target target = target_start(1, receive_forever);

	CHECK_EQ(prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE), 0);
	check_refusal(KGO("stacks", target.id), 1, "; run with CAP_SYS_PTRACE");
	CHECK_EQ(setuid(NOBODY), 0);
	check_refusal(KGO("ps"), 1, "no permission to read " DEBUGFS "; run as root");
}

static void wait_an_hour_ago(void *)
{
	static uint64_t old_id;

	if (!old_id) {
		old_id = kgo_id();
		spawn_named("Young", wait_an_hour_ago, nullptr);
	} else {
		struct kgo_g *old = target_find_g(old_id);

		while (old->state != KGO_G_WAITING)
			kgo_yield();
		old->since -= 3601 * KGO_SEC / KGO_COARSE_NS;
	}
	receive_forever(nullptr);
}

static int count_rows(const char *table)
{
	return count_substrings(table, "\n") - 1;
}

TEST(tasks_are_filtered_by_waiting_time_as_people_type_it)
{
	struct target target = target_start(1, wait_an_hour_ago);
	json_object *young;

	WAIT_UNTIL(target_count_in_tasks(target, "chan receive") == 2);
	CHECK_CONTAINS(KGO_OUTPUT("tasks", "-w", " 59.5 Min ", target.id), "chan receive  1h0");
	CHECK_EQ(count_rows(KGO_OUTPUT("tasks", "--waiting=3000", target.id)), 1);
	CHECK_EQ(count_rows(KGO_OUTPUT("tasks", "-w", "1H 30m", target.id)), 0);

	young = KGO_JSON("tasks", "--name", "yOUN", target.id);
	CHECK_EQ(json_object_array_length(young), 1);
	young = find_element(young, "name", "Young");
	CHECK_STREQ(get_string(young, "reason"), "chan receive");
	CHECK_STREQ(get_string(young, "function"), "wait_an_hour_ago");
	CHECK_STREQ(get_string(young, "spawned_by"), "spawn_named");
}

TEST(a_task_without_a_name_has_a_priority)
{
	struct target target = target_start(1, receive_forever);

	WAIT_UNTIL(target_count_in_tasks(target, "\t\tnormal\n") == 1);
	find_element(KGO_JSON("tasks", target.id), "priority", "normal");
}

#define ODD_NAME "a\n1\t\033[2J\"\\ \xff\xc2\x9b\u202e \u00e9\u4e16\xe4"
#define ODD_PREFIX "a\\x0a1\\x09\\x1b[2J\"\\x5c \\xff\\xc2\\x9b\\xe2\\x80\\xae "
#define ODD_IN_UTF8 ODD_PREFIX "\u00e9\u4e16\\xe4"
#define ODD_IN_ASCII ODD_PREFIX "\\xc3\\xa9\\xe4\\xb8\\x96\\xe4"

static void spawn_oddly_named(void *)
{
	spawn_named(ODD_NAME, receive_forever, nullptr);
}

TEST(names_stay_text)
{
	struct target target;
	json_object *row;

	CHECK_EQ(prctl(PR_SET_NAME, "p\n\033[m\xff\""), 0);
	target = target_start(3, spawn_oddly_named);
	WAIT_UNTIL(target_count_in_tasks(target, "chan receive") == 1);

	setenv("LC_ALL", "C.UTF-8", 1);
	CHECK_CONTAINS(KGO_OUTPUT("stacks", target.id), " \"" ODD_IN_UTF8 "\"\n");
	setenv("LC_ALL", "C", 1);
	CHECK_CONTAINS(KGO_OUTPUT("tasks", target.id), "  " ODD_IN_ASCII "\n");
	find_element(KGO_JSON("tasks", target.id), "name", ODD_IN_UTF8);

	row = find_element(KGO_JSON("ps"), "pid", target.id);
	CHECK_STREQ(get_string(row, "command"), "p\\x0a\\x1b[m\\xff\"");
	CHECK_EQ(get_number(row, "procs"), 3);
	CHECK_EQ(get_number(row, "tasks_waiting"), 1);
}
