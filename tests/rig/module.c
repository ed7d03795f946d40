// SPDX-License-Identifier: MIT
/* Replaces the module's sources for shared memory, polling, probes, statistics and debugfs. */

#include <sys/mman.h>

#include "kmod/core/shared_memory.h"
#include "kmod/core/trace.h"
#include "kmod/debugfs.h"
#include "kmod/debugfs_show.h"
#include "kmod/mm/compact.h"
#include "kmod/mm/populate.h"
#include "kmod/mm/sharing.h"
#include "kmod/mm/stack.h"
#include "kmod/poll/poll.h"
#include "kmod/poll/reap.h"
#include "kmod/stats.h"
#include "kmod/thread_probes.h"
#include "rig.h"

extern int (*rig_module_init)(void);

const struct miscdevice *rig_device;
static struct file file;
static int memory_fd;
static char *memory;

int rig_open(void)
{
	if (!rig_device)
		rig_module_init();
	memory_fd = memfd_create("kgo", MFD_CLOEXEC);
	if (memory_fd < 0 || ftruncate(memory_fd, KGO_OFF_END))
		return -errno;
	memory = mmap(NULL, KGO_OFF_END, PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0);
	return memory == MAP_FAILED ? -errno : rig_device->fops->open(NULL, &file);
}

int rig_ioctl(unsigned long request, unsigned long arg)
{
	/* Tells ThreadSanitizer that the ioctls of the tasks on one thread are serialized. */
	static __thread int sync_variable;
	int saved_errno = errno, result;

	(void)smp_load_acquire(&sync_variable);
	result = rig_device->fops->unlocked_ioctl(&file, request, arg);
	smp_store_release(&sync_variable, 0);
	errno = saved_errno;
	return result;
}

void *kgo_memory_get(struct kgo_sched *sched, u64 offset)
{
	xa_store(&sched->memory.pages, offset >> PAGE_SHIFT, memory + (offset & -PAGE_SIZE), 0);
	return memory + offset;
}

/* Stack arenas are ordinary anonymous mappings, without guard regions. */
void *rig_mmap(void *address, size_t size, int flags, __u64 offset)
{
	bool is_g_table = offset >= KGO_OFF_GS && offset < KGO_OFF_NAMES;
	void *start;

	if (offset >= KGO_OFF_END) {
		start = mmap(address, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
		madvise(start, size, MADV_NOHUGEPAGE);
		return start;
	}
	for (size_t mapped_size = 0; is_g_table && mapped_size < size; mapped_size += PAGE_SIZE)
		kgo_memory_get(file.private_data, offset + mapped_size);
	return mmap(address, size, PROT_READ | PROT_WRITE, flags | (is_g_table ? MAP_POPULATE : 0),
		    memory_fd, offset);
}

int kgo_poll_init(struct kgo_sched *sched)
{
	INIT_LIST_HEAD(&sched->ready_polls);
	return 0;
}

#define DEFINE_STUB(type, result, name, ...) \
	type name(__VA_ARGS__) \
	{ \
		return result; \
	}

DEFINE_STUB(void, (void)0, kgo_debugfs_init, void (*get_totals)(struct kgo_totals *totals))
DEFINE_STUB(void, (void)0, kgo_debugfs_exit, void)
DEFINE_STUB(void, (void)0, kgo_debugfs_add, struct kgo_sched *sched)
DEFINE_STUB(void, (void)0, kgo_debugfs_remove, struct kgo_sched *sched)
DEFINE_STUB(void, (void)0, kgo_memory_free, struct kgo_sched *sched)
DEFINE_STUB(int, -ENODEV, kgo_memory_mmap, struct kgo_sched *sched, struct vm_area_struct *vma)
DEFINE_STUB(int, -ENODEV, kgo_stack_mmap, struct vm_area_struct *vma)
DEFINE_STUB(int, 0, kgo_stacks_init, void)
DEFINE_STUB(void, (void)0, kgo_stacks_exit, void)
DEFINE_STUB(int, 0, kgo_compactor_create, struct kgo_sched *sched)
DEFINE_STUB(void, (void)0, kgo_compactor_destroy, struct kgo_sched *sched)
DEFINE_STUB(int, 0, kgo_compact_stacks, struct kgo_sched *sched, struct file *file,
	    struct kgo_compact *request)
DEFINE_STUB(int, 0, kgo_compactor_change_rules, struct kgo_sched *sched,
	    const struct kgo_unwind_rule *rule)
DEFINE_STUB(void, (void)0, kgo_compactor_flush, struct kgo_sched *sched, struct file *file,
	    bool has_exited)
DEFINE_STUB(int, 0, kgo_recompact_stacks, struct kgo_sched *sched, struct file *file)
DEFINE_STUB(unsigned long, -ENODEV, kgo_compact_get_unmapped_area, struct file *file,
	    unsigned long address, unsigned long size, unsigned long pgoff, unsigned long flags)
DEFINE_STUB(int, 0, kgo_address_is_private, unsigned long address)
DEFINE_STUB(int, 0, kgo_populate_stacks, const struct kgo_populate *uargs)
DEFINE_STUB(int, -ENOTTY, kgo_poll_start, struct kgo_m *m, const struct kgo_poll_request *request)
DEFINE_STUB(int, -ENOTTY, kgo_poll_cancel, struct kgo_m *m)
DEFINE_STUB(bool, false, kgo_reap_ready_polls, struct kgo_p *p)
DEFINE_STUB(void, (void)0, kgo_poll_cancel_all, struct kgo_sched *sched)
DEFINE_STUB(void, (void)0, kgo_poll_free_all, struct kgo_sched *sched)
DEFINE_STUB(void, (void)0, kgo_stats_add_counts, struct kgo_sched *sched, struct kgo_counts *counts)
DEFINE_STUB(int, -ENOTTY, kgo_stats_fill_report, struct kgo_sched *sched, struct kgo_report *report)
DEFINE_STUB(int, 0, kgo_thread_probes_init, void)
DEFINE_STUB(void, (void)0, kgo_thread_probes_exit, void)
DEFINE_STUB(void, (void)0, kgo_tids_free_all, struct kgo_sched *sched)
/* The IDs are unique within the process, which suffices on the rig. */
DEFINE_STUB(int, (1 << 22) + chunk * KGO_G_CHUNK, kgo_tids_reserve, struct kgo_sched *sched,
	    unsigned long chunk)
DEFINE_STUB(int, -ENOTTY, kgo_trace_switch, struct kgo_m *m, unsigned long next)
