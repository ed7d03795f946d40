// SPDX-License-Identifier: MIT
/*
 * kgo_timer_free() while a receive that has taken the tick still uses the timer. The timer is placed
 * across the start of a read-only page, so that a fault stops the receiver at a write to it.
 */
#include <kgo.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

#include "tests/support/harness.h"
#include "tests/support/polling.h"
#include "tests/support/tasks.h"
#include "tests/support/timing.h"
#include "tests/support/units.h"

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);
void __real_free(void *memory);
void __wrap_free(void *memory);

static char *second_page;
static size_t boundary_offset; /* of @second_page in the timer */
static size_t timer_size;
static thread_local bool is_allocating_timer;
static kgo_timer *_Atomic timer;
static atomic_bool tick_is_taken, timer_is_freed;
static atomic_int pause_count;

void *__wrap_malloc(size_t size)
{
	if (!is_allocating_timer)
		return __real_malloc(size);
	is_allocating_timer = false;
	timer_size = size;
	return second_page - boundary_offset;
}

void __wrap_free(void *memory)
{
	if (memory && memory == timer)
		timer_is_freed = true;
	else
		__real_free(memory);
}

static void protect_second_page(int protection)
{
	CHECK_EQ(mprotect(second_page, PAGE, protection), 0);
}

static void pause_receiver(int)
{
	protect_second_page(PROT_READ | PROT_WRITE);
	if (kgo_chan_len(kgo_timer_chan(timer)))
		return;
	pause_count++;
	tick_is_taken = true;
	sleep_thread(10 * SHORT_DELAY);
	CHECK(!timer_is_freed);
}

static void receive_tick(void *)
{
	is_allocating_timer = true;
	timer = kgo_timer_new(0);
	while (!kgo_chan_len(kgo_timer_chan(timer)))
		CHECK_OK(kgo_sleep(KGO_US));
	protect_second_page(PROT_READ);
	CHECK_OK(kgo_chan_recv(kgo_timer_chan(timer), nullptr, KGO_NOWAIT));
	protect_second_page(PROT_READ | PROT_WRITE);
	tick_is_taken = true;
}

TEST(a_timer_is_not_freed_before_the_receive_of_its_tick_returns)
{
	char *pages =
		mmap(nullptr, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK_NE(pages, MAP_FAILED);
	second_page = pages + PAGE;
	signal(SIGSEGV, pause_receiver);
	start_runtime(1);
	do {
		kgo_wg receiver = {};

		tick_is_taken = false;
		timer_is_freed = false;
		spawn_task(&receiver, receive_tick, nullptr);
		WAIT_UNTIL(tick_is_taken);
		kgo_timer_free(timer);
		CHECK(timer_is_freed);
		join_tasks(&receiver);
		boundary_offset += alignof(max_align_t);
	} while (boundary_offset < timer_size);
	CHECK_OK(kgo_finish());
	CHECK_GT(pause_count, 0);
}
