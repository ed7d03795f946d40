// SPDX-License-Identifier: MIT
/* Programs built with AddressSanitizer. A false report ends the test. */
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <kgo.h>
#include <sanitizer/asan_interface.h>
#include <unistd.h>

#include "report.h"
#include "tests/support/file_io.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"
#include "tests/support/procfs.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

extern "C" int __asan_option_detect_stack_use_after_return;

extern "C" const char *__asan_default_options(void)
{
	return REPORT_OPTIONS;
}

static void use_fake_stacks(bool use)
{
	__asan_option_detect_stack_use_after_return = use;
}

[[gnu::noinline]] static void escape(void *pointer)
{
	asm volatile("" : : "r"(pointer) : "memory");
}

/* Calls @fn below frames that have red zones. */
[[gnu::noinline]] static void descend(int depth, kgo_fn *fn, void *arg)
{
	char local[40];

	memset(local, depth, sizeof(local));
	escape(local);
	if (depth)
		descend(depth - 1, fn, arg);
	else
		fn(arg);
	CHECK_EQ(local[0], (char)depth);
}

static void check_no_poison_below(void *)
{
	char *frame = (char *)__builtin_frame_address(0);

	CHECK(!__asan_region_is_poisoned(frame - 16 * KIB, 16 * KIB));
}

static void throw_after_moving(void *)
{
	change_thread();
	throw 1;
}

static void jump_after_moving(void *target)
{
	change_thread();
	longjmp(*(jmp_buf *)target, 1);
}

static void throw_and_jump(void *)
{
	jmp_buf target;

	try {
		descend(8, throw_after_moving, nullptr);
	} catch (int) {
		check_no_poison_below(nullptr);
	}
	if (!setjmp(target))
		descend(8, jump_after_moving, &target);
	check_no_poison_below(nullptr);
}

TEST(exceptions_and_longjmp_leave_no_poison)
{
	/* So far from a thread's own stack that the sanitizer cannot clean both at one go. */
	kgo_config config = {};

	config.procs = 1;
	config.stack_size = 128 * MIB;
	for (bool fake : { false, true }) {
		use_fake_stacks(fake);
		CHECK_OK(kgo_start(&config));
		spawn_tasks(nullptr, 4, throw_and_jump);
		CHECK_OK(kgo_finish());
	}
}

static void yield_below_frames(void *)
{
	descend(2, [](void *) { kgo_yield(); }, nullptr);
}

TEST(fake_stacks_end_with_their_tasks)
{
	const int batches = 10, batch = 3;
	long before = 0, threads = 0;

	use_fake_stacks(true);
	start_runtime(1);
	for (int i = 0; i <= batches; i++) {
		kgo_wg wg = {};

		spawn_tasks(&wg, batch, yield_below_frames);
		join_tasks(&wg);
		threads = threads ?: count_threads();
		before = before ?: read_proc_status("VmSize");
	}
	/* Each is more than 2 MiB, but a new worker has one too. */
	CHECK_LT(read_proc_status("VmSize") - before,
		 (batches * batch + 16 * (count_threads() - threads)) * KIB);
	CHECK_OK(kgo_finish());
}

static kgo_wg never;
static char *abandoned_frame;

static void wait_forever(void *)
{
	abandoned_frame = (char *)__builtin_frame_address(0);
	join_tasks(&never);
}

TEST(abandoned_tasks_leave_no_poison)
{
	use_fake_stacks(false);
	capture_stderr();
	kgo_wg_add(&never, 1);
	CHECK_EQ(kgo_run(
			 nullptr, [](void *) { descend(8, wait_forever, nullptr); }, nullptr),
		 -EDEADLK);
	CHECK(!__asan_region_is_poisoned(abandoned_frame, 512));
}

static void run_task(void *fn)
{
	start_runtime(1);
	spawn_named("culprit", (kgo_fn *)fn, nullptr);
	CHECK_OK(kgo_finish());
}

[[gnu::noinline]] static void write_at(volatile char *at)
{
	EXPECT_CALLER(INTO_THE_CALL);
	*at = 1;
}

