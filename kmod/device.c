// SPDX-License-Identifier: GPL-2.0
/*
 * The file operations of /dev/kgo, and module initialization. Documentation/abi.rst describes the
 * ioctls, and Documentation/terminology.rst defines G, M, P and the other terms of the module.
 */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "kmod/core/shared_memory.h"
#include "kmod/core/trace.h"
#include "kmod/debugfs.h"
#include "kmod/m_lifecycle.h"
#include "kmod/manager.h"
#include "kmod/mm/compact.h"
#include "kmod/mm/core_dump.h"
#include "kmod/mm/populate.h"
#include "kmod/mm/sharing.h"
#include "kmod/mm/stack.h"
#include "kmod/park.h"
#include "kmod/poll/poll.h"
#include "kmod/preempt_notifier.h"
#include "kmod/registry.h"
#include "kmod/resize.h"
#include "kmod/sched/timer.h"
#include "kmod/sched/wakeup.h"
#include "kmod/sched_alloc.h"
#include "kmod/stats.h"
#include "kmod/thread_probes.h"
#include "kmod/virtual_tid.h"
#include "uapi/version.h"

/* Returns the scheduler of @file if it belongs to the current process, or else an ERR_PTR(). */
static struct kgo_sched *kgo_device_get_sched(struct file *file)
{
	struct kgo_sched *sched = kgo_file_get_sched(file);

	if (!sched)
		return ERR_PTR(-ENXIO);
	/* Another process may have inherited the descriptor or received it over a socket. */
	if (sched->mm != current->mm)
		return ERR_PTR(-EPERM);
	return sched;
}

static int kgo_ioctl_create(struct file *file, struct kgo_create __user *uargs)
{
	struct kgo_sched *sched;
	struct kgo_create args;

	if (copy_from_user(&args, uargs, sizeof(args)))
		return -EFAULT;
	if (args.flags || args.slice_ns < KGO_MIN_SLICE_NS || args.slice_ns > KGO_MAX_SLICE_NS)
		return -EINVAL;
	if (READ_ONCE(file->private_data))
		return -EBUSY;
	sched = kgo_sched_create(&args);
	if (IS_ERR(sched))
		return PTR_ERR(sched);
	if (cmpxchg(&file->private_data, NULL, sched)) {
		kgo_sched_stop(sched);
		kgo_sched_put(sched);
		return -EBUSY;
	}
	return 0;
}

/* Waits for the events that the library's manager thread, @m, handles, such as a lack of Ms. */
static int kgo_ioctl_manage(struct kgo_m *m, struct kgo_manage __user *uargs)
{
	struct kgo_manage args;
	int ret;

	if (copy_from_user(&args, uargs, sizeof(args)))
		return -EFAULT;
	ret = kgo_manager_wait(m, &args);
	if (!ret && copy_to_user(uargs, &args, sizeof(args)))
		return -EFAULT;
	return ret;
}

static int kgo_ioctl_poll(struct kgo_m *m, struct kgo_poll_request __user *urequest)
{
	struct kgo_poll_request request;

	if (copy_from_user(&request, urequest, sizeof(request)))
		return -EFAULT;
	return kgo_poll_start(m, &request);
}

static int kgo_ioctl_stats(struct kgo_sched *sched, struct kgo_report __user *ureport)
{
	struct kgo_report report = {};
	int err;

	if (get_user(report.flags, &ureport->flags))
		return -EFAULT;
	err = kgo_stats_fill_report(sched, &report);
	if (!err && copy_to_user(ureport, &report, sizeof(report)))
		return -EFAULT;
	return err;
}

static int kgo_ioctl_compact(struct kgo_sched *sched, struct file *file,
			     struct kgo_compact __user *urequest)
{
	struct kgo_compact request;
	int err;

	if (copy_from_user(&request, urequest, sizeof(request)))
		return -EFAULT;
	err = kgo_compact_stacks(sched, file, &request);
	if (!err && copy_to_user(urequest, &request, offsetof(struct kgo_compact, gs)))
		return -EFAULT;
	return err;
}

