/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The interface of /dev/kgo between the module and the library. Documentation/abi.rst is its
 * reference. A G is a task, an M is a thread, and a P is the right to run Gs; the M that holds a P
 * is its owner.
 */
#ifndef _UAPI_KGO_ABI_H
#define _UAPI_KGO_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Incremented for every change in this directory that the module or the library can observe. */
#define KGO_ABI_VERSION 6

#define KGO_MAX_PROCS 1024
#define KGO_MAX_MS (1 << 17)
#define KGO_MAX_GS (1 << 24)
#define KGO_MIN_SLICE_NS 100000LL
#define KGO_MAX_SLICE_NS 10000000000LL
#define KGO_NO_DEADLINE 0x7fffffffffffffffLL
#define KGO_PREEMPT_SIGNAL SIGURG

/* Gs */

/* A G is identified by its index in the G table. Index 0 means no G. */
#define KGO_G_SIZE 64

enum kgo_g_state {
	KGO_G_IDLE, /* never used */
	KGO_G_RUNNABLE,
	KGO_G_RUNNING,
	KGO_G_WAITING,
	KGO_G_SYSCALL, /* its thread has blocked, and has not owned a P since */
	KGO_G_PREEMPTED,
	KGO_G_DEAD,
};

enum kgo_wait_reason {
	KGO_WAIT_SLEEP,
	KGO_WAIT_WAIT_GROUP,
	KGO_WAIT_SEND,
	KGO_WAIT_RECEIVE,
	KGO_WAIT_SELECT,
	KGO_WAIT_MUTEX,
	KGO_WAIT_READ_LOCK,
	KGO_WAIT_WRITE_LOCK,
	KGO_WAIT_COND,
	KGO_WAIT_SEMAPHORE,
	KGO_WAIT_GROUP_LIMIT,
	KGO_WAIT_IO,
};

enum kgo_poll_state {
	KGO_POLL_OFF,
	KGO_POLL_ARMED, /* the side that changes this value makes the G runnable */
	KGO_POLL_DONE, /* the module has completed the poll */
};

#define KGO_G_WARM 0x1 /* its stack has resident pages */
#define KGO_G_STARTED 0x2
#define KGO_G_NAMED 0x4
#define KGO_G_SAMPLED 0x8 /* its scheduling latency is being sampled; see latency.h */
/* 0x10 and 0x20 are reserved for the library. With neither of these, the class is normal. */
#define KGO_G_HIGH 0x40
#define KGO_G_LOW 0x80

/* The size of a G's entry in the name table. A name of this length has no terminating NUL. */
#define KGO_NAME_SIZE 128

/* The unit of the coarse clock, which wraps after 497 days. */
#define KGO_COARSE_NS 10000000

/* The header of a G table entry. The remaining bytes of the entry are private to the library. */
struct kgo_g {
	union {
		__u32 next; /* index of the next G in the global run queue */
		__u32 since; /* coarse time of entering KGO_G_WAITING, _SYSCALL or _PREEMPTED */
	};
	__u8 state; /* an enum kgo_g_state */
	__u8 reason; /* an enum kgo_wait_reason, valid in KGO_G_WAITING */
	__u8 flags;
	__u8 library; /* private to the library */
	__u64 id;
	union {
		__u64 arg; /* the argument of @function, valid until the G starts */
		struct {
			__u32 poll; /* an enum kgo_poll_state */
			__s32 poll_result;
		};
	};
	__u64 function;
	__u64 spawned_at; /* the code address of the spawn call */
	__u64 stack; /* the address of its struct kgo_stack_top */
};

/* Stored in the process's private memory, for debuggers and for KGO_IOC_COMPACT. */
struct kgo_stack_top {
	__u64 sp; /* the saved stack pointer, or 0 while a thread runs on the stack */
	__u64 g; /* the address of the struct kgo_g that has started on this stack */
	__u64 frames_top; /* the address below which the task's frames lie */
	__u64 library[6]; /* private to the library */
	/* kgo_get_wait_object() interprets these two. */
	__u64 wait_object;
	__u64 wait_queue;
};

