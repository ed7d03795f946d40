/* SPDX-License-Identifier: MIT */
/* Runs machine code on the caller's stack, as GCC does for a nested function. */
#ifndef KGO_TEST_TRAMPOLINE_H
#define KGO_TEST_TRAMPOLINE_H

#include <stdint.h>

#include "tests/support/harness.h"

#define TRAMPOLINE_RESULT 42

static inline void call_trampoline(void *)
{
#ifdef __aarch64__
	uint32_t code[] = { 0x52800000 | TRAMPOLINE_RESULT << 5, 0xd65f03c0 }; /* mov w0; ret */
#else
	uint8_t code[] = { 0xb8, TRAMPOLINE_RESULT, 0, 0, 0, 0xc3 }; /* mov eax; ret */
#endif
	int (*function)(void) = (int (*)(void))code;

	__builtin___clear_cache((char *)code, (char *)code + sizeof(code));
	asm volatile("" : "+r"(function) : "m"(code));
	CHECK_EQ(function(), TRAMPOLINE_RESULT);
}

#endif