static int kgo_ioctl_add_unwind_rule(struct kgo_sched *sched,
				     const struct kgo_unwind_rule __user *urule)
{
	struct kgo_unwind_rule rule;

	if (copy_from_user(&rule, urule, sizeof(rule)))
		return -EFAULT;
	return kgo_compactor_change_rules(sched, &rule);
}

/* Handles the ioctls that require an M: a thread that has joined @sched with KGO_IOC_JOIN. */
static int kgo_ioctl_for_m(struct kgo_sched *sched, unsigned int cmd, unsigned long arg)
{
	struct kgo_m *m = kgo_m_get_current();

	if (!m || m->sched != sched)
		return -ESRCH;
	switch (cmd) {
	case KGO_IOC_MANAGE:
		return kgo_ioctl_manage(m, (void __user *)arg);
	case KGO_IOC_POLL:
		return kgo_ioctl_poll(m, (void __user *)arg);
	case KGO_IOC_UNPOLL:
		return arg ? -EINVAL : kgo_poll_cancel(m);
	case KGO_IOC_SWITCH:
		return kgo_trace_switch(m, arg);
	case KGO_IOC_YIELD:
		return arg ? -EINVAL : kgo_m_yield_p(m);
	case KGO_IOC_ACQUIRE:
		return arg ? -EINVAL : kgo_m_acquire_p(m);
	case KGO_IOC_FIND_WORK:
		return arg ? -EINVAL : kgo_m_find_work(m);
	case KGO_IOC_WITHDRAW:
		if (arg)
			return -EINVAL;
		kgo_m_withdraw(m);
		return 0;
	}
	return -ENOTTY;
}

/* Calls @handler for an ioctl whose argument must be 0, and that cannot otherwise fail. */
static int kgo_ioctl_without_arg(struct kgo_sched *sched, void (*handler)(struct kgo_sched *),
				 unsigned long arg)
{
	if (arg)
		return -EINVAL;
	handler(sched);
	return 0;
}

static long kgo_device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct kgo_sched *sched = kgo_device_get_sched(file);
	int err = PTR_ERR_OR_ZERO(sched);

	switch (cmd) {
	case KGO_IOC_VERSION:
		return KGO_ABI_VERSION;
	case KGO_IOC_CREATE:
		return kgo_ioctl_create(file, (void __user *)arg);
	case KGO_IOC_STOP:
		return err ?: kgo_ioctl_without_arg(sched, kgo_sched_stop, arg);
	case KGO_IOC_SET_PROCS:
		return err ?: kgo_sched_resize(sched, min_t(unsigned long, arg, U32_MAX));
	case KGO_IOC_JOIN:
		return err ?: arg ? -EINVAL : kgo_m_join(sched);
	case KGO_IOC_WAKE:
		return err ?: kgo_ioctl_without_arg(sched, kgo_wake_for_work, arg);
	case KGO_IOC_ARM:
		return err ?: kgo_timer_arm_by_id(sched, arg);
	case KGO_IOC_KICK:
		return err ?: kgo_ioctl_without_arg(sched, kgo_manager_kick, arg);
	case KGO_IOC_STATS:
		return err ?: kgo_ioctl_stats(sched, (void __user *)arg);
	case KGO_IOC_POPULATE:
		return err ?: kgo_populate_stacks((void __user *)arg);
	case KGO_IOC_IS_PRIVATE:
		return err ?: kgo_address_is_private(arg);
	case KGO_IOC_RESERVE_TIDS:
		return err ?: kgo_tids_reserve(sched, arg);
	case KGO_IOC_COMPACT:
		return err ?: kgo_ioctl_compact(sched, file, (void __user *)arg);
	case KGO_IOC_RECOMPACT:
		return err ?: arg ? -EINVAL : kgo_recompact_stacks(sched, file);
	case KGO_IOC_ADD_UNWIND_RULE:
		return err ?: kgo_ioctl_add_unwind_rule(sched, (void __user *)arg);
	case KGO_IOC_CLEAR_UNWIND_RULES:
		return err ?: arg ? -EINVAL : kgo_compactor_change_rules(sched, NULL);
	case KGO_IOC_FIND_WORK:
	case KGO_IOC_SWITCH:
	case KGO_IOC_ACQUIRE:
	case KGO_IOC_YIELD:
	case KGO_IOC_POLL:
	case KGO_IOC_UNPOLL:
	case KGO_IOC_WITHDRAW:
	case KGO_IOC_MANAGE:
		return err ?: kgo_ioctl_for_m(sched, cmd, arg);
	}
	return -ENOTTY;
}

