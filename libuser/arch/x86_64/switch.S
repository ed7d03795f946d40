/* SPDX-License-Identifier: MIT */
/*
 * The context switch for x86-64. It saves a struct arch_frame on the old stack, and restores one
 * from the new stack.
 */

.macro	function name
	.globl	\name
	.hidden	\name
	.type	\name, @function
	.p2align 4
\name:
.endm

.macro	save register
	pushq	\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \register, 0
.endm

.macro	restore register
	popq	\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore \register
.endm

	.text

function arch_switch
	.cfi_startproc
	/* These stores have a long latency, so issue them first, into the red zone. */
	stmxcsr	-56(%rsp)
	fnstcw	-52(%rsp)
	save	%rbp
	save	%rbx
	save	%r12
	save	%r13
	save	%r14
	save	%r15
	subq	$8, %rsp
	.cfi_adjust_cfa_offset 8
	movl	(%rsp), %eax
	movzwl	4(%rsp), %ecx

	xchgq	%rsi, %rsp
	movq	%rsi, (%rdi)

	/* Loading the control words is slow, so skip it if they are unchanged. */
	xorl	(%rsp), %eax
	xorw	4(%rsp), %cx
	orl	%ecx, %eax
	jnz	2f
	.cfi_remember_state
1:	addq	$8, %rsp
	.cfi_adjust_cfa_offset -8
	restore	%r15
	restore	%r14
	restore	%r13
	restore	%r12
	restore	%rbx
	restore	%rbp
	movq	%rdx, %rax
	ret
	.cfi_restore_state
2:	ldmxcsr	(%rsp)
	fldcw	4(%rsp)
	jmp	1b
	.cfi_endproc
	.size	arch_switch, . - arch_switch

/*
 * The outermost frame of every task. An unwinder looks up the return address minus 1, which the nop
 * keeps inside this CFI range.
 */
	.cfi_startproc
	.cfi_undefined %rip
	nop
function arch_first_return
	movq	%rax, %rdi
	call	*%rbx
	ud2
	.cfi_endproc
	.size	arch_first_return, . - arch_first_return

/*
 * The linker enables a control-flow protection only if every object declares it. This file supports
 * indirect branch tracking, but not shadow stacks, which it does not switch.
 */
	.section .note.gnu.property, "a"
	.p2align 3
	.long	4, 16, 5		/* the sizes of name and contents; NT_GNU_PROPERTY_TYPE_0 */
	.asciz	"GNU"
	.long	0xc0000002, 4		/* GNU_PROPERTY_X86_FEATURE_1_AND and its size */
	.long	1, 0			/* IBT; padding */

	.section .note.GNU-stack, "", @progbits
