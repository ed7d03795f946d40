/* SPDX-License-Identifier: MIT */
/* The conditions under which each switch, and each task's end, takes the slow path. */
#ifndef KGO_CORE_SWITCH_MODE_H
#define KGO_CORE_SWITCH_MODE_H

#include "base/compiler.h"

/* One load of @any tests all conditions. */
union switch_mode {
	struct {
		bool saves_thread_state; /* see core/thread_state.c; it is never cleared */
		/* While it is not 0, each switch passes through the system stack. */
		uint8_t indirection_count;
	};
	uint16_t any;
};

[[gnu::visibility("hidden")]] extern union switch_mode switch_mode;

static inline bool switch_is_slow(void)
{
	return unlikely(kgo_load(switch_mode.any));
}

static inline void switch_enable_thread_state(void)
{
	kgo_store(switch_mode.saves_thread_state, true);
}

static inline bool switch_is_indirect(void)
{
	return unlikely(kgo_load(switch_mode.indirection_count));
}

static inline void switch_add_indirection(int delta)
{
	__atomic_fetch_add(&switch_mode.indirection_count, delta, __ATOMIC_RELAXED);
}

static inline void switch_reset_indirection(void)
{
	kgo_store(switch_mode.indirection_count, 0);
}

#endif
