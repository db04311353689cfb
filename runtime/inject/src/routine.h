/* Assembler macros for the routines that probes call. */
#include "context.h"

	.intel_syntax noprefix
	.text

.macro FUNCTION name
	.globl \name
	.hidden \name
	.type \name, @function
	.p2align 4
\name:
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro SAVE reg
	push \reg
	.cfi_adjust_cfa_offset 8
.endm

.macro RESTORE reg
	pop \reg
	.cfi_adjust_cfa_offset -8
.endm

/* Calls a C function with the return address as its argument, preserving the
 * flags too. With vectors set, the function may call libc. With frame set, its
 * second argument points at the saved rbp, below that address. */
.macro THUNK name, function, vectors=0, frame=0
FUNCTION \name
	SAVE rbp
	.cfi_offset rbp, -16
	mov rbp, rsp
	.cfi_def_cfa_register rbp
	push rax
	lahf
	seto al
	.irp reg, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	push \reg
	.endr
	and rsp, -16
	mov rdi, [rbp + 8]
	.if \frame
	mov rsi, rbp
	.endif
	.if \vectors
	sub rsp, 512
	fxsave64 [rsp]
	call \function
	fxrstor64 [rsp]
	.else
	call \function
	.endif
	lea rsp, [rbp - 80]
	.irp reg, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop \reg
	.endr
	add al, 127
	sahf
	pop rax
	pop rbp
	.cfi_def_cfa rsp, 8
	.cfi_restore rbp
	ret
END \name
.endm

.macro SAVE_THREE
	SAVE rax
	SAVE rcx
	SAVE rdx
.endm

.macro RESTORE_THREE
	RESTORE rdx
	RESTORE rcx
	RESTORE rax
.endm

/* Leaves by an instruction, in the middle of a routine. */
.macro LEAVE_BY instruction:vararg
	.cfi_remember_state
	RESTORE_THREE
	\instruction
	.cfi_restore_state
.endm

/* Finds the mark of the address in rax, at offset rcx. If its tag matches, rdx
 * is the address's offset in the granule. */
.macro FIND_MARK other_tag
	mov ecx, gs:[CX_MARK_MASK]
	and ecx, eax
	mov rdx, gs:[rcx + CX_MARKS]
	add rdx, gs:[CX_EPOCH]
	add rdx, rax
	cmp rdx, HR_GRANULE - 1
	ja \other_tag
.endm
