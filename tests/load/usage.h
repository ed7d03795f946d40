/* SPDX-License-Identifier: MIT */
/* The CPU time and memory use of a process. Any failure exits the calling process. */
#ifndef LOAD_USAGE_H
#define LOAD_USAGE_H

#include <sys/types.h>

/* Nanoseconds of CPU time, summed over the threads of @pid. */
long usage_get_cpu_time(pid_t pid);

/* Bytes of resident memory and page tables. That includes the G table, which is mapped. */
long usage_get_memory(pid_t pid);

/* Bytes that kmalloc() has charged to any memory cgroup, including the module's. Needs root. */
long usage_get_kernel_memory(void);

/* Bytes of free memory in the system. */
long usage_get_free_memory(void);

#endif
