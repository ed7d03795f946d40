/* SPDX-License-Identifier: GPL-2.0 */
/* Everything that depends on the kernel's version, configuration or architecture. */
#ifndef _KGO_CORE_COMPAT_H
#define _KGO_CORE_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/io_uring_types.h>
#include <linux/mm.h>
#include <linux/pkeys.h>
#include <linux/sched.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>
#include <linux/unistd.h>
#include <linux/version.h>

#define KGO_LINUX_BEFORE(major, minor) (KERNEL_VERSION(major, minor, 0) > LINUX_VERSION_CODE)

#if KGO_LINUX_BEFORE(6, 1)
#error "kgo needs Linux 6.1 or newer"
#endif
#ifndef CONFIG_PREEMPT_NOTIFIERS
#error "kgo detects blocking threads through CONFIG_PREEMPT_NOTIFIERS, which CONFIG_KVM selects"
#endif
#if !defined(CONFIG_KPROBES) || !defined(CONFIG_TRACEPOINTS)
#error "kgo detects changes of a signal mask through CONFIG_KPROBES and CONFIG_TRACEPOINTS"
#endif
#ifdef CONFIG_PREEMPT_RT
#error "kgo cannot run on CONFIG_PREEMPT_RT: it sends a signal from a timer interrupt"
#endif
#if !defined(CONFIG_X86_64) && !(defined(CONFIG_ARM64) && defined(__LITTLE_ENDIAN))
#error "kgo supports only x86-64 and little-endian arm64"
#endif

/* The name of a system call's entry function starts with this. */
#ifdef CONFIG_ARM64
#define KGO_SYSCALL_PREFIX "__arm64_sys_"
#else
#define KGO_SYSCALL_PREFIX "__x64_sys_"
#endif

#if KGO_LINUX_BEFORE(6, 3)
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#if KGO_LINUX_BEFORE(6, 6)
static inline void release_fault_lock(struct vm_fault *vmf)
{
	mmap_read_unlock(vmf->vma->vm_mm);
}
#endif

#if KGO_LINUX_BEFORE(6, 13)
static inline void kgo_hrtimer_setup(struct hrtimer *timer,
				     enum hrtimer_restart (*function)(struct hrtimer *),
				     clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}

#define hrtimer_setup kgo_hrtimer_setup
#endif

#if KGO_LINUX_BEFORE(6, 17)
#include <linux/pfn_t.h>
#define kgo_mixed_pfn(pfn) pfn_to_pfn_t(pfn)
#else
#define kgo_mixed_pfn(pfn) (pfn)
#endif

static inline vm_fault_t kgo_map_zero_page(struct vm_fault *vmf)
{
	return vmf_insert_mixed(vmf->vma, vmf->address,
				kgo_mixed_pfn(page_to_pfn(ZERO_PAGE(vmf->address))));
}

/* Excludes faults under the per-VMA lock, until the caller releases the mmap write lock. */
static inline void kgo_vma_exclude_faults(struct vm_area_struct *vma)
{
	vm_flags_set(vma, 0);
}

static inline bool kgo_vma_has_policy(struct vm_area_struct *vma)
{
#ifdef CONFIG_NUMA
	return vma->vm_policy;
#else
	return false;
#endif
}

/* @page must not be compound. */
static inline int kgo_page_get_map_count(struct page *page)
{
#if KGO_LINUX_BEFORE(6, 10)
	return atomic_read(&page->_mapcount) + 1;
#else
	return folio_mapcount(page_folio(page));
#endif
}

/* sparse lacks this operator. */
#ifndef __has_include
#define __has_include(...) 0
#endif

#if __has_include("linux/folio_batch.h")
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

/* lru_add_drain() is not exported, but releasing an empty batch calls it. */
static inline void kgo_lru_drain_local(void)
{
#if KGO_LINUX_BEFORE(6, 5)
	struct pagevec batch = {};

	__pagevec_release(&batch);
#else
	struct folio_batch batch = {};

	__folio_batch_release(&batch);
#endif
}

