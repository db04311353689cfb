/* What probes call. Each routine is entered between any two instructions of the
 * program, with the red zone already stepped over, and preserves every register.
 * The instruction after the call is a nop that describes the probe (struct
 * hr_probe). Arguments are in the context. */
#include "routine.h"

THUNK access_slowly, hr_probe_access
THUNK resume_signals, hr_resume_signals
THUNK range, hr_probe_range
THUNK idle, hr_probe_idle
THUNK string, hr_probe_string
THUNK scanned, hr_probe_scanned
THUNK lanes, hr_probe_lanes
THUNK atomic_begin, hr_probe_atomic_begin
THUNK count_begin, hr_probe_count_begin
THUNK atomic_end, hr_probe_atomic_end
THUNK poll, hr_probe_poll
THUNK publish, hr_probe_publish
THUNK offer, hr_probe_offer
THUNK flagged, hr_probe_flagged
THUNK turns, hr_probe_turns
THUNK unwound, hr_probe_unwound
THUNK hr_attach, hr_probe_attach, 1

/* After locked arithmetic. It leaves the flags alone. */
FUNCTION count_end
	SAVE_THREE
	mov rax, gs:[CX_TICKETS]
	mov ecx, [rax]
	mov edx, gs:[CX_TICKET_SUM]
	lea ecx, [rcx + rdx]
	jrcxz 1f
	LEAVE_BY jmp atomic_end
1:	RESTORE_THREE
	ret
END count_end

/* Leaves for flagged if the access is a store to a flag at the address in rax. */
.macro IF_FLAG
	cmp byte ptr [rip + hr_has_flags], 0
	je .Lplain\@
	imul ecx, eax, POINT_HASH
	shr ecx, 32 - HR_FLAG_BITS
	shl ecx, 4
	add rcx, [rip + hr_process]
	cmp rax, [rcx]
	jne .Lplain\@
	mov rcx, [rsp + 24]
	cmp byte ptr [rcx + 3], 0
	jns .Lplain\@
	LEAVE_BY jmp flagged
.Lplain\@:
.endm

/* Finds the point whose key is in rdx, at offset rcx. */
.macro FIND_POINT absent
	imul rcx, rdx, POINT_HASH
	shr rcx, 27
	and ecx, gs:[CX_POINT_MASK]
	cmp rdx, gs:[rcx + CX_POINTS + POINT_KEY]
	jne \absent
.endm

/* Gives the newest frames the points that they had when last they were called
 * this way, and returns the top one's in ecx. It returns 0 if resolve_stack has
 * to do it, and changes only rcx and rdx. */
FUNCTION resolve_frames
	SAVE rax
	SAVE rsi
	movzx esi, word ptr gs:[CX_TOP]
	mov eax, esi
	cmp qword ptr gs:[CX_FRAME_STACKS + 8 * HR_FRAMES], 0
	jne 4f
1:	dec eax
	js 4f
	movzx ecx, word ptr gs:[rax * 8 + CX_FRAME_CALLS + 6]
	test ecx, ecx
	jz 1b
2:	inc eax
	mov rdx, gs:[rax * 8 + CX_FRAME_CALLS]
	shl rdx, 16
	or rdx, rcx
	FIND_POINT 4f
	movzx ecx, word ptr gs:[rcx + CX_POINTS + POINT_ID]
	mov gs:[rax * 8 + CX_FRAME_CALLS + 6], cx
	cmp eax, esi
	jne 2b
3:	.cfi_remember_state
	RESTORE rsi
	RESTORE rax
	ret
	.cfi_restore_state
4:	xor ecx, ecx
	jmp 3b
END resolve_frames

/* The routines from here on clobber the flags, as the probe has already.
 *
 * miss_CLASS_WRITES marks and records an access, unless it is marked: a group
 * calls it for each member. While nothing can race, one miss marks a whole granule. */
