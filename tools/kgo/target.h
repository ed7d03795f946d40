/* SPDX-License-Identifier: MIT */
/* Reading the symbols and memory of the target process, without stopping it. */
#ifndef TOOL_TARGET_H
#define TOOL_TARGET_H

#include "symbols.h"

/*
 * The unit of the read cache. It divides the page size, so a block is readable entirely or not at
 * all. Most parked stacks fit in one block.
 */
#define BLOCK_SIZE 2048

/* A copy of @size bytes of the target's memory at @address. */
struct snapshot {
	uint64_t address, size;
	const char *bytes;
};

struct target {
	pid_t pid;
	pid_t thread; /* a live thread; the main thread may have exited */
	int memory_fd; /* /proc/PID/mem, or -1 if that file's mode denies access */
	struct symbols *symbols;
	struct snapshot snapshot; /* serves the reads that are within its range */
	uint64_t block_address; /* 0: none is cached */
	unsigned char block[BLOCK_SIZE];
};

/* Exits if process @pid has no runtime, or permission to read it is denied. */
void target_open(struct target *target, pid_t pid);
void target_close(struct target *target);

/* These return false if @address is not mapped, or the process has exited. */
bool target_read(struct target *target, uint64_t address, void *buffer, size_t size);
bool target_read_cached(struct target *target, uint64_t address, uint64_t *word);

static inline void target_drop_cache(struct target *target)
{
	target->block_address = 0;
}

#endif