/* The offsets of a channel's wait queues from its address. */
#define KGO_CHAN_RECEIVERS_OFFSET 40
#define KGO_CHAN_SENDERS_OFFSET 48

/* Run queues; run_queue.h has the operations. */

/* The priority classes. */
enum kgo_class {
	KGO_CLASS_HIGH,
	KGO_CLASS_NORMAL,
	KGO_CLASS_LOW,
	KGO_NR_CLASSES
};

enum kgo_queue_kind {
	KGO_KIND_WOKEN, /* Gs whose wait has ended */
	KGO_KIND_BACKLOG, /* Gs that are new or have yielded */
	KGO_NR_KINDS
};

/* Queue indexes. Each class has a run queue of each kind, and a queue of preempted Ms. */
#define KGO_QUEUE(class, kind) ((class) * KGO_NR_KINDS + (kind))
#define KGO_NR_RUN_QUEUES KGO_QUEUE(KGO_NR_CLASSES, 0)
#define KGO_QUEUE_PREEMPTED(class) (KGO_NR_RUN_QUEUES + (class))
#define KGO_NR_QUEUES KGO_QUEUE_PREEMPTED(KGO_NR_CLASSES)
/* Only these two have a local part in each P. */
#define KGO_QUEUE_WOKEN KGO_QUEUE(KGO_CLASS_NORMAL, KGO_KIND_WOKEN)
#define KGO_QUEUE_BACKLOG KGO_QUEUE(KGO_CLASS_NORMAL, KGO_KIND_BACKLOG)

#define KGO_RUN_QUEUE_SIZE 256

struct kgo_run_queue {
	__u32 head;
	__u32 tail;

	_Alignas(64) __u32 slots[KGO_RUN_QUEUE_SIZE];
};

struct kgo_global_queue {
	__u32 tail;
	__u32 head;
	__u32 consumer_lock; /* a trylock that serializes consumers */
};

/* Ps */

#define KGO_P_SIZE 4096
#define KGO_LATENCY_BUCKETS 32

/*
 * Each flag is a byte, so that it can be written without a read-modify-write operation, and one
 * load of @any tests all of them.
 */
union kgo_pending_flags {
	struct {
		/* The module sets these, and the library clears them. */
		__u8 timers_due; /* the P's deadline has passed */
		__u8 fairness_check_due; /* a tick has occurred since the last pick */
		/* Only the module writes these. */
		__u8 throttled; /* the set of run queues from which the owner must not pick */
		__u8 traced; /* report each pick with KGO_IOC_SWITCH */
	};
	__u32 any;
};

struct kgo_p_shared {
	struct kgo_run_queue run_queue; /* the local part of KGO_QUEUE_BACKLOG */
	struct kgo_run_queue woken_queue; /* the local part of KGO_QUEUE_WOKEN */

	_Alignas(64) __u32 run_next; /* a G that runs before those in @woken_queue, or 0 */
	__u32 switches; /* incremented whenever the owner picks a G */
	union kgo_pending_flags pending;
	__u32 clock; /* the coarse clock, which the module updates while the P has an owner */
	__u32 steal_threshold; /* written by the module: steal only if more Gs are queued */

	_Alignas(64) __s64 deadline; /* of the library's earliest timer */
	__s64 armed; /* when the module will next read @deadline */

	_Alignas(64) __u64 spawned;
	__u64 ended;
	/* Waits begun minus waits ended on this P. Only the sums over all Ps are meaningful. */
	__u32 timed_waits; /* waits that a timer may end */
	__u32 event_waits; /* waits that an event outside the process may end */

	_Alignas(64) __u64 latency[KGO_LATENCY_BUCKETS];
};

/* Ms */

#define KGO_NO_P 0xffffffffU
#define KGO_P_PREEMPT_PENDING 0xfffffffeU

/* The events that can change the state that Linux keeps for an M's thread. */
enum kgo_thread_change {
	KGO_CHANGE_MASK, /* the thread has set its signal mask */
	KGO_CHANGE_SIGNAL, /* it has received a signal, or returned from a handler */
	KGO_CHANGE_PKEY, /* it has called pkey_alloc, or joined a process that has a key */
	KGO_NR_CHANGES
};