.macro MISS name, class, writes, append
FUNCTION \name
	SAVE_THREE
	mov rax, gs:[CX_ARGS]
	.if \writes && \class <= 3
	IF_FLAG
	.endif
	mov byte ptr gs:[CX_BUSY], 1
	FIND_MARK 8f
	mov rdx, gs:[rdx * 8 + CX_BYTES + 8 * HR_GRANULE * \class]
	and rdx, gs:[rcx + CX_MARKS + MARK_UNSEEN(\writes)]
	jz 4f
	xor gs:[rcx + CX_MARKS + MARK_UNSEEN(\writes)], rdx
1:	\append \class, 9f
8:	prefetcht0 gs:[rcx + CX_MARKS + 4 * HR_GRANULE]
	mov rdx, rax
	and rdx, -HR_GRANULE
	add rdx, gs:[CX_EPOCH]
	neg rdx
	mov gs:[rcx + CX_MARKS], rdx
	mov edx, eax
	and edx, HR_GRANULE - 1
	mov rdx, gs:[rdx * 8 + CX_BYTES + 8 * HR_GRANULE * \class]
	not rdx
	mov gs:[rcx + CX_MARKS + MARK_UNSEEN(\writes)], rdx
	mov qword ptr gs:[rcx + CX_MARKS + MARK_UNSEEN(1 - \writes)], -1
	jmp 1b
9:	cmp word ptr gs:[CX_MUTED], 0
	je 4b
	mov qword ptr gs:[rcx + CX_MARKS + MARK_UNSEEN(0)], 0
	mov qword ptr gs:[rcx + CX_MARKS + MARK_UNSEEN(1)], 0
	inc word ptr gs:[CX_IDLE_MISSES]
	jnz 4b
	RESTORE_THREE
	jmp idle
END \name
.endm

/* Records an access to the address in rax: by growing the point's run if that
 * ends within the access, by opening a run if the point's last access did, or else as
 * one word. record_access does the same in C. */
.macro APPEND class, muted
	POINT_OF_PROBE \muted
	mov rdx, gs:[rcx + CX_POINTS + POINT_NEXT]
	sub rdx, rax
	cmp rdx, 1 << \class
	jb 3f
	mov rdx, gs:[CX_CURSOR]
	cmp rdx, gs:[CX_LIMIT]
	jae 6f
	add rax, 1 << \class
	mov gs:[rcx + CX_POINTS + POINT_NEXT], rax
	mov dword ptr gs:[rcx + CX_POINTS + POINT_GENERATION], 0
	movzx ecx, word ptr gs:[rcx + CX_POINTS + POINT_ID]
	shl rax, HR_ADDRESS_SHIFT
	lea rax, [rax + rcx - (1 << (\class + HR_ADDRESS_SHIFT))]
	mov qword ptr [rdx + 8], 0
	mov [rdx], rax
	add rdx, 8
	mov gs:[CX_CURSOR], rdx
	ENDINGS
3:	mov edx, gs:[CX_GENERATION]
	cmp edx, gs:[rcx + CX_POINTS + POINT_GENERATION]
	jne 6b
	add rax, 1 << \class
	mov rdx, rax
	sub rax, gs:[rcx + CX_POINTS + POINT_NEXT]
	mov gs:[rcx + CX_POINTS + POINT_NEXT], rdx
	mov rdx, gs:[rcx + CX_POINTS + POINT_RUN]
	add [rdx], rax
	jmp 4b
.endm

/* The same for a store through an index, which may be filling many arrays in turn.
 * The record that it may grow is the one that the mark of the byte before names. */
.macro SCATTER class, muted
	POINT_OF_PROBE \muted
	mov edx, gs:[CX_GENERATION]
	movzx ecx, word ptr gs:[rcx + CX_POINTS + POINT_ID]
	shl rdx, 16
	or rdx, rcx
	shl rdx, 16
	lea ecx, [rax - 1]
	and ecx, gs:[CX_MARK_MASK]
	mov rcx, gs:[rcx + CX_MARKS + MARK_RECORD]
	xor rcx, rdx
	cmp rcx, 0xffff
	ja 10f
	mov dx, cx
	mov ecx, gs:[CX_CURSOR]
	sub ecx, edx
	movzx ecx, cx
	neg rcx
	add rcx, gs:[CX_CURSOR]
	test dword ptr [rcx], HR_HAS_SIZE
	jz 3f
	sub rax, [rcx + 8]
	shl rax, HR_ADDRESS_SHIFT
	xor rax, [rcx]
	shr rax, HR_ADDRESS_SHIFT
	mov rax, gs:[CX_ARGS]
	jnz 10f
	add qword ptr [rcx + 8], 1 << \class
