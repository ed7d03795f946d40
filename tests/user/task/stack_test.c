// SPDX-License-Identifier: MIT
/* Stacks: their size, their guards and their memory. */
#include <dlfcn.h>
#include <kgo.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/string_utils.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"
#include "trampoline.h"
#include "uapi/abi.h"

#define DEFAULT_STACK (8 * MIB)
#define SMALL_STACK (256 * KIB)
#define GUARD (64 * KIB)

/* With probes, a frame touches every page, and so can neither be huge nor step over a guard. */
#if __has_attribute(optimize)
#define NO_PROBES __attribute__((noinline, optimize("no-stack-clash-protection")))
#else
#define NO_PROBES __attribute__((noinline))
#endif

/* Touches the stack at 64 depths, down to nearly the given size. */
NO_PROBES static void use_stack(void *size)
{
	size_t usable = (size_t)size - 2 * KIB, step = usable / 64;
	volatile char frame[usable];

	for (int i = 0; i < 64; i++)
		frame[i * step] = kgo_id() + i;
	kgo_yield();
	for (int i = 0; i < 64; i++)
		CHECK_EQ(frame[i * step], (char)(kgo_id() + i));
}

static const size_t sizes[] = { 16 * KIB, 100001, MIB + 1, DEFAULT_STACK, 64 * MIB, GIB };

TEST(the_default_stack_holds_8_mib)
{
	run_with_procs(1, use_stack, (void *)DEFAULT_STACK);
}

TEST(the_config_sets_the_stack_size)
{
	for (size_t i = 0; i < countof(sizes); i++) {
		struct kgo_config config = { .stack_size = sizes[i] };

		CHECK_OK(kgo_run(&config, use_stack, (void *)sizes[i]));
	}
}

static void mix_sizes(void *)
{
	kgo_wg wg = {};

	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < 2 * countof(sizes); i++) {
			struct kgo_attr attr = { .stack_size = sizes[i / 2], .wg = &wg };

			CHECK_OK(kgo_spawn_with(&attr, use_stack, (void *)attr.stack_size));
		}
		join_tasks(&wg);
	}
	CHECK_LT(read_proc_status("VmHWM") * KIB, 64 * MIB);
}

TEST(each_task_may_have_its_own_size_and_pays_for_what_it_touches)
{
	run_with_procs(2, mix_sizes, nullptr);
}

static void read_into_untouched_stack(void *)
{
	char buffer[32 * KIB];
	int ends[2];

	CHECK_EQ(pipe(ends), 0);
	CHECK_EQ(write(ends[1], "kgo", 4), 4);
	CHECK_EQ(read(ends[0], buffer + sizeof(buffer) / 2, 4), 4);
	CHECK_CONTAINS(buffer + sizeof(buffer) / 2, "kgo");
}

TEST(a_system_call_may_grow_the_stack)
{
	run_with_procs(1, read_into_untouched_stack, nullptr);
}

#define SCANNED (16 * MIB)

static void scan_own_stack(void *)
{
	volatile char *top = __builtin_frame_address(0), *far = top - SCANNED / 2;
	long before = read_proc_status("VmRSS");

	for (size_t depth = 0; depth < SCANNED; depth += 4 * KIB)
		CHECK(!*(top - depth) || depth < MIB);
	CHECK_LT((read_proc_status("VmRSS") - before) * KIB, SCANNED / 2);
	CHECK_LT(read_stat("stack_bytes"), MIB);

	*far = 1;
	CHECK_EQ(*far, 1);
	CHECK_EQ(*(far - 64 * KIB), 0);
}

TEST(reading_an_untouched_stack_takes_no_memory)
{
	struct kgo_config config = { .procs = 1, .stack_size = 2 * SCANNED };

	CHECK_OK(kgo_run(&config, scan_own_stack, nullptr));
}

struct overflow {
	size_t frame_size;
	size_t depth;
};

NO_PROBES static void descend(volatile struct overflow *overflow)
{
	volatile char frame[overflow->frame_size];

	frame[0] = 1;
	overflow->depth += overflow->frame_size;
	if (overflow->depth < GIB)
		descend(overflow);
	frame[0]++;
}

static void overflow_stack(void *overflow)
{
	descend(overflow);
}