/* While the M runs a G, only its own thread and interrupts of that thread access this. */
struct kgo_m_shared {
	_Alignas(64) union {
		struct {
			__u32 p; /* set by the module: P index, KGO_NO_P or KGO_P_PREEMPT_PENDING */
			/* The module sets these flags, and the library clears them. */
			__u8 changes[KGO_NR_CHANGES];
		};
		__u64 p_and_changes; /* equals @p if no flag is set */
	};
	__u32 g; /* written by the library: the index of the G on this thread */
	__u8 preempt_disabled; /* set by the library while the module must not take the P */
	__u8 queue; /* the run queue from which @g was picked */
	__u8 signalled; /* set by the module when it sends KGO_PREEMPT_SIGNAL */
};

/* The scheduler */

#define KGO_HINT_WAKE 0x1 /* call KGO_IOC_WAKE after making a G stealable */
#define KGO_HINT_STEAL_TIMER 0x2 /* also call it after any other push, or filling run_next */
#define KGO_HINT_IDLE_P 0x4 /* a P is idle, or its owner is searching for work */
#define KGO_HINT_WAKEUPS_PENDING 0x8 /* a file is ready, or an M is back from a blocking call */
#define KGO_HINT_NO_IDLE_M 0x10 /* no M is idle, so another P's work may lack a thread */
#define KGO_HINT_PREEMPTED_MS 0x20 /* a preempted M waits for a P */

#define KGO_LATENCY_SAMPLES 256

struct kgo_shared {
	__u32 hints; /* KGO_HINT_* flags, written by the module */
	__u32 uses_high_class; /* set by the library once a G has had KGO_G_HIGH */
	__u32 uses_low_class; /* likewise for KGO_G_LOW */

	_Alignas(64) struct kgo_global_queue global[KGO_NR_RUN_QUEUES];
	struct kgo_global_queue demoted; /* run-next Gs of KGO_QUEUE_WOKEN that a tick displaced */

	_Alignas(64) __u64 spawned; /* tasks spawned by external threads */
	__u32 deferred_spawns; /* tasks that a timer will start */
	__u32 parked_threads; /* Ms whose locked G only another G or thread can wake */
	__u8 has_many_restored; /* set by the module at every 1,024th restored page */
	__u8 has_excess_restored; /* set by the module if KGO_IOC_RECOMPACT is urgent */

	_Alignas(64) __u64 samples[KGO_LATENCY_SAMPLES];
};

/* Offsets for mmap. Each is a multiple of every page size. */

#define KGO_OFF_SHARED 0ULL
/* A private mapping of these pages loses its changes in a forked child. */
#define KGO_OFF_FORK 0x10000ULL
#define KGO_OFF_PS 0x20000ULL
#define KGO_OFF_MS (KGO_OFF_PS + KGO_MAX_PROCS * KGO_P_SIZE)
#define KGO_OFF_GS (KGO_OFF_MS + KGO_MAX_MS * sizeof(struct kgo_m_shared))
#define KGO_OFF_NAMES (KGO_OFF_GS + (__u64)KGO_MAX_GS * KGO_G_SIZE)
#define KGO_OFF_END (KGO_OFF_NAMES + (__u64)KGO_MAX_GS * KGO_NAME_SIZE)
#define KGO_G_CHUNK 4096 /* the maximum number of G table entries in one mapping */

/*
 * A private mapping at KGO_OFF_STACKS(slot_size) is a stack arena: an array of slots, each of which
 * is a guard region of KGO_STACK_GUARD bytes with a stack above it.
 */
#define KGO_STACK_GUARD 0x10000ULL
#define KGO_STACK_SLOT_UNIT 4096
#define KGO_STACK_ARENA_BITS 36
#define KGO_OFF_STACKS(slot_size) ((__u64)(slot_size) / KGO_STACK_SLOT_UNIT << KGO_STACK_ARENA_BITS)

/* ioctls */

