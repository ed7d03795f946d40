// SPDX-License-Identifier: MIT
/* Reading the symbols and memory of the target process. */

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "debugfs.h"
#include "target.h"

[[noreturn]] static void exit_with_read_error(pid_t pid)
{
	if (errno == EACCES || errno == EPERM)
		errx(EXIT_FAILURE,
		     "no permission to read the memory of process %d; run with CAP_SYS_PTRACE",
		     pid);
	if (errno == ENOENT || errno == ESRCH)
		exit_with_runtime_ended(pid);
	err(EXIT_FAILURE, "cannot read process %d", pid);
}

/* Returns the id of the manager thread, which exists as long as the runtime, or else @pid. */
static pid_t find_manager_thread(pid_t pid)
{
	thread_vector threads = {};
	pid_t manager = pid;

	read_threads(pid, &threads);
	vector_for_each(thread, &threads) {
		if (!strcmp(thread->state, THREAD_UNSCHEDULED)) {
			manager = thread->tid;
			break;
		}
	}
	free(threads.items);
	return manager;
}

static int open_memory(pid_t thread)
{
	char *path = format_string("/proc/%d/mem", thread);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	free(path);
	return fd;
}

void target_open(struct target *target, pid_t pid)
{
	char *program = format_string("/proc/%d/exe", pid);

	require_runtime(pid);
	target->pid = pid;
	target->snapshot = (struct snapshot){};
	target->thread = access(program, F_OK) ? find_manager_thread(pid) : pid;
	target->symbols = symbols_open(target->thread);
	if (!target->symbols)
		exit_with_read_error(pid);
	target->memory_fd = open_memory(target->thread);
	target_drop_cache(target);
	free(program);
}

void target_close(struct target *target)
{
	symbols_close(target->symbols);
	if (target->memory_fd >= 0)
		close(target->memory_fd);
}

static bool read_snapshot(const struct snapshot *snapshot, uint64_t address, void *buffer,
			  size_t size)
{
	uint64_t offset = address - snapshot->address;

	if (offset >= snapshot->size || size > snapshot->size - offset)
		return false;
	memcpy(buffer, snapshot->bytes + offset, size);
	return true;
}

bool target_read(struct target *target, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)address, size };
	ssize_t length;

	if (read_snapshot(&target->snapshot, address, buffer, size))
		return true;
	/* Unlike process_vm_readv(), this does not restore a compacted stack. */
	if (target->memory_fd >= 0)
		return pread(target->memory_fd, buffer, size, address) == (ssize_t)size;
	length = process_vm_readv(target->thread, &local, 1, &remote, 1, 0);
	if (length < 0 && errno != EFAULT && errno != ESRCH)
		exit_with_read_error(target->pid);
	return length == (ssize_t)size;
}

bool target_read_cached(struct target *target, uint64_t address, uint64_t *word)
{
	uint64_t offset = address % BLOCK_SIZE, start = address - offset;

	if (read_snapshot(&target->snapshot, address, word, sizeof(*word)))
		return true;
	if (!start || offset > BLOCK_SIZE - sizeof(*word))
		return target_read(target, address, word, sizeof(*word));
	if (start != target->block_address)
		target->block_address =
			target_read(target, start, target->block, BLOCK_SIZE) ? start : 0;
	if (target->block_address)
		memcpy(word, target->block + offset, sizeof(*word));
	return target->block_address;
}