/* The neighbours own the memory that a leap over the guard would land in. */
static void overflow_among_neighbours(void *overflow)
{
	kgo_wg never = {};

	CHECK_OK(kgo_start(&(struct kgo_config){ .procs = 1, .stack_size = SMALL_STACK }));
	kgo_wg_add(&never, 1);
	for (int i = 0; i < 20; i++) {
		spawn_task(nullptr, wait_for_group, &never);
		if (i == 10)
			spawn_named("bottomless", overflow_stack, overflow);
	}
	join_tasks(&never);
}

static void check_overflow(size_t frame_size)
{
	struct overflow *overflow = alloc_shared_memory(sizeof(*overflow));
	const char *message;

	overflow->frame_size = frame_size;
	message = check_killed_by(SIGSEGV, overflow_among_neighbours, overflow);
	CHECK_CONTAINS(message, "stack overflow");
	CHECK_CONTAINS(message, "bottomless");
	CHECK_CONTAINS(message, "stack_size");
	/* A slot has up to two pages more than was asked for. */
	CHECK_LT(overflow->depth, SMALL_STACK + 2 * PAGE);
}

TEST(an_overflow_names_the_task_and_the_remedy)
{
	check_overflow(256);
}

static void recurse_7_mib(void *)
{
	struct overflow overflow = { .frame_size = 4 * KIB, .depth = GIB - 7 * MIB };

	descend(&overflow);
	CHECK_EQ(overflow.depth, GIB);
}

TEST(a_recursion_of_7_mib_returns)
{
	run_with_procs(1, recurse_7_mib, nullptr);
}

/* The call of recurse_to_limit() in itself, as an offset in the program's file. */
static uintptr_t *call_site;

[[gnu::noinline]] static int recurse_to_limit(int depth)
{
	extern char __executable_start[];
	volatile int level[64] = { depth };

	*call_site = (char *)__builtin_return_address(0) - 1 - __executable_start;
	return depth < (int)GIB ? recurse_to_limit(depth + 1) + level[0] : 0;
}

static void start_recursion(void *depth)
{
	recurse_to_limit((uintptr_t)depth);
}

static void overflow_default_stack(void *)
{
	start_runtime(1);
	spawn_named("bottomless", start_recursion, nullptr);
	kgo_finish();
}

TEST(an_overflow_of_the_default_stack_prints_a_backtrace)
{
	const char *message;
	char frame[64];

	call_site = alloc_shared_memory(sizeof(*call_site));
	message = check_killed_by(SIGSEGV, overflow_default_stack, nullptr);
	CHECK_CONTAINS(message, "\"bottomless\", which has 8192 KiB");
	CHECK_CONTAINS(message, "  #0 stack_test+0x");
	snprintf(frame, sizeof(frame), "  #1 stack_test+%#tx (9999 times)\n", *call_site);
	CHECK_CONTAINS(message, frame);
	CHECK_CONTAINS(message, "further frames are omitted");
}

TEST(a_large_frame_cannot_step_over_the_guard)
{
	for (size_t size = 20 * KIB; size < GUARD; size += 20 * KIB)
		check_overflow(size);
}

static struct kgo_chan *switch_chan;

static void receive_in_loop(void *)
{
	for (;;)
		CHECK_OK(kgo_chan_recv(switch_chan, nullptr, KGO_FOREVER));
}

/* The deepest point of each level is inside the switch. */
[[gnu::noinline]] static int descend_switching(int depth)
{
	volatile int level[32] = { depth };

	/* The first finds the receiver waiting, and the second waits for it. */
	kgo_chan_send(switch_chan, nullptr, KGO_FOREVER);
	kgo_chan_send(switch_chan, nullptr, KGO_FOREVER);
	return depth < (int)GIB ? descend_switching(depth + 1) + level[0] : 0;
}

static void overflow_switching(void *padding)
{
	volatile char pad[(size_t)padding];

	switch_chan = kgo_chan_new(0, 0);
	spawn_task(nullptr, receive_in_loop, nullptr);
	pad[0] = 0;
	descend_switching(pad[0]);
}

static void overflow_in_a_switch(void *padding)
{
	CHECK_OK(kgo_start(&(struct kgo_config){ .procs = 1, .stack_size = SMALL_STACK }));
	spawn_named("bottomless", overflow_switching, padding);
	kgo_finish();
}

