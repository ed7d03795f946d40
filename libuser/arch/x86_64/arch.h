/* SPDX-License-Identifier: MIT */
/* The architecture-specific operations for x86-64. */
#ifndef KGO_ARCH_H
#define KGO_ARCH_H

#include <stdint.h>
#include <sys/auxv.h>
#include <sys/platform/x86.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <asm/hwcap2.h>
#include <asm/prctl.h>

/* Whether the static TLS lies below the thread pointer, and the thread descriptor above. */
#define ARCH_TLS_BELOW_THREAD_POINTER true
/* Versions for dlvsym(), of functions of which libc also has an older, incompatible definition. */
#define ARCH_PTHREAD_COND_VERSION "GLIBC_2.3.2"
#define ARCH_PTHREAD_AFFINITY_VERSION "GLIBC_2.3.4"

#define ARCH_MAX_PAGE_SIZE 4096
/* The flag that libc adds to each signal action. */
#define ARCH_SA_RESTORER 0x04000000
/* The integer arguments that a call passes in registers. */
#define ARCH_REGISTER_PARAMETERS long a, long b, long c, long d, long e, long f
#define ARCH_REGISTER_ARGUMENTS (a, b, c, d, e, f)

struct arch_fp_mode {
	uint32_t mxcsr;
	uint16_t x87;
};

/* The callee-saved state that arch_switch() pushes on a suspended stack. */
struct arch_frame {
	struct arch_fp_mode fp_mode;
	uintptr_t r15, r14, r13, r12, rbx, rbp, rip;
};

#define ARCH_FRAME_PC_OFFSET offsetof(struct arch_frame, rip)
#define ARCH_FRAME_FP_OFFSET offsetof(struct arch_frame, rbp)
/* The DWARF numbers of the stack pointer and the frame pointer. */
#define ARCH_DWARF_SP 7
#define ARCH_DWARF_FP 6

/*
 * Resumes the stack at @sp, whose pending arch_switch() returns @value. The store of the old stack
 * pointer to *@save has release semantics, and is the last access to the old stack.
 */
void *arch_switch(void **save, void *sp, void *value);
void arch_first_return(void);

/*
 * Builds an initial frame below @top, and returns its address. A switch to it calls @entry in
 * @fp_mode, with the @value of arch_switch() as the argument.
 */
static inline void *arch_prepare_frame(void *top, void *entry, struct arch_fp_mode fp_mode)
{
	struct arch_frame *frame = (struct arch_frame *)top - 1;

	frame->fp_mode = fp_mode;
	frame->rbx = (uintptr_t)entry;
	frame->rbp = 0;
	frame->rip = (uintptr_t)arch_first_return;
	return frame;
}

static inline struct arch_fp_mode arch_get_fp_mode(void)
{
	uint32_t mxcsr;
	uint16_t x87;

	asm volatile("stmxcsr %0; fnstcw %1" : "=m"(mxcsr), "=m"(x87));
	return (struct arch_fp_mode){ mxcsr, x87 };
}

static inline void arch_set_fp_mode(struct arch_fp_mode mode)
{
	struct arch_fp_mode old = arch_get_fp_mode();

	if (old.mxcsr != mode.mxcsr || old.x87 != mode.x87)
		asm volatile("ldmxcsr %0; fldcw %1" : : "m"(mode.mxcsr), "m"(mode.x87));
}

/*
 * Loads the thread-local pointer @name without reusing its address. The compiler assumes that a
 * function stays on one thread, but a task can migrate.
 */
#define arch_load_tls(name) \
	({ \
		typeof(name) value__; \
		asm volatile("movq " #name "@gottpoff(%%rip), %0; movq %%fs:(%0), %0" \
			     : "=r"(value__) \
			     : \
			     : "memory"); \
		value__; \
	})

/*
 * A full memory barrier. It is cheaper than mfence, and its offset avoids a false dependency on the
 * return address and the red zone.
 */
static inline void arch_fence(void)
{
	asm volatile("lock addl $0, -132(%%rsp)" : : : "memory", "cc");
}

/* A full barrier directly after an atomic read-modify-write, which on x86-64 already is one. */
static inline void arch_fence_after_atomic(void)
{
	asm volatile("" : : : "memory");
}

/*
 * Makes system call @number; its fifth and sixth arguments are 0. Returns a negative errno on
 * failure.
 */
static inline long arch_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 asm("r10") = d;
	register long r8 asm("r8") = e;
	register long r9 asm("r9") = f;

	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory");
	return number;
}

static inline long arch_syscall(long number, long a, long b, long c, long d)
{
	return arch_syscall6(number, a, b, c, d, 0, 0);
}

static inline void arch_relax(void)
{
	asm volatile("pause" : : : "memory");
}

static inline uintptr_t arch_get_signal_sp(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RSP];
}

static inline uintptr_t arch_get_signal_pc(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RIP];
}

static inline void *arch_get_thread_pointer(void)
{
	void *pointer;

	asm volatile("movq %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

static inline bool arch_thread_pointer_is_writable(void)
{
	return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

/* @is_writable is the result of the function above. Without it, this costs a system call. */
static inline void arch_set_thread_pointer(void *pointer, bool is_writable)
{
	if (__builtin_expect(is_writable, true))
		asm volatile("wrfsbase %0" : : "r"(pointer) : "memory");
	else
		arch_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)pointer, 0, 0);
}

static inline bool arch_has_protection_keys(void)
{
	return CPU_FEATURE_PRESENT(OSPKE);
}

static inline uint64_t arch_get_key_rights(void)
{
	uint32_t rights;

	asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
	return rights;
}

static inline void arch_set_key_rights(uint64_t rights)
{
	asm volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

#endif
