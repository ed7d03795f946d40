// SPDX-License-Identifier: MIT
/* Actions that make each ioctl, with valid, boundary and invalid arguments. */
#include <fcntl.h>
#include <kgo.h>
#include <sys/mman.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "process.h"
#include "tests/support/procfs.h"
#include "tests/support/units.h"

#define MAX_POLL_FDS 64

/*
 * Returns @data in most cases. Otherwise returns an invalid address, or a copy of the @size bytes
 * that is in the arena or ends in the read-only page.
 */
static unsigned long pick_pointer_to(const void *data, size_t size)
{
	char *read_only = BUFFERS + BUFFERS_SIZE, *copy;

	if (!one_in(12))
		return (unsigned long)data;
	if (one_in(3))
		return ONE_OF(0, -PAGE, 0xffffffff81000000, 1ULL << 47, (uintptr_t)read_only,
			      (uintptr_t)read_only + PAGE - random_uniform(size),
			      (uintptr_t)pick_address());
	/* Skip the last byte, which is usually 0, as the read-only page is. */
	copy = one_in(2) ? read_only - size + 1 : pick_address();
	memcpy(copy, data, size - 1);
	return (unsigned long)copy;
}

kgo_time pick_deadline(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return maybe_mutate(now.tv_sec * KGO_SEC + now.tv_nsec +
				    random_log_uniform(KGO_US, 50 * KGO_MS),
			    KGO_NO_DEADLINE);
}

void create_scheduler(int fd)
{
	struct kgo_create args = {
		.procs = maybe_mutate(config.procs, KGO_MAX_PROCS),
		.flags = maybe_mutate(0, 0),
		.slice_ns = maybe_mutate(config.slice, ONE_OF(KGO_MIN_SLICE_NS, KGO_MAX_SLICE_NS)),
		.handler = maybe_mutate((uintptr_t)on_preempt, (uintptr_t)SIG_IGN),
	};

	issue_ioctl_on(fd, KGO_IOC_CREATE, pick_pointer_to(&args, sizeof(args)));
}

static void create_again(void)
{
	int fd = one_in(2) ? dup(DEVICE_FD) : open(DEVICE, O_RDWR);

	create_scheduler(fd);
	close(fd);
}

void join_scheduler(void)
{
	long slot = issue_ioctl(KGO_IOC_JOIN, 0);

	if (slot >= 0)
		self = get_m(slot);
}

void call_manage(void)
{
	struct kgo_manage args = {
		.deadline = pick_deadline(),
		.events = maybe_mutate(random_uniform(KGO_EVENTS + 1), KGO_EVENTS),
		.started = maybe_mutate(random_uniform(config.workers + 3), 0),
		.flags = maybe_mutate(0, 0),
	};

	if (issue_ioctl(KGO_IOC_MANAGE, pick_pointer_to(&args, sizeof(args))) == -ESRCH && self)
		end_thread();
}

static int pick_fd(void)
{
	return one_in(30) ? DEVICE_FD : maybe_mutate(pick_file(), FIRST_FILE_FD + FILE_COUNT);
}

static uint32_t pick_events(void)
{
	return maybe_mutate(ONE_OF(POLLIN, POLLIN, POLLIN, POLLOUT, POLLPRI, POLLRDHUP, 0),
			    UINT16_MAX);
}

