// SPDX-License-Identifier: MIT
#include "compaction.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device_mappings.h"
#include "harness.h"
#include "polling.h"
#include "uapi/abi.h"
#include "uapi/atomic.h"

/* They are found once, so a test must not restart its runtime. */
static int device;
static char *g_table;

static void map_g_table(void)
{
	device = find_device_fd(getpid());
	g_table =
		mmap(nullptr, KGO_G_CHUNK * KGO_G_SIZE, PROT_READ, MAP_SHARED, device, KGO_OFF_GS);
	CHECK_NE(g_table, MAP_FAILED);
}

static long submit_request(struct kgo_compact *request)
{
	CHECK_EQ(ioctl(device, KGO_IOC_COMPACT, request), 0);
	request->count = 0;
	return __builtin_popcountll(request->freed_mask);
}

long compact_stacks(unsigned int state_mask, uint32_t flags)
{
	struct kgo_compact request = { .flags = flags };
	long freed_count = 0;

	if (!g_table)
		map_g_table();
	for (uint32_t index = 1; index < KGO_G_CHUNK; index++) {
		struct kgo_g *g = (struct kgo_g *)(g_table + index * KGO_G_SIZE);

		if (state_mask >> kgo_load(g->state) & 1)
			request.gs[request.count++] = index;
		if (request.count == KGO_COMPACT_BATCH)
			freed_count += submit_request(&request);
	}
	return freed_count + submit_request(&request);
}

long compact_waiting_stacks(void)
{
	return compact_stacks(1 << KGO_G_WAITING, 0);
}

void wait_until_compacted(long count)
{
	WAIT_UNTIL(compact_waiting_stacks() == count);
}

bool is_page_mapped(const volatile void *address)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	CHECK_EQ(pread(fd, &entry, sizeof(entry),
		       (uintptr_t)address / getpagesize() * sizeof(entry)),
		 sizeof(entry));
	close(fd);
	return entry >> 63;
}
