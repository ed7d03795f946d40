// SPDX-License-Identifier: GPL-2.0
/*
 * Linux keeps a signal mask for each thread, so the library must notice when a G changes it. Reading
 * the mask at each switch would cost a system call, and wrappers of libc miss too many changes. So
 * the module probes each path by which user mode can resume with another mask:
 *
 *  - rt_sigprocmask;
 *  - the delivery of a signal, whose handler need not return. A temporary mask, as of ppoll(), also
 *    outlives its system call only in a handler;
 *  - rt_sigreturn, which loads any mask from the stack.
 *
 * The probes run for every thread in the system. They only set flags, and only for Ms.
 */

#include <linux/kprobes.h>
#include <linux/sched/task_stack.h>
#include <linux/tracepoint.h>
#include <asm/syscall.h>

#include "kmod/core/compat.h"
#include "kmod/preempt_notifier.h"
#include "kmod/registry.h"
#include "kmod/thread_probes.h"

/* Does nothing unless the current thread is an M. It takes no lock, as a kprobe requires. */
void kgo_report_thread_change(enum kgo_thread_change change)
{
	struct kgo_m *m = kgo_m_get_current();

	if (m)
		WRITE_ONCE(m->shared->changes[change], 1);
}

static int kgo_probe_sigprocmask(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long args[6];

	syscall_get_arguments(current, current_pt_regs(), args);
	/* Without a new set, the call only reads the mask. */
	if (args[1])
		kgo_report_thread_change(KGO_CHANGE_MASK);
	return 0;
}

static int kgo_probe_sigreturn(struct kprobe *probe, struct pt_regs *regs)
{
	kgo_report_thread_change(KGO_CHANGE_SIGNAL);
	return 0;
}

static void kgo_probe_signal_deliver(void *data, int signo, struct kernel_siginfo *info,
				     struct k_sigaction *action)
{
	kgo_report_thread_change(KGO_CHANGE_SIGNAL);
}

static int kgo_probe_pkey_alloc(struct kprobe *probe, struct pt_regs *regs)
{
	/* No lock of the module is held at the entry of a system call. */
	if (!kgo_current_has_pkeys())
		kgo_report_process_change(KGO_CHANGE_PKEY);
	return 0;
}

#define KGO_SYSCALL_PROBE(name, handler) \
	(&(struct kprobe){ .symbol_name = KGO_SYSCALL_PREFIX #name, .pre_handler = handler })

static struct kprobe *kgo_syscall_probes[] = {
	KGO_SYSCALL_PROBE(rt_sigprocmask, kgo_probe_sigprocmask),
	KGO_SYSCALL_PROBE(rt_sigreturn, kgo_probe_sigreturn),
	KGO_SYSCALL_PROBE(pkey_alloc, kgo_probe_pkey_alloc),
};

/* Linux does not export this tracepoint's symbol. */
static struct tracepoint *kgo_signal_deliver;

static void __init kgo_match_signal_deliver(struct tracepoint *tracepoint, void *data)
{
	if (!strcmp(tracepoint->name, "signal_deliver"))
		kgo_signal_deliver = tracepoint;
}

int __init kgo_thread_probes_init(void)
{
	int err;

	for_each_kernel_tracepoint(kgo_match_signal_deliver, NULL);
	if (!kgo_signal_deliver)
		return -ENOENT;
	err = register_kprobes(kgo_syscall_probes, ARRAY_SIZE(kgo_syscall_probes));
	if (err)
		return err;
	err = tracepoint_probe_register(kgo_signal_deliver, kgo_probe_signal_deliver, NULL);
	if (err)
		unregister_kprobes(kgo_syscall_probes, ARRAY_SIZE(kgo_syscall_probes));
	return err;
}

void kgo_thread_probes_exit(void)
{
	tracepoint_probe_unregister(kgo_signal_deliver, kgo_probe_signal_deliver, NULL);
	unregister_kprobes(kgo_syscall_probes, ARRAY_SIZE(kgo_syscall_probes));
	tracepoint_synchronize_unregister();
}
