/* The routines that record a run of a loop, under the rules of probe.S. They clobber the flags. */
#include "routine.h"

THUNK loop_slowly, hr_probe_loop
THUNK sweep_slowly, hr_probe_sweep
THUNK nest, hr_probe_nest
THUNK leap, hr_probe_leap

/* Each records a run of a loop, unless the filter has it. args: the first
 * address, the distance from there to the end, and the shape. sweep_WRITES is
 * for loops that go up by a fraction of a granule, and looks for short runs
 * among the marks, unless the probe has. Its last argument has a bit for each byte touched. */
.macro SWEEP writes
FUNCTION sweep_\writes
	cmp dword ptr gs:[CX_MUTED], 0
	jne 5f
	cmp qword ptr gs:[CX_ARGS + 8], HR_GRANULE
	jbe sweep_slowly
	cmp qword ptr gs:[CX_ARGS + 8], HR_LONGEST_SWEEP
	ja loop
	SAVE_THREE
	SAVE rsi
	mov rax, gs:[CX_ARGS]
	mov rsi, gs:[CX_ARGS + 8]
2:	FIND_MARK 1f
	mov rdx, gs:[rdx * 8 + CX_BYTES]
	mov rcx, gs:[rcx + CX_MARKS + MARK_UNSEEN(\writes)]
	cmp esi, HR_GRANULE
	jae 3f
	mov eax, gs:[rsi * 8 + CX_PREFIXES]
	and eax, gs:[CX_ARGS + 24]
	imul rdx, rax
	test rdx, rcx
	jnz 1f
4:	.cfi_remember_state
	RESTORE rsi
	RESTORE_THREE
	ret
	.cfi_restore_state
3:	imul rdx, gs:[CX_ARGS + 24]
	test rdx, rcx
	jnz 1f
	add rax, HR_GRANULE
	sub esi, HR_GRANULE
	jnz 2b
	jmp 4b
1:	RESTORE rsi
	RESTORE_THREE
	jmp sweep_slowly
5:	ret
END sweep_\writes
.endm

	SWEEP 0
	SWEEP 1

/* The same for a stride that is known only now, as the last argument. The
 * distance is to the last access, and is signed. */
FUNCTION walk
	SAVE_THREE
	mov rax, gs:[CX_ARGS + 24]
	mov rdx, gs:[CX_ARGS + 8]
	lea rcx, [rax + HR_MAX_STRIDE - 1]
	cmp rcx, 2 * HR_MAX_STRIDE - 1
	jae 2f
	test rax, rax
	jns 1f
	neg rdx
1:	inc rdx
	shl rax, 7
	mov gs:[CX_ARGS + 8], rdx
	or gs:[CX_ARGS + 16], rax
	LEAVE_BY jmp loop
2:	RESTORE_THREE
	jmp leap
END walk

FUNCTION loop
	cmp dword ptr gs:[CX_MUTED], 0
	jne 2f
	SAVE_THREE
	mov rax, gs:[CX_ARGS]
	mov edx, gs:[CX_ARGS + 16]
	imul ecx, edx, POINT_HASH
	shr ecx, 8
	add ecx, eax
	and ecx, (HR_RUNS - 1) * 8
	add rax, gs:[CX_RUN_EPOCH]
	cmp rax, gs:[rcx * 2 + CX_RUNS]
	jne 1f
	cmp edx, gs:[rcx * 2 + CX_RUNS + RUN_SHAPE]
	jne 1f
	mov eax, gs:[rcx * 2 + CX_RUNS + RUN_LENGTH]
	cmp rax, gs:[CX_ARGS + 8]
	jb 1f
	LEAVE_BY ret
1:	RESTORE_THREE
	jmp loop_slowly
2:	ret
END loop

	.section .note.GNU-stack, "", @progbits