static void overrun_a_local(void *)
{
	char local[8];
	volatile size_t size = sizeof(local);

	change_thread();
	write_at(local + size);
	escape(local);
}

TEST(an_overrun_is_reported_with_the_stack_of_the_task)
{
	use_fake_stacks(false);
	CHECK_CONTAINS(check_report(run_task, (void *)overrun_a_local, "stack-buffer-overflow"),
		       "'local'");
}

static char *volatile dangling;

[[gnu::noinline]] static void leak_a_local(void)
{
	char local[8];

	dangling = local;
	change_thread();
	escape(local);
}

static void use_after_return(void *)
{
	leak_a_local();
	change_thread();
	write_at(dangling);
	escape(nullptr);
}

TEST(a_use_after_return_is_reported)
{
	use_fake_stacks(true);
	check_report(run_task, (void *)use_after_return, "stack-use-after-return");
}

static void overflow(void *)
{
	descend(1 << 20, do_nothing, nullptr);
}

TEST(a_stack_overflow_names_the_task)
{
	use_fake_stacks(false);
	CHECK_CONTAINS(check_killed_by(SIGSEGV, run_task, (void *)overflow),
		       "stack overflow in task 1 \"culprit\"");
}

static void fault(void *)
{
	write_at((char *)8);
	escape(nullptr);
}

TEST(a_wild_pointer_is_reported)
{
	check_report(run_task, (void *)fault, "SEGV on unknown address");
}

static kgo_wg holding;

static void hold_memory(void *)
{
	void *held[] = { malloc(100) };

	escape(held);
	descend(
		2,
		[](void *) {
			kgo_wg_done(&holding);
			join_tasks(&never);
		},
		nullptr);
	free(held[0]);
}

static void lose_memory(void *)
{
	escape(malloc(77));
}

static void spawn_and_exit(void *)
{
	/* Neither starts: there is one P, and its slice is long. */
	spawn_task(nullptr, free, malloc(200));
	spawn_task(nullptr, do_nothing, nullptr);
	exit(0);
}

static void exit_with_live_tasks(void *)
{
	struct kgo_attr apart = {};

	kgo_wg_add(&never, 1);
	/* The leak check can wait for a whole slice, if a task spins on a lock that it holds. */
	start_runtime_with_slice(1, get_time_scale() * 500 * KGO_MS);
	for (bool fake : { false, true }) {
		use_fake_stacks(fake);
		kgo_wg_add(&holding, 1);
		spawn_task(nullptr, hold_memory, nullptr);
		join_tasks(&holding);
	}
	/* On a stack that no later task gets, stale pointers and all. */
	apart.stack_size = MIB;
	apart.wg = &holding;
	CHECK_OK(kgo_spawn_with(&apart, lose_memory, nullptr));
	join_tasks(&holding);
	spawn_task(nullptr, spawn_and_exit, nullptr);
	kgo_finish();
}

TEST(memory_that_live_tasks_hold_at_exit_is_no_leak)
{
	check_report(exit_with_live_tasks, nullptr, " 77 byte(s) leaked in 1 allocation(s)");
}

static void hold_in_variable(void *index)
{
	static thread_local char *volatile memory;

	free(memory);
	memory = (char *)malloc(1);
	*memory = (long)index;
	change_thread();
	CHECK_EQ(*memory, (long)index);
}

static void exit_after_tasks_have_ended(void *)
{
	kgo_wg ended = {};

	start_runtime(1);
	spawn_tasks(&ended, 4, hold_in_variable);
	join_tasks(&ended);
	exit(0);
}

TEST(variables_follow_the_task_and_are_no_leak_after_its_end)
{
	run_process(exit_after_tasks_have_ended, nullptr);
}

TEST(destructors_of_variables_run_under_the_sanitizer)
{
	static int destroyed_count;

	for (int round = 1; round <= 2; round++) {
		run_with_procs(
			1,
			[](void *) {
				static thread_local struct counted {
					~counted()
					{
						destroyed_count++;
					}
				} variable;
			},
			nullptr);
		CHECK_EQ(destroyed_count, round);
	}
}