struct kgo_create {
	__u32 procs;
	__u32 flags; /* must be 0 */
	__s64 slice_ns;
	__u64 handler; /* KGO_PREEMPT_SIGNAL is sent only while this is its handler */
};

#define KGO_EVENT_KICKED 0x1 /* KGO_IOC_KICK has been called */
#define KGO_EVENT_NEED_M 0x2 /* the idle and starting Ms are fewer than the module's minimum */
#define KGO_EVENT_NO_M 0x4 /* no M is idle */
#define KGO_EVENT_QUIESCENT 0x8 /* only an external thread or a timer's channel can wake a G */
#define KGO_EVENT_ACTIVE 0x10 /* a P has an owner */
#define KGO_EVENTS 0x1f

struct kgo_manage {
	__s64 deadline;
	__u32 events; /* in: the events to wait for; out: those that are pending */
	__u32 started; /* in: the number of worker threads created, modulo 2^32 */
	/* out: the number of threads other than the caller and the idle and detached Ms. */
	__u32 external_thread_count;
	__u32 flags; /* must be 0 */
};

#define KGO_MAX_POLL_FDS (1 << 16)
/* All polls together may reference this many files, plus twice RLIMIT_NOFILE. */
#define KGO_POLL_ALLOWANCE (1 << 18)
/* A poll's result has one ready file's events in its low bits, and that file's index above. */
#define KGO_POLL_INDEX_SHIFT 15
#define KGO_POLL_EVENTS ((1 << KGO_POLL_INDEX_SHIFT) - 1)
#define KGO_MAX_RECV (1 << 20)
/* With @buf: fail with EOPNOTSUPP unless a read(2) of the file would block without a timeout. */
#define KGO_POLL_PLAIN_BLOCKING 0x1

struct kgo_poll_request {
	__s32 fd;
	__u32 events; /* as for poll(2) */
	__u64 buf; /* if not 0: the buffer to receive into once @fd is readable */
	__u32 len;
	__u32 nr_fds; /* if not 0: wait for any of @fds instead of @fd */
	__u64 fds; /* struct pollfd * */
	__u64 flags; /* 0 or KGO_POLL_PLAIN_BLOCKING */
};

#define KGO_MAX_POPULATE_STACKS 8
#define KGO_MAX_POPULATE_SIZE 0x10000

struct kgo_populate {
	__u32 count;
	__u32 size; /* the bytes to populate below each of @tops */
	__u64 tops[KGO_MAX_POPULATE_STACKS];
};

/* Monotonically increasing counters. */
struct kgo_counts {
	__u64 spawned;
	__u64 ended;
	__u64 steal_attempts;
	__u64 steals;
	__u64 handoffs;
	__u64 preemptions;
	__u64 parks;
};

#define KGO_REPORT_STACKS 0x1 /* also measure stack_bytes, which is slow */

struct kgo_report {
	__u32 flags; /* in */
	__u32 procs;
	__u32 threads;
	__u32 idle_threads;
	__u64 tasks[KGO_G_DEAD]; /* indexed by enum kgo_g_state; KGO_G_IDLE is not counted */
	__u64 stack_bytes;
	__u64 compacted_stacks;
	__u64 compacted_bytes;
	struct kgo_counts counts;
	__u64 latency[KGO_LATENCY_BUCKETS];
};

#define KGO_COMPACT_BATCH 64
/* A stack is not compacted if its live pages exceed this many bytes. */
#define KGO_COMPACT_MAX_LIVE (256 << 10)
#define KGO_COMPACT_DISCARD 0x1 /* drop the content of the stacks instead of saving it */
#define KGO_COMPACT_QUERY_RULES 0x2 /* stop at a stack with a return address that has no rule */

struct kgo_compact {
	__u32 count; /* in: the length of @gs; out: the number that were processed */
	__u32 flags;
	__u64 freed_mask; /* out: bit i is set if the stack of @gs[i] has had its pages freed */
	__u64 unknown_pc; /* out: the return address at which it has stopped, or 0 */
	__u32 gs[KGO_COMPACT_BATCH]; /* G indexes, preferably by ascending stack address */
};

