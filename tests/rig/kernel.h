/* SPDX-License-Identifier: MIT */
/* Included before each of the module's sources, as a replacement for all kernel headers. */
#ifndef RIG_KERNEL_H
#define RIG_KERNEL_H

#include "threads.h"

/* Replaces kmod/core/compat.h, by defining its include guard. */
#define _KGO_CORE_COMPAT_H
#define kgo_current_has_children() false
#define kgo_current_has_io_uring_requests() false
#define kgo_current_has_pkeys() false
#define kgo_current_is_dequeued() false
#define kgo_current_is_frozen_by_cgroup() false
#define kgo_regs_get_link_register(regs) 0
#define kgo_regs_in_restart(regs) false

/* Memory */

#define PAGE_SHIFT 12
#define PAGE_SIZE (1UL << PAGE_SHIFT)
#define offset_in_page(address) ((unsigned long)(address) % PAGE_SIZE)
#define page_address(page) ((void *)(page))
#define kzalloc(size, gfp) memset(aligned_alloc(64, ((size) + 63) & -64), 0, size)
#define kcalloc(n, size, gfp) calloc(n, size)
#define kfree free
#define copy_from_user(to, from, size) (!memcpy(to, from, size))
#define copy_to_user copy_from_user
#define get_user(value, from) ((value) = *(from), 0)

/* A flat array with a slot for every page of the G table. Indexes are not reused. */
struct xarray {
	void **slots;
	u32 allocated;
};

#define RIG_XARRAY_SLOTS (1 << 20)
#define xa_init_flags(xa, flags) ((xa)->slots = calloc(RIG_XARRAY_SLOTS, sizeof(void *)))
#define xa_destroy(xa) free((xa)->slots)
#define xa_load(xa, index) smp_load_acquire(&(xa)->slots[index])
#define xa_store(xa, index, entry, gfp) smp_store_release(&(xa)->slots[index], entry)
#define xa_erase(xa, index) xa_store(xa, index, NULL, 0)
/* Only a probe, of which the rig has none, takes the lock or iterates. */
#define xa_lock(xa)
#define xa_unlock(xa)
#define xa_for_each(xa, index, entry) \
	for (index = 0; index < RIG_XARRAY_SLOTS && (entry = xa_load(xa, index)); index++)
#define xa_alloc(xa, id, entry, limit, gfp) \
	(*(id) = __atomic_fetch_add(&(xa)->allocated, 1, __ATOMIC_RELAXED), 0)

struct kref {
	int count;
};

#define kref_init(ref) ((ref)->count = 1)
#define kref_get(ref) __atomic_fetch_add(&(ref)->count, 1, __ATOMIC_RELAXED)
#define kref_put(ref, release) \
	(__atomic_sub_fetch(&(ref)->count, 1, __ATOMIC_ACQ_REL) ? (void)0 : release(ref))

/* The device */

typedef void *fl_owner_t;
struct inode;
struct seq_file;

struct file {
	void *private_data;
};

struct vm_area_struct {
	unsigned long vm_pgoff;
};

struct file_operations {
	void *owner;
	int (*open)(struct inode *inode, struct file *file);
	int (*flush)(struct file *file, fl_owner_t owner);
	int (*release)(struct inode *inode, struct file *file);
	long (*unlocked_ioctl)(struct file *file, unsigned int cmd, unsigned long arg);
	int (*mmap)(struct file *file, struct vm_area_struct *vma);
	unsigned long (*get_unmapped_area)(struct file *file, unsigned long address,
					   unsigned long size, unsigned long pgoff,
					   unsigned long flags);
};

struct miscdevice {
	int minor, mode;
	const char *name;
	const struct file_operations *fops;
};

extern const struct miscdevice *rig_device;

#define THIS_MODULE NULL
#define MISC_DYNAMIC_MINOR 0
#define misc_register(device) (rig_device = (device), 0)
#define nonseekable_open(inode, file) 0
#define module_init(function) int (*rig_module_init)(void) = function
#define module_exit(function) void (*rig_module_exit)(void) = function

/* Stubs. No signal is sent, and dead Ms are never reaped. */

struct percpu_counter {
};
struct work_struct;
struct pt_regs;

typedef struct {
	struct {
		int u_flags;
	} node;
} call_single_data_t;

#define CSD_FLAG_LOCK 0
#define INIT_CSD(csd, function, arg) ((void)function)
#define DECLARE_WORK(name, function) void *name __attribute__((unused)) = function
#define alloc_workqueue(...) ((void *)1)
#define signal_pending(task) false
#define task_sigpending(task) false
#define get_irq_regs() NULL
#define user_mode(regs) false
#define frame_pointer(regs) 0
#define send_sig(...) (-EINVAL)
#define rcu_dereference_protected(pointer, condition) (pointer)

#define rig_noop(...) ((void)0)
#define __module_get rig_noop
#define cond_resched rig_noop
#define destroy_workqueue rig_noop
#define init_waitqueue_head rig_noop
#define irq_work_sync rig_noop
#define lockdep_assert_held rig_noop
#define lockdep_assert_irqs_disabled rig_noop
#define misc_deregister rig_noop
#define mmdrop rig_noop
#define mmgrab rig_noop
#define module_put rig_noop
#define preempt_disable rig_noop
#define preempt_enable rig_noop
#define preempt_notifier_dec rig_noop
#define preempt_notifier_inc rig_noop
#define queue_work rig_noop
#define schedule_timeout_uninterruptible rig_noop
#define smp_call_function_single_async rig_noop
#define synchronize_rcu rig_noop
#define wake_up_all rig_noop

#define MODULE_INFO(...) _Static_assert(1, "")
#define MODULE_AUTHOR MODULE_INFO
#define MODULE_DESCRIPTION MODULE_INFO
#define MODULE_LICENSE MODULE_INFO
#define MODULE_VERSION MODULE_INFO

#define TP_PROTO(...) __VA_ARGS__
#define TRACE_DEFINE_ENUM(value)
#define TRACE_EVENT(name, proto, ...) \
	static inline void trace_##name(proto) \
	{ \
	} \
	_Static_assert(1, "")
#define trace_kgo_switch_enabled() false

#endif
