# SPDX-License-Identifier: GPL-2.0

obj-m := kgo.o

# One list for each layer, lowest first. A file depends on no later layer.
kgo-y := $(addprefix kmod/core/, g_table.o shared_memory.o state.o trace.o wake_queue.o)
kgo-y += $(addprefix kmod/mm/, capture.o codec.o compact.o lru_drain.o populate.o record.o \
	restore_limit.o source_page.o stack.o stack_store.o unwind.o)
kgo-$(CONFIG_ELF_CORE) += kmod/mm/core_dump.o kmod/mm/used_pages.o
kgo-y += $(addprefix kmod/sched/, dispatch.o manager_events.o policy.o preempt.o resched.o \
	steal.o tick.o timer.o wakeup.o)
kgo-y += $(addprefix kmod/poll/, poll.o ready_list.o reap.o recv.o wait_entry.o)
kgo-y += $(addprefix kmod/, debugfs.o debugfs_show.o device.o m_lifecycle.o manager.o park.o \
	preempt_notifier.o registry.o resize.o sched_alloc.o stats.o thread_probes.o virtual_tid.o)

kgo-$(KGO_KUNIT) += $(addprefix tests/kunit/, codec.o dispatch.o fixture.o handoff.o latency.o \
	lifecycle.o policy.o poll.o preempt.o run_queue.o run_queue_race.o steal.o \
	thread_probes.o unwind.o virtual_tid.o wakeup.o)

# The project's headers are included by their path from this directory.
ccflags-y := -I$(src)
# Each hand-off runs its loops over the queues, in which unrolling makes most terms constant.
CFLAGS_kmod/sched/policy.o := -funroll-loops

GCOV_PROFILE := $(KGO_GCOV)
