// SPDX-License-Identifier: MIT
/* Compaction drops the bytes below a stack pointer only if they are dead. */
#include <alloca.h>
#include <kgo.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdcountof.h>
#include <stdlib.h>
#include <ucontext.h>

#include "tests/support/compaction.h"
#include "tests/support/harness.h"
#include "tests/support/pattern.h"
#include "tests/support/polling.h"
#include "tests/support/process.h"
#include "tests/support/tasks.h"
#include "tests/support/units.h"

#define BUFFER_SIZE 256
#define NESTED_STACK_SIZE (64 * KIB)
/* From <linux/signal.h>, which conflicts with <signal.h>. */
#define SS_AUTODISARM (1U << 31)

/*
 * Both call @fn with the stack pointer at @top. The first has no unwind table, and keeps the old
 * stack pointer only in *@saved_sp. The table of the second leads back to the old stack.
 */
void call_without_table(void (*fn)(void), char *top, void **saved_sp);
void call_with_table(void (*fn)(void), char *top);

/* clang-format off */
#ifdef __x86_64__
asm(".pushsection .text\n"
	"call_without_table: push %rbx; mov %rdx, %rbx; mov %rsp, (%rbx); mov %rsi, %rsp\n"
	"call *%rdi; mov (%rbx), %rsp; pop %rbx; ret\n"
	"call_with_table: .cfi_startproc; push %rbp; mov %rsp, %rbp\n"
	".cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16\n"
	"mov %rsi, %rsp; call *%rdi; leave; ret; .cfi_endproc\n"
	".popsection");
#else
asm(".pushsection .text; .p2align 2\n"
	"call_without_table: stp x19, x30, [sp, -16]!; mov x19, x2; mov x9, sp; str x9, [x19]\n"
	"mov sp, x1; blr x0; ldr x9, [x19]; mov sp, x9; ldp x19, x30, [sp], 16; ret\n"
	"call_with_table: .cfi_startproc; stp x29, x30, [sp, -16]!; mov x29, sp\n"
	".cfi_def_cfa x29, 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
	"mov sp, x1; blr x0; mov sp, x29; ldp x29, x30, [sp], 16; ret; .cfi_endproc\n"
	".popsection");
#endif
/* clang-format on */

static kgo_wg latch;
static atomic_int parked_count;
static void *_Atomic parked_frames[16];

static void park(void)
{
	parked_frames[parked_count++] = __builtin_frame_address(0);
	join_tasks(&latch);
}

static void switch_by_assembly(char *stack)
{
	static void *saved_sp;

	call_without_table(park, stack + NESTED_STACK_SIZE, &saved_sp);
}

static void switch_with_table(char *stack)
{
	call_with_table(park, stack + NESTED_STACK_SIZE);
}

static void switch_by_context(char *stack)
{
	static ucontext_t caller, coroutine;

	CHECK_EQ(getcontext(&coroutine), 0);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = NESTED_STACK_SIZE };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, park, 0);
	CHECK_EQ(swapcontext(&caller, &coroutine), 0);
}

static void park_in_handler(int)
{
	park();
}

static void switch_by_signal(char *stack)
{
	struct sigaction action = { .sa_handler = park_in_handler,
				    .sa_flags = SA_ONSTACK | SA_NODEFER };
	stack_t nested = { stack, SS_AUTODISARM, NESTED_STACK_SIZE }, old;

	CHECK_EQ(sigaltstack(&nested, &old), 0);
	CHECK_EQ(sigaction(SIGUSR1, &action, nullptr), 0);
	raise(SIGUSR1);
	CHECK_EQ(sigaltstack(&old, nullptr), 0);
}

static void (*const switchers[])(char *stack) = { switch_by_assembly, switch_with_table,
						  switch_by_context, switch_by_signal };

/* Its frame lies below @stack. */
[[gnu::noinline]] static void check_frame_across_switch(long index, char *stack)
{
	char frame[BUFFER_SIZE];

	pattern_write(frame, 0, sizeof(frame));
	switchers[index](stack);
	pattern_check(frame, 0, sizeof(frame));
}

static void park_on_nested_stack(void *index)
{
	alignas(16) char stack[NESTED_STACK_SIZE];

	check_frame_across_switch((long)index, stack);
}

/* Stores 1 far below the caller's frame, and that byte's address in *@address. */
[[gnu::noinline]] static void write_dead_byte(volatile uintptr_t *address)
{
	volatile char frame[NESTED_STACK_SIZE];

	frame[0] = 1;
	*address = (uintptr_t)frame;
}

static int park_in_comparison(const void *, const void *)
{
	park();
	return 0;
}

/* It parks below a frame of a variable size, and below libc's. */
static void park_above_dead_byte(void *size)
{
	static uintptr_t address;
	char *elements = alloca((size_t)size);

	pattern_write(elements, 0, (size_t)size);
	write_dead_byte(&address);
	qsort(elements, 2, 1, park_in_comparison);
	CHECK_EQ(*(volatile char *)address, 0);
}

static void park_above_referenced_byte(void *)
{
	volatile uintptr_t address;

	write_dead_byte(&address);
	park();
	CHECK_EQ(*(volatile char *)address, 1);
}

TEST(only_dead_bytes_are_dropped)
{
	const int task_count = countof(switchers) + 2;

	kgo_wg_add(&latch, 1);
	start_runtime(1);
	spawn_task(nullptr, park_above_dead_byte, (void *)BUFFER_SIZE);
	spawn_task(nullptr, park_above_referenced_byte, nullptr);
	spawn_tasks(nullptr, countof(switchers), park_on_nested_stack);
	/* Only the manager supplies the unwind rules. */
	for (int i = 0; i < task_count; i++)
		WAIT_UNTIL(parked_frames[i] && !is_page_mapped(parked_frames[i]));
	kgo_wg_done(&latch);
	CHECK_OK(kgo_finish());
}

static int park_and_fork(struct dl_phdr_info *, size_t, void *)
{
	park();
	run_process(do_nothing, nullptr);
	return 1;
}

static void iterate_objects(void *)
{
	dl_iterate_phdr(park_and_fork, nullptr);
}

TEST(the_manager_does_not_wait_for_a_task_that_holds_the_loader_lock)
{
	kgo_wg_add(&latch, 1);
	start_runtime(1);
	spawn_task(nullptr, iterate_objects, nullptr);
	WAIT_UNTIL(parked_frames[0] && !is_page_mapped(parked_frames[0]));
	kgo_wg_done(&latch);
	CHECK_OK(kgo_finish());
}
