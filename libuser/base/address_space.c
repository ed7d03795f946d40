// SPDX-License-Identifier: MIT
/* Detects whether address space that is reserved, and never touched, has a cost. */

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/address_space.h"
#include "base/sanitizer.h"

/* Two million stacks of 8 MiB. It needs more than 44 address bits. */
constexpr size_t PROBE_SIZE = 16UL << 40;

static bool resource_is_limited(int resource)
{
	struct rlimit limit;

	return !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

static bool overcommit_is_strict(void)
{
	int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
	char mode;
	bool is_strict;

	if (fd < 0)
		return false;
	is_strict = read(fd, &mode, 1) == 1 && mode == '2';
	close(fd);
	return is_strict;
}

/* This also fails if mlockall(MCL_FUTURE) charges each mapping to RLIMIT_MEMLOCK. */
static bool can_reserve(size_t size)
{
	void *start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return start != MAP_FAILED && !munmap(start, size);
}

/* A sanitizer confines the process to a few regions, and shadows each mapping. May set errno. */
bool address_space_is_scarce(void)
{
	return sanitizer_is_active() || resource_is_limited(RLIMIT_AS) ||
	       resource_is_limited(RLIMIT_DATA) || overcommit_is_strict() ||
	       !can_reserve(PROBE_SIZE);
}