static inline unsigned long kgo_get_default_unmapped_area(struct file *file, unsigned long address,
							  unsigned long size, unsigned long pgoff,
							  unsigned long flags)
{
#if KGO_LINUX_BEFORE(6, 10)
	return current->mm->get_unmapped_area(file, address, size, pgoff, flags);
#elif KGO_LINUX_BEFORE(6, 19)
	return mm_get_unmapped_area(current->mm, file, address, size, pgoff, flags);
#else
	return mm_get_unmapped_area(file, address, size, pgoff, flags);
#endif
}

/* Returns true if a page other than the zero page is mapped at @address. */
static inline bool kgo_page_is_resident(struct mm_struct *mm, unsigned long address)
{
	lockdep_assert_held(&mm->mmap_lock);
#if KGO_LINUX_BEFORE(6, 5)
	return get_user_pages_remote(mm, address, 1, FOLL_NOFAULT | FOLL_DUMP, NULL, NULL, NULL) >
	       0;
#else
	return get_user_pages_remote(mm, address, 1, FOLL_NOFAULT | FOLL_DUMP, NULL, NULL) > 0;
#endif
}

/*
 * Returns true if the scheduler has dequeued the current task for sleep. Such a task may still have
 * on_rq set: from Linux 6.12 by delayed dequeue, and from 6.17 by proxy execution.
 */
static inline bool kgo_current_is_dequeued(void)
{
#if !KGO_LINUX_BEFORE(6, 12)
	if (current->se.sched_delayed)
		return true;
#endif
#if !KGO_LINUX_BEFORE(6, 17)
	if (IS_ENABLED(CONFIG_SCHED_PROXY_EXEC) && READ_ONCE(current->blocked_on))
		return true;
#endif
	return !READ_ONCE(current->on_rq);
}

/* Returns true if an io_uring request that the current thread has submitted is incomplete. */
static inline bool kgo_current_has_io_uring_requests(void)
{
#ifdef CONFIG_IO_URING
	struct io_uring_task *context = current->io_uring;

	/* @inflight includes the references that the thread has cached for future requests. */
	return context && percpu_counter_sum(&context->inflight) > context->cached_refs;
#else
	return false;
#endif
}

/* Returns true if the current thread is the parent of a process, which may be a zombie. */
static inline bool kgo_current_has_children(void)
{
	return !list_empty(&current->children);
}

/* Returns true if the current process has a protection key other than the default, 0. */
static inline bool kgo_current_has_pkeys(void)
{
	for (int pkey = 1; pkey < arch_max_pkey(); pkey++) {
		if (mm_pkey_is_allocated(current->mm, pkey))
			return true;
	}
	return false;
}

/* Returns true if user mode is about to call restart_syscall(), after a stop or a freeze. */
static inline bool kgo_regs_in_restart(struct pt_regs *regs)
{
#ifdef CONFIG_ARM64
	const u32 svc_0 = 0xd4000001;
	u32 instruction;

	/*
	 * x8 keeps its value after the call, so check for an SVC instruction too. Otherwise a loop
	 * that does not modify x8 could never be preempted.
	 */
	return regs->regs[8] == __NR_restart_syscall &&
	       (copy_from_user_nofault(&instruction, (void __user *)regs->pc,
				       sizeof(instruction)) ||
		instruction == svc_0);
#else
	return regs->ax == __NR_restart_syscall;
#endif
}

static inline unsigned long kgo_regs_get_link_register(struct pt_regs *regs)
{
#ifdef CONFIG_ARM64
	return procedure_link_pointer(regs);
#else
	return 0;
#endif
}

static inline bool kgo_current_is_frozen_by_cgroup(void)
{
#ifdef CONFIG_CGROUPS
	return current->frozen;
#else
	return false;
#endif
}

#endif