static int kgo_device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct kgo_sched *sched = kgo_device_get_sched(file);

	/* An offset of KGO_OFF_STACKS() maps task stacks, which requires no scheduler. */
	if (vma->vm_pgoff >> (KGO_STACK_ARENA_BITS - PAGE_SHIFT)) {
		kgo_core_dump_attach();
		return kgo_stack_mmap(vma);
	}
	return PTR_ERR_OR_ZERO(sched) ?: kgo_memory_mmap(sched, vma);
}

static int kgo_device_open(struct inode *inode, struct file *file)
{
	/* misc_open() has stored the miscdevice here. */
	file->private_data = NULL;
	return nonseekable_open(inode, file);
}

/*
 * Releases the polled files when the process exits or calls exec. Its Ms are freed later, by a work
 * item, which would be too late: a restarted server may bind the same port immediately.
 */
static int kgo_device_flush(struct file *file, fl_owner_t owner)
{
	struct kgo_sched *sched = kgo_file_get_sched(file);
	int user_count;
	bool is_exec;

	if (!sched)
		return 0;
	/*
	 * Every close() calls this function. On exit, mm_users is already 0. On exec it is not,
	 * because exec closes descriptors before it drops the old mm, so test in_execve too.
	 */
	user_count = atomic_read(&sched->mm->mm_users);
	is_exec = current->in_execve && task_tgid_nr(current) == sched->pid;
	if (!user_count || is_exec)
		kgo_poll_cancel_all(sched);
	kgo_compactor_flush(sched, file, user_count <= is_exec);
	return 0;
}

static int kgo_device_release(struct inode *inode, struct file *file)
{
	struct kgo_sched *sched = file->private_data;

	if (sched) {
		kgo_sched_stop(sched);
		kgo_sched_put(sched);
	}
	return 0;
}

static const struct file_operations kgo_device_fops = {
	.owner = THIS_MODULE,
	.open = kgo_device_open,
	.flush = kgo_device_flush,
	.release = kgo_device_release,
	.unlocked_ioctl = kgo_device_ioctl,
	.mmap = kgo_device_mmap,
	.get_unmapped_area = kgo_compact_get_unmapped_area,
};

static struct miscdevice kgo_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "kgo",
	.fops = &kgo_device_fops,
	.mode = 0660,
};

static int __init kgo_init(void)
{
	int err = kgo_stacks_init();

	if (err)
		return err;
	err = kgo_thread_probes_init();
	if (err)
		goto exit_stacks;
	err = kgo_m_lifecycle_init();
	if (err)
		goto exit_probes;
	kgo_debugfs_init(kgo_registry_get_totals);
	err = misc_register(&kgo_device);
	if (err)
		goto exit_lifecycle;
	return 0;

exit_lifecycle:
	kgo_m_lifecycle_exit();
	kgo_debugfs_exit();
exit_probes:
	kgo_thread_probes_exit();
exit_stacks:
	kgo_stacks_exit();
	return err;
}
module_init(kgo_init);

static void __exit kgo_exit(void)
{
	misc_deregister(&kgo_device);
	kgo_m_lifecycle_exit();
	kgo_debugfs_exit();
	kgo_thread_probes_exit();
	kgo_stacks_exit();
}
module_exit(kgo_exit);

MODULE_AUTHOR("The kgo project");
MODULE_DESCRIPTION("A goroutine scheduler for C programs");
MODULE_LICENSE("GPL");
MODULE_VERSION(KGO_VERSION);
MODULE_INFO(abi, __stringify(KGO_ABI_VERSION));