void start_poll(void)
{
	struct kgo_poll_request args = {
		pick_fd(),
		pick_events(),
		.flags = maybe_mutate(random_uniform(2), KGO_POLL_PLAIN_BLOCKING),
	};
	struct pollfd fds[MAX_POLL_FDS] = {};

	if (one_in(4)) {
		size_t count = random_log_uniform(1, MAX_POLL_FDS);

		for (size_t i = 0; i < count; i++)
			fds[i] = (struct pollfd){ pick_fd(), pick_events(), 0 };
		args.nr_fds = maybe_mutate(count, KGO_MAX_POLL_FDS);
		args.fds = pick_pointer_to(fds, count * sizeof(*fds));
	}
	if (one_in(args.nr_fds ? 20 : 2)) {
		args.buf = one_in(4) ? (uintptr_t)pick_address() : (uintptr_t)BUFFERS;
		args.buf = one_in(16) ? -random_log_uniform(1, 1ULL << 62) : args.buf;
		args.len = maybe_mutate(random_log_uniform(1, KGO_MAX_RECV), KGO_MAX_RECV);
	}
	issue_ioctl(KGO_IOC_POLL, pick_pointer_to(&args, sizeof(args)));
}

static void poll_for_random_g(void)
{
	if (self)
		kgo_store(self->g, maybe_mutate(pick_g(), G_COUNT));
	start_poll();
}

static void call_set_procs(void)
{
	issue_ioctl(KGO_IOC_SET_PROCS,
		    maybe_mutate(random_log_uniform(1, 2 * config.procs), KGO_MAX_PROCS));
}

static void call_arm(void)
{
	issue_ioctl(KGO_IOC_ARM, maybe_mutate(pick_p(), ONE_OF(config.procs, KGO_MAX_PROCS)));
}

static void call_stats(void)
{
	struct kgo_report args = { .flags = maybe_mutate(random_uniform(2), KGO_REPORT_STACKS) };

	if (!issue_ioctl(KGO_IOC_STATS, pick_pointer_to(&args, sizeof(args))) &&
	    args.procs > KGO_MAX_PROCS)
		report_failure("the statistics count %u Ps\n", args.procs);
}

static void call_switch(void)
{
	issue_ioctl(KGO_IOC_SWITCH, maybe_mutate(pick_g(), ONE_OF(G_COUNT, KGO_MAX_GS)));
}

/* Mapping a chunk of the G table allocates it, which the reservation requires. */
static void call_reserve_tids(void)
{
	size_t chunk = random_uniform(3), size = KGO_G_CHUNK * KGO_G_SIZE;
	void *mapping = one_in(2) ? mmap(nullptr, size, PROT_READ, MAP_SHARED, DEVICE_FD,
					 KGO_OFF_GS + chunk * size) :
				    MAP_FAILED;

	if (mapping != MAP_FAILED)
		munmap(mapping, size);
	issue_ioctl(KGO_IOC_RESERVE_TIDS, maybe_mutate(chunk, KGO_MAX_GS / KGO_G_CHUNK));
}

static void call_populate(void)
{
	struct kgo_populate args = {
		.count = maybe_mutate(random_uniform(KGO_MAX_POPULATE_STACKS + 1),
				      KGO_MAX_POPULATE_STACKS),
		.size = maybe_mutate(random_uniform(6) * PAGE, KGO_MAX_POPULATE_SIZE),
	};

	for (int i = 0; i < KGO_MAX_POPULATE_STACKS; i++)
		args.tops[i] = maybe_mutate(
			(uintptr_t)(one_in(20) ? pick_address() : pick_stack_top()) & -PAGE, 0);
	issue_ioctl(KGO_IOC_POPULATE, pick_pointer_to(&args, sizeof(args)));
}

/* So few that the words on the stacks often have rules. */
static uint64_t pick_return_address(void)
{
	return maybe_mutate(1 + random_uniform(4), KGO_SWITCH_PC);
}

static void call_add_unwind_rule(void)
{
	struct kgo_unwind_rule rule = {
		.pc = one_in(4) ? KGO_SWITCH_PC : pick_return_address(),
		.type = maybe_mutate(random_uniform(KGO_UNWIND_OUTERMOST + 1),
				     KGO_UNWIND_OUTERMOST),
		.cfa_offset = maybe_mutate(ONE_OF(16, 32), KGO_COMPACT_MAX_LIVE),
		.pc_offset = maybe_mutate(8, 16),
		.fp_offset = maybe_mutate(ONE_OF(0, 16), 16),
	};

	issue_ioctl(KGO_IOC_ADD_UNWIND_RULE, pick_pointer_to(&rule, sizeof(rule)));
}

