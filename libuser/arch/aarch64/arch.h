/* SPDX-License-Identifier: MIT */
/* The architecture-specific operations for arm64. */
#ifndef KGO_ARCH_H
#define KGO_ARCH_H

#include <stdint.h>
#include <sys/auxv.h>
#include <ucontext.h>

/* Whether the static TLS lies below the thread pointer, and the thread descriptor above. */
#define ARCH_TLS_BELOW_THREAD_POINTER false
/* Versions for dlvsym(). libc has no older, incompatible definitions of these functions here. */
#define ARCH_PTHREAD_COND_VERSION nullptr
#define ARCH_PTHREAD_AFFINITY_VERSION nullptr

#define ARCH_MAX_PAGE_SIZE 65536
#define ARCH_SA_RESTORER 0
#define ARCH_REGISTER_PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h
#define ARCH_REGISTER_ARGUMENTS (a, b, c, d, e, f, g, h)

struct arch_fp_mode {
	uint64_t fpcr;
};

/*
 * The callee-saved state that arch_switch() pushes on a suspended stack. @fp and @lr form a frame
 * record, and @lr is signed by pointer authentication.
 */
struct arch_frame {
	alignas(16) uintptr_t fp;
	uintptr_t lr;
	uintptr_t x19_to_x28[10];
	uint64_t d8_to_d15[8];
	struct arch_fp_mode fp_mode;
};

#define ARCH_FRAME_PC_OFFSET offsetof(struct arch_frame, lr)
#define ARCH_FRAME_FP_OFFSET offsetof(struct arch_frame, fp)
/* The DWARF numbers of the stack pointer and the frame pointer. */
#define ARCH_DWARF_SP 31
#define ARCH_DWARF_FP 29

/*
 * Resumes the stack at @sp, whose pending arch_switch() returns @value. The store of the old stack
 * pointer to *@save has release semantics, and is the last access to the old stack.
 */
void *arch_switch(void **save, void *sp, void *value);
void arch_first_return(void);

/*
 * Signs @address as paciasp would with the stack pointer @sp. It is a no-op on a CPU without
 * pointer authentication.
 */
static inline uintptr_t arch_sign_return(void (*address)(void), void *sp)
{
	register uintptr_t x17 asm("x17") = (uintptr_t)address;
	register void *x16 asm("x16") = sp;

	asm("hint #8 // pacia1716" : "+r"(x17) : "r"(x16));
	return x17;
}

/*
 * Builds an initial frame below @top, and returns its address. A switch to it calls @entry in
 * @fp_mode, with the @value of arch_switch() as the argument.
 */
static inline void *arch_prepare_frame(void *top, void *entry, struct arch_fp_mode fp_mode)
{
	struct arch_frame *frame = (struct arch_frame *)top - 1;

	frame->fp = 0;
	frame->lr = arch_sign_return(arch_first_return, top);
	frame->x19_to_x28[0] = (uintptr_t)entry;
	frame->fp_mode = fp_mode;
	return frame;
}

static inline struct arch_fp_mode arch_get_fp_mode(void)
{
	struct arch_fp_mode mode;

	asm volatile("mrs %0, fpcr" : "=r"(mode.fpcr));
	return mode;
}

static inline void arch_set_fp_mode(struct arch_fp_mode mode)
{
	if (arch_get_fp_mode().fpcr != mode.fpcr)
		asm volatile("msr fpcr, %0" : : "r"(mode.fpcr));
}

/*
 * Loads the thread-local pointer @name without reusing its address. The compiler assumes that a
 * function stays on one thread, but a task can migrate.
 */
#define arch_load_tls(name) \
	({ \
		typeof(name) value__; \
		uintptr_t thread__; \
		asm volatile("mrs %1, tpidr_el0\n" \
			     "adrp %0, :gottprel:" #name "\n" \
			     "ldr %0, [%0, :gottprel_lo12:" #name "]\n" \
			     "ldr %0, [%1, %0]" \
			     : "=r"(value__), "=r"(thread__) \
			     : \
			     : "memory"); \
		value__; \
	})

/* A full memory barrier. */
static inline void arch_fence(void)
{
	asm volatile("dmb ish" : : : "memory");
}

/* A full barrier directly after an atomic read-modify-write, which on arm64 does not imply one. */
static inline void arch_fence_after_atomic(void)
{
	arch_fence();
}

/*
 * Makes system call @number; its fifth and sixth arguments are 0. Returns a negative errno on
 * failure.
 */
static inline long arch_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 asm("x8") = number;
	register long x0 asm("x0") = a;
	register long x1 asm("x1") = b;
	register long x2 asm("x2") = c;
	register long x3 asm("x3") = d;
	register long x4 asm("x4") = e;
	register long x5 asm("x5") = f;

	/*
	 * x8 is an output, because the kernel replaces it when it restarts a call after a stop
	 * signal.
	 */
	asm volatile("svc #0"
		     : "+r"(x0), "+r"(x8)
		     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
		     : "memory");
	return x0;
}

static inline long arch_syscall(long number, long a, long b, long c, long d)
{
	return arch_syscall6(number, a, b, c, d, 0, 0);
}

/* A delay for spin loops. It uses isb, because yield is a no-op on most cores. */
static inline void arch_relax(void)
{
	asm volatile("isb" : : : "memory");
}

static inline uintptr_t arch_get_signal_sp(const ucontext_t *context)
{
	return context->uc_mcontext.sp;
}

static inline uintptr_t arch_get_signal_pc(const ucontext_t *context)
{
	return context->uc_mcontext.pc;
}

static inline void *arch_get_thread_pointer(void)
{
	void *pointer;

	asm volatile("mrs %0, tpidr_el0" : "=r"(pointer));
	return pointer;
}

static inline bool arch_thread_pointer_is_writable(void)
{
	return true;
}

static inline void arch_set_thread_pointer(void *pointer, bool)
{
	asm volatile("msr tpidr_el0, %0" : : "r"(pointer) : "memory");
}

/* Tests HWCAP2_POE, which the headers of Linux 6.1 lack. */
static inline bool arch_has_protection_keys(void)
{
	return getauxval(AT_HWCAP2) >> 63;
}

/* The register is POR_EL0. */
static inline uint64_t arch_get_key_rights(void)
{
	uint64_t rights;

	asm volatile("mrs %0, s3_3_c10_c2_4" : "=r"(rights));
	return rights;
}

static inline void arch_set_key_rights(uint64_t rights)
{
	asm volatile("msr s3_3_c10_c2_4, %0; isb" : : "r"(rights) : "memory");
}

#endif
