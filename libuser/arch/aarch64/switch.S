/* SPDX-License-Identifier: MIT */
/*
 * The context switch for arm64. It saves a struct arch_frame on the old stack, and restores one
 * from the new stack.
 */

#define FRAME_FPCR 160
#define FRAME_SIZE 176

#define AT_HWCAP2 26
#define HWCAP2_SME_BIT 23

	.arch_extension sme

.macro	function name
	.globl	\name
	.hidden	\name
	.type	\name, %function
\name:
.endm

.macro	save first, second, offset
	stp	\first, \second, [sp, \offset]
	.cfi_rel_offset \first, \offset
	.cfi_rel_offset \second, \offset + 8
.endm

.macro	restore first, second, offset
	ldp	\first, \second, [sp, \offset]
	.cfi_restore \first
	.cfi_restore \second
.endm

.macro	each_pair do
	\do	x29, x30, 0
	\do	x19, x20, 16
	\do	x21, x22, 32
	\do	x23, x24, 48
	\do	x25, x26, 64
	\do	x27, x28, 80
	\do	d8, d9, 96
	\do	d10, d11, 112
	\do	d12, d13, 128
	\do	d14, d15, 144
.endm

/*
 * Commits SME's pending lazy save, if there is one, and turns ZA off. A caller may have left its
 * live data in the thread's ZA, with TPIDR2_EL0 pointing to a buffer's address, a 16-bit count of
 * slices, and 6 reserved bytes. It reloads ZA from the buffer if it finds TPIDR2_EL0 null after the
 * call, on whichever thread that returns. Clobbers x9 to x12.
 */
.macro	commit_lazy_za_save
	adrp	x9, hwcap2
	ldr	x9, [x9, :lo12:hwcap2]
	tbz	x9, HWCAP2_SME_BIT, .Ldone
	mrs	x9, tpidr2_el0
	cbz	x9, .Ldone
	ldp	x10, x11, [x9]
	/* The AAPCS64 requires an abort if an unknown extension uses the reserved bytes. */
	lsr	x9, x11, 16
	cbz	x9, .Lknown_format
	brk	0
.Lknown_format:
	cbz	x10, .Lsaved
	mov	x12, 0
.Lnext_slice:
	cmp	x12, x11
	b.eq	.Lsaved
	str	za[w12, 0], [x10]
	addsvl	x10, x10, 1
	add	x12, x12, 1
	b	.Lnext_slice
.Lsaved:
	msr	tpidr2_el0, xzr
	smstop	za
.Ldone:
.endm

	.local	hwcap2
	.comm	hwcap2, 8, 8

	/* The priority puts it before any constructor of the program, which may start a runtime. */
	.section .init_array.00100, "aw", %init_array
	.p2align 3
	.xword	arch_read_hwcap2

	.text
	.p2align 2

function arch_read_hwcap2
	.cfi_startproc
	paciasp
	.cfi_negate_ra_state
	sub	sp, sp, 16
	.cfi_adjust_cfa_offset 16
	save	x29, x30, 0
	mov	x0, AT_HWCAP2
	bl	getauxval
	adrp	x1, hwcap2
	str	x0, [x1, :lo12:hwcap2]
	restore	x29, x30, 0
	add	sp, sp, 16
	.cfi_adjust_cfa_offset -16
	autiasp
	.cfi_negate_ra_state
	ret
	.cfi_endproc
	.size	arch_read_hwcap2, . - arch_read_hwcap2

	.p2align 4

/* All threads of a process share the authentication keys, so a task can resume on any of them. */
function arch_switch
	.cfi_startproc
	paciasp
	.cfi_negate_ra_state
	sub	sp, sp, FRAME_SIZE
	.cfi_adjust_cfa_offset FRAME_SIZE
	each_pair save
	commit_lazy_za_save
	mrs	x9, fpcr
	str	x9, [sp, FRAME_FPCR]

	mov	x10, sp
	mov	sp, x1
	stlr	x10, [x0]

	/* Writing FPCR is slow, so skip it if the value is unchanged. */
	ldr	x10, [sp, FRAME_FPCR]
	cmp	x9, x10
	b.eq	1f
	msr	fpcr, x10
1:	each_pair restore
	add	sp, sp, FRAME_SIZE
	.cfi_adjust_cfa_offset -FRAME_SIZE
	mov	x0, x2
	autiasp
	.cfi_negate_ra_state
	ret
	.cfi_endproc
	.size	arch_switch, . - arch_switch

/*
 * The outermost frame of every task. An unwinder looks up the return address minus 1, which the nop
 * keeps inside this CFI range.
 */
	.cfi_startproc
	.cfi_undefined x30
	nop
function arch_first_return
	blr	x19
	brk	0
	.cfi_endproc
	.size	arch_first_return, . - arch_first_return

/*
 * The linker enables a control-flow protection only if every object declares it. This file supports
 * branch target identification and return address signing, but not a guarded control stack, which
 * it does not switch.
 */
	.section .note.gnu.property, "a"
	.p2align 3
	.long	4, 16, 5		/* the sizes of name and contents; NT_GNU_PROPERTY_TYPE_0 */
	.asciz	"GNU"
	.long	0xc0000000, 4		/* GNU_PROPERTY_AARCH64_FEATURE_1_AND and its size */
	.long	1 | 2, 0		/* BTI and PAC; padding */

	.section .note.GNU-stack, "", %progbits