/* Writes a few frames of 16 bytes below @top, and returns the lowest. */
static uintptr_t write_frames(struct kgo_stack_top *top)
{
	uint64_t *frames = (uint64_t *)(((uintptr_t)top - random_uniform(4 * PAGE)) & -16);

	for (int i = 0; i < 8; i++) {
		frames -= 2;
		kgo_store(frames[0], maybe_mutate((uintptr_t)(frames + 2), (uintptr_t)STACKS));
		kgo_store(frames[1], pick_return_address());
	}
	return (uintptr_t)frames;
}

/* Gives G @index a stack in slot @slot, which looks as if a task had parked or were running there. */
static void prepare_stack(uint32_t index, uint32_t slot)
{
	struct kgo_g *g = kgo_g_lookup(nullptr, index);
	struct kgo_stack_top *top =
		(struct kgo_stack_top *)(STACKS + (slot % STACK_SLOTS + 1) * STACK_SLOT) - 1;

	kgo_store(g->stack, maybe_mutate((uintptr_t)top, (uintptr_t)SCRATCH_AREA));
	if (one_in(2))
		kgo_store(g->state, KGO_G_WAITING);
	if (one_in(2))
		kgo_store(top->sp, maybe_mutate(write_frames(top), 0));
}

static void call_compact(void)
{
	uint32_t count = random_log_uniform(1, KGO_COMPACT_BATCH);
	uint32_t slot = random_uniform(STACK_SLOTS);
	struct kgo_compact args = {
		.count = maybe_mutate(count, KGO_COMPACT_BATCH),
		.flags = maybe_mutate(ONE_OF(0, 0, KGO_COMPACT_DISCARD, KGO_COMPACT_QUERY_RULES),
				      KGO_COMPACT_QUERY_RULES),
	};

	for (uint32_t i = 0; i < count; i++) {
		uint32_t index = pick_g();

		if (!one_in(8))
			prepare_stack(index, slot + i);
		args.gs[i] = maybe_mutate(index, ONE_OF(G_COUNT, KGO_MAX_GS));
	}
	issue_ioctl(KGO_IOC_COMPACT, pick_pointer_to(&args, sizeof(args)));
}

static void call_without_argument(void)
{
	issue_ioctl(ONE_OF(KGO_IOC_VERSION, KGO_IOC_WAKE, KGO_IOC_KICK, KGO_IOC_FIND_WORK,
			   KGO_IOC_ACQUIRE, KGO_IOC_YIELD, KGO_IOC_UNPOLL, KGO_IOC_WITHDRAW,
			   KGO_IOC_RECOMPACT, KGO_IOC_CLEAR_UNWIND_RULES),
		    maybe_mutate(0, 0));
}

/* Uses an ioctl number in or near the device's range, with a random direction and size. */
static void call_random_number(void)
{
	unsigned int size = one_in(2) ? 0 : 8 * random_uniform(8);

	issue_ioctl(
		_IOC(size ? random_uniform(4) : 0, KGO_IOC_MAGIC, 0x3e + random_uniform(32), size),
		one_in(2) ? (uintptr_t)pick_address() : 1 + random_uniform(4));
}

struct action ioctl_actions[] = {
	{ create_again, 2 },
	{ join_scheduler, 4 },
	{ call_manage, 4 },
	{ poll_for_random_g, 10 },
	{ call_set_procs, 5 },
	{ call_arm, 5 },
	{ call_stats, 4 },
	{ call_switch, 4 },
	{ call_reserve_tids, 2 },
	{ call_populate, 4 },
	{ call_compact, 12 },
	{ call_add_unwind_rule, 8 },
	{ call_without_argument, 15 },
	{ call_random_number, 4 },
	{ interrupt_random_thread, 4 },
	{},
};
