// SPDX-License-Identifier: MIT
/* pthread_once(), on which std::call_once() is built too. */

#include "posix/once.h"
#include "posix/futex_table.h"

/* The state is 0, ONCE_DONE, or ONCE_RUNNING plus the fork generation of the running thread. */
constexpr uint32_t ONCE_RUNNING = 0x1;
constexpr uint32_t ONCE_DONE = 0x2;
constexpr uint32_t GENERATION_STEP = 0x4;

static uint32_t fork_generation;

/* A function that another thread of the parent was running never returns in the child. */
void once_reset_after_fork(void)
{
	fork_generation += GENERATION_STEP;
}

struct once_call {
	uint32_t *word;
	uint32_t final_state; /* 0 if the function is cancelled or throws */
};

static void once_call_finish(struct once_call *call)
{
	kgo_xchg(*call->word, call->final_state);
	futex_wake_all(call->word);
}

[[gnu::noinline]] static void once_run(uint32_t *word, void (*function)(void))
{
	struct futex_request request = {
		.word = word,
		.expected = fork_generation | ONCE_RUNNING,
		.deadline = NO_DEADLINE,
		.reason = KGO_WAIT_MUTEX,
	};

	for (uint32_t state; (state = kgo_load_acquire(*word)) != ONCE_DONE;) {
		if (state == request.expected) {
			futex_park_or_block(&request);
		} else if (kgo_cas(*word, state, request.expected)) {
			[[gnu::cleanup(once_call_finish)]] struct once_call call = { .word = word };

			function();
			call.final_state = ONCE_DONE;
			return;
		}
	}
}

int wrap_pthread_once(pthread_once_t *once, void (*function)(void))
{
	if (unlikely(kgo_load_acquire(*(uint32_t *)once) != ONCE_DONE))
		once_run((uint32_t *)once, function);
	return 0;
}