11:	and eax, gs:[CX_MARK_MASK]
	mov gs:[rax + CX_MARKS + MARK_RECORD], rdx
	ENDINGS
3:	SCATTERED \class, 1
10:	SCATTERED \class, 0
.endm

/* Writes a record for the point in rdx, and leaves there what a mark names it by. */
.macro SCATTERED class, grows
	mov rcx, gs:[CX_CURSOR]
	cmp rcx, gs:[CX_LIMIT]
	jae 6b
	shr rdx, 16
	shl rax, HR_ADDRESS_SHIFT
	or ax, dx
	shl rdx, 16
	mov dx, cx
	.if \grows
	or rax, HR_HAS_SIZE
	mov qword ptr [rcx + 8], 1 << \class
	.endif
	mov qword ptr [rcx + 8 + 8 * \grows], 0
	mov [rcx], rax
	add rcx, 8 + 8 * \grows
	mov gs:[CX_CURSOR], rcx
	shr rax, HR_ADDRESS_SHIFT
	jmp 11b
.endm

/* Finds the probe's point, at offset rcx. ENDINGS must follow. */
.macro POINT_OF_PROBE muted
	cmp dword ptr gs:[CX_MUTED], 0
	jne \muted
	movzx ecx, word ptr gs:[CX_TOP]
	movzx ecx, word ptr gs:[rcx * 8 + CX_FRAME_CALLS + 6]
	test ecx, ecx
	jz 7f
2:	mov rdx, [rsp + 24]
	shl rdx, 16
	or rdx, rcx
	FIND_POINT 6f
.endm

/* Label 4 returns, and 6 leaves the record to C. */
.macro ENDINGS
4:	mov byte ptr gs:[CX_BUSY], 0
	cmp byte ptr gs:[CX_DEFERRING], 0
	jne 5f
	LEAVE_BY ret
7:	call resolve_frames
	jmp 2b
5:	LEAVE_BY jmp resume_signals
6:	LEAVE_BY jmp access_slowly
.endm

/* record_CLASS is for an access that a fixed table has let through. */
.macro RECORD class
FUNCTION record_\class
	SAVE_THREE
	mov rax, gs:[CX_ARGS]
	.if \class <= 3
	IF_FLAG
	.endif
	mov byte ptr gs:[CX_BUSY], 1
	APPEND \class, 4f
END record_\class
.endm

.irp class, 0, 1, 2, 3, 4, 5
	MISS miss_\class\()_0, \class, 0, APPEND
	MISS miss_\class\()_1, \class, 1, APPEND
	RECORD \class
.endr
	RECORD 6
.irp class, 0, 1, 2, 3
	MISS scatter_\class, \class, 1, SCATTER
.endr

/* After its members, marks a group in the granule where it starts: they may have
 * started in the next. args: its address, the bytes it reads and those it writes. */
FUNCTION group
	shr byte ptr gs:[CX_SPLITS_GROUP], 1
	jnc 2f
	ret
2:	SAVE_THREE
	mov rax, gs:[CX_ARGS]
	FIND_MARK 1f
	mov rdx, gs:[rdx * 8 + CX_BYTES]
.irp writes, 0, 1
	mov rax, gs:[CX_ARGS + 8 + 8 * \writes]
	imul rax, rdx
	not rax
	and gs:[rcx + CX_MARKS + MARK_UNSEEN(\writes)], rax
.endr
1:	RESTORE_THREE
	ret
END group

	.section .note.GNU-stack, "", @progbits
