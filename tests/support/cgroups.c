// SPDX-License-Identifier: MIT
#include "cgroups.h"

#include <kgo.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cleanup.h"
#include "file_io.h"
#include "harness.h"
#include "string_utils.h"
#include "timing.h"

#define ROOT "/sys/fs/cgroup"
#define CONTROLLERS ROOT "/cgroup.subtree_control"

/* Retries on EBUSY: a cgroup still counts a thread for a short time after waitpid() returns. */
static bool remove_cgroup(const char *path, const char *)
{
	kgo_time end = get_scaled_deadline(10 * KGO_SEC);

	while (rmdir(path) && errno == EBUSY && kgo_now() < end)
		usleep(1000);
	return access(path, F_OK);
}

static void enable_controller(const char *controller)
{
	char on[32], off[32], *list, *cursor, *name;

	cleanup_begin();
	list = read_file(CONTROLLERS);
	cursor = list;
	while ((name = strsep(&cursor, "\n ")) && strcmp(name, controller))
		continue;
	snprintf(on, sizeof(on), "+%s", controller);
	snprintf(off, sizeof(off), "-%s", controller);
	if (!name)
		change_setting(CONTROLLERS, on, off);
	free(list);
}

void cgroup_create_at(const char *path)
{
	cleanup_register(remove_cgroup, path, "");
	CHECK_EQ(mkdir(path, 0755), 0);
}

const char *cgroup_create(const char *controller)
{
	static int count;
	char *path;

	CHECK_GT(asprintf(&path, ROOT "/kgo-%d-%d", getpid(), count++), 0);
	if (controller)
		enable_controller(controller);
	cgroup_create_at(path);
	return path;
}

void cgroup_set(const char *cgroup, const char *file, const char *value)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", cgroup, file);
	write_file(path, value);
}

void cgroup_enter(const char *cgroup, pid_t pid)
{
	char number[16];

	snprintf(number, sizeof(number), "%d", pid);
	cgroup_set(cgroup, "cgroup.procs", number);
}

long cgroup_get(const char *cgroup, const char *file, const char *name)
{
	char *text = read_file("%s/%s", cgroup, file);
	long value = atol(text);

	if (name)
		return extract_value(text, name);
	free(text);
	return value;
}

void cgroup_set_memory_headroom(const char *cgroup, size_t size)
{
	cgroup_set(cgroup, "memory.max",
		   format_string("%zu", cgroup_get(cgroup, "memory.current", nullptr) + size));
}
