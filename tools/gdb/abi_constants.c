// SPDX-License-Identifier: MIT
/*
 * The constants that kgo-gdb.py needs from uapi/. As with the kernel's asm-offsets.c, this file is
 * only compiled to assembly, so it also works when cross-building. rules.mk extracts each string
 * that starts with "->" as a line of Python.
 */

#include <stddef.h>

#include "uapi/state_names.h"

#define MARK(python) "\n.ascii \"->" python "\""

/* Without operands, so that the compiler does not interpret braces. */
#define EMIT_LINE(python) asm volatile(MARK(python))

#define EMIT(python, ...) asm volatile(MARK(python) : : __VA_ARGS__)
#define EMIT_CONSTANT(name) EMIT(#name " = %0", "i"(name))
#define EMIT_NAME(value, name) EMIT("    %0: '" name "',", "i"(value));
#define EMIT_FIELD(name, type, member) \
	EMIT(#name " = slice(%0, %1)", "i"(offsetof(type, member)), \
	     "i"(offsetof(type, member) + sizeof(((type *)0)->member)))

void emit_constants(void)
{
	EMIT_CONSTANT(KGO_OFF_GS);
	EMIT_CONSTANT(KGO_OFF_NAMES);
	EMIT_CONSTANT(KGO_STACK_ARENA_BITS);
	EMIT_CONSTANT(KGO_STACK_SLOT_UNIT);
	EMIT_CONSTANT(KGO_STACK_GUARD);
	EMIT_CONSTANT(KGO_NAME_SIZE);
	EMIT_CONSTANT(KGO_G_SIZE);
	EMIT_CONSTANT(KGO_G_STARTED);
	EMIT_CONSTANT(KGO_G_NAMED);
	EMIT_CONSTANT(KGO_G_IDLE);
	EMIT_CONSTANT(KGO_G_WAITING);
	EMIT_CONSTANT(KGO_G_DEAD);

	EMIT_FIELD(G_STATE, struct kgo_g, state);
	EMIT_FIELD(G_REASON, struct kgo_g, reason);
	EMIT_FIELD(G_FLAGS, struct kgo_g, flags);
	EMIT_FIELD(G_ID, struct kgo_g, id);
	EMIT_FIELD(G_FUNCTION, struct kgo_g, function);
	EMIT_FIELD(G_SPAWNED_AT, struct kgo_g, spawned_at);
	EMIT_FIELD(G_STACK, struct kgo_g, stack);
	EMIT_FIELD(STACK_TOP_SP, struct kgo_stack_top, sp);
	EMIT_FIELD(STACK_TOP_FRAMES_TOP, struct kgo_stack_top, frames_top);

	EMIT_LINE("G_STATE_NAMES = {");
	KGO_G_STATE_NAMES(EMIT_NAME);
	EMIT_LINE("}");

	EMIT_LINE("WAIT_REASON_NAMES = {");
	KGO_WAIT_REASON_NAMES(EMIT_NAME);
	EMIT_LINE("}");
}