/* The padding decides which frame of the library meets the guard. */
TEST(an_overflow_inside_a_switch_is_named_too)
{
	for (size_t padding = 16; padding <= 160; padding += 16) {
		const char *message =
			check_killed_by(SIGSEGV, overflow_in_a_switch, (void *)padding);

		CHECK_CONTAINS(message, "stack overflow");
		CHECK_CONTAINS(message, "bottomless");
	}
}

static char *forbidden;
static atomic_int faults;

static void forbid_page(void)
{
	forbidden = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK_NE(forbidden, MAP_FAILED);
}

static void touch_forbidden_page(void *)
{
	forbid_page();
	*(volatile char *)forbidden = 1;
}

static void allow_page(int, siginfo_t *info, void *)
{
	CHECK_EQ(info->si_addr, forbidden);
	CHECK_EQ(mprotect(forbidden, 1, PROT_READ | PROT_WRITE), 0);
	faults++;
}

static void handle_faults(void)
{
	struct sigaction action = { .sa_sigaction = allow_page, .sa_flags = SA_SIGINFO };

	CHECK_EQ(sigaction(SIGSEGV, &action, nullptr), 0);
}

TEST(other_faults_reach_the_handler_of_the_program)
{
	handle_faults();
	for (int run = 1; run <= 2; run++) {
		start_runtime(1);
		touch_forbidden_page(nullptr);
		spawn_task(nullptr, touch_forbidden_page, nullptr);
		CHECK_OK(kgo_finish());
		touch_forbidden_page(nullptr);
		CHECK_EQ(faults, 3 * run);
	}
}

TEST(an_overflow_is_fatal_despite_that_handler)
{
	handle_faults();
	check_overflow(256);
}

static void fault_in_task(void *arg)
{
	run_with_procs(1, touch_forbidden_page, arg);
}

TEST(an_unhandled_fault_is_not_called_an_overflow)
{
	CHECK_EQ(count_substrings(check_killed_by(SIGSEGV, fault_in_task, nullptr), "overflow"), 0);
}

static void call_trampoline_in_task(void *)
{
	run_with_procs(1, call_trampoline, nullptr);
}

TEST(a_stack_is_not_executable_by_default)
{
	check_killed_by(SIGSEGV, call_trampoline_in_task, nullptr);
}

static void load_library_and_call_trampoline(void *)
{
	if (!dlopen(get_build_path("tests/task/execstack.so"), RTLD_NOW)) {
		CHECK_CONTAINS(dlerror(), "executable stack");
		SKIP("this libc loads no library that needs an executable stack");
	}
	call_trampoline(nullptr);
}

TEST(a_library_that_is_loaded_later_can_make_it_executable)
{
	run_with_procs(1, load_library_and_call_trampoline, nullptr);
}

/* Too large to be compacted, which could otherwise happen before the last task has arrived. */
#define DEEP (KGO_COMPACT_MAX_LIVE + 16 * KIB)

static kgo_wg latch, arrivals;

NO_PROBES static void go_deep_and_wait(void *)
{
	volatile char frame[DEEP];

	/* Keeps clang from allocating only the elements that are used. */
	asm volatile("" : : "r"(frame) : "memory");
	for (size_t i = 0; i < sizeof(frame); i += 4 * KIB)
		frame[i] = 1;
	kgo_wg_done(&arrivals);
	join_tasks(&latch);
}

TEST(memory_goes_back_after_a_burst_of_deep_stacks)
{
	const int tasks = 200;
	const long burst = tasks * DEEP / KIB;
	kgo_wg wg = {};
	long before;

	start_runtime(2);
	before = read_proc_status("RssAnon");
	kgo_wg_add(&latch, 1);
	kgo_wg_add(&arrivals, tasks);
	spawn_tasks(&wg, tasks, go_deep_and_wait);
	join_tasks(&arrivals);
	CHECK_GT(read_proc_status("RssAnon") - before, burst * 3 / 4);

	kgo_wg_done(&latch);
	join_tasks(&wg);
	WAIT_UNTIL_TIMEOUT(3 * KGO_SEC, read_proc_status("RssAnon") - before < burst / 4);
	CHECK_OK(kgo_finish());
}