enum kgo_unwind_type {
	KGO_UNWIND_NONE, /* the frame cannot be unwound */
	KGO_UNWIND_FROM_SP,
	KGO_UNWIND_FROM_FP,
	KGO_UNWIND_OUTERMOST, /* the frame is a task's first */
};

/* In place of a return address, for the frame at kgo_stack_top.sp. */
#define KGO_SWITCH_PC (~0ULL)

/* Describes the frame that the return address @pc resumes. Its CFA is its caller's stack pointer. */
struct kgo_unwind_rule {
	__u64 pc;
	__u32 type; /* enum kgo_unwind_type: selects the register to which @cfa_offset is added */
	__u32 cfa_offset;
	__u32 pc_offset; /* the frame's own return address is this many bytes below the CFA */
	__u32 fp_offset; /* likewise the caller's frame pointer, or 0 if it is unchanged */
};

#define KGO_IOC_MAGIC 0xb9

/* KGO_IOC_VERSION keeps its number and meaning in every ABI version. */
#define KGO_IOC_VERSION _IO(KGO_IOC_MAGIC, 0x40)
#define KGO_IOC_CREATE _IOW(KGO_IOC_MAGIC, 0x41, struct kgo_create)
#define KGO_IOC_STOP _IO(KGO_IOC_MAGIC, 0x42)
#define KGO_IOC_SET_PROCS _IO(KGO_IOC_MAGIC, 0x43)
#define KGO_IOC_JOIN _IO(KGO_IOC_MAGIC, 0x44)
#define KGO_IOC_FIND_WORK _IO(KGO_IOC_MAGIC, 0x45)
#define KGO_IOC_ACQUIRE _IO(KGO_IOC_MAGIC, 0x46)
#define KGO_IOC_WAKE _IO(KGO_IOC_MAGIC, 0x47)
#define KGO_IOC_ARM _IO(KGO_IOC_MAGIC, 0x48)
#define KGO_IOC_MANAGE _IOWR(KGO_IOC_MAGIC, 0x49, struct kgo_manage)
#define KGO_IOC_KICK _IO(KGO_IOC_MAGIC, 0x4a)
#define KGO_IOC_YIELD _IO(KGO_IOC_MAGIC, 0x4b)
#define KGO_IOC_POLL _IOW(KGO_IOC_MAGIC, 0x4c, struct kgo_poll_request)
#define KGO_IOC_UNPOLL _IO(KGO_IOC_MAGIC, 0x4d)
#define KGO_IOC_STATS _IOWR(KGO_IOC_MAGIC, 0x4e, struct kgo_report)
#define KGO_IOC_SWITCH _IO(KGO_IOC_MAGIC, 0x4f)
#define KGO_IOC_RESERVE_TIDS _IO(KGO_IOC_MAGIC, 0x50)
#define KGO_IOC_WITHDRAW _IO(KGO_IOC_MAGIC, 0x51)
#define KGO_IOC_COMPACT _IOWR(KGO_IOC_MAGIC, 0x52, struct kgo_compact)
#define KGO_IOC_RECOMPACT _IO(KGO_IOC_MAGIC, 0x53)
#define KGO_IOC_ADD_UNWIND_RULE _IOW(KGO_IOC_MAGIC, 0x56, struct kgo_unwind_rule)
#define KGO_IOC_CLEAR_UNWIND_RULES _IO(KGO_IOC_MAGIC, 0x57)
#define KGO_IOC_POPULATE _IOW(KGO_IOC_MAGIC, 0x58, struct kgo_populate)

_Static_assert(sizeof(struct kgo_shared) <= 4096, "struct kgo_shared must not cross a page");
_Static_assert(sizeof(struct kgo_p_shared) <= KGO_P_SIZE, "struct kgo_p_shared exceeds KGO_P_SIZE");
_Static_assert(sizeof(struct kgo_m_shared) == 64, "struct kgo_m_shared must not cross a page");
_Static_assert(sizeof(struct kgo_g) == 48, "struct kgo_g must have no padding");

#endif
