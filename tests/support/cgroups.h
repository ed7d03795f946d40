/* SPDX-License-Identifier: MIT */
/* Control groups, each identified by the path of its directory. cleanup_run() removes them. */
#ifndef KGO_TEST_CGROUPS_H
#define KGO_TEST_CGROUPS_H

#include <sys/types.h>

/* Creates a version 2 cgroup with @controller enabled, unless that is NULL. Returns its path. */
const char *cgroup_create(const char *controller);

/* Creates the cgroup @path, in a hierarchy of either version. */
void cgroup_create_at(const char *path);

/* Writes @value to the control file @file of @cgroup. */
void cgroup_set(const char *cgroup, const char *file, const char *value);

/* Sets memory.max of @cgroup to @size bytes more than it uses. */
void cgroup_set_memory_headroom(const char *cgroup, size_t size);

/* Moves process @pid, or the calling process if @pid is 0, into @cgroup. */
void cgroup_enter(const char *cgroup, pid_t pid);

/* Returns the value of the key @name in @file of @cgroup, or its only value if @name is NULL. */
long cgroup_get(const char *cgroup, const char *file, const char *name);

#endif
