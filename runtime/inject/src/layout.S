/* What the rewriter needs to know of a thread's context. */
#include "routine.h"

/* The rewriter reads the context's layout from the hr_layout symbols. */
.macro LAYOUT name, value
	.globl hr_layout_\name
	.set hr_layout_\name, \value
.endm

LAYOUT owner, CX_OWNER
LAYOUT epoch, CX_EPOCH
LAYOUT top, CX_TOP
LAYOUT quiet, CX_QUIET
LAYOUT quiet_owner, CX_QUIET_OWNER
LAYOUT countdown, CX_COUNTDOWN
LAYOUT checks, CX_CHECKS
LAYOUT mark_mask, CX_MARK_MASK
LAYOUT marks, CX_MARKS
LAYOUT runs, CX_RUNS
LAYOUT run_epoch, CX_RUN_EPOCH
LAYOUT run_count, HR_RUNS
LAYOUT bytes, CX_BYTES
LAYOUT prefixes, CX_PREFIXES
LAYOUT args, CX_ARGS
LAYOUT spills, CX_SPILLS
LAYOUT jump, CX_JUMP
LAYOUT count, CX_COUNT
LAYOUT vector, CX_VECTOR
LAYOUT loops, CX_LOOPS
LAYOUT loop_slots, HR_LOOP_SLOTS
LAYOUT fixed_slots, HR_FIXED_SLOTS
LAYOUT offers, CX_OFFERS
LAYOUT offer_slots, HR_OFFER_SLOTS
LAYOUT in_loop, CX_NO_ENDING
LAYOUT in_loop_place, CX_ENDING_PLACE
LAYOUT frame_calls, CX_FRAME_CALLS
LAYOUT frame_stacks, CX_FRAME_STACKS
.irp class, 0, 1, 2, 3, 4, 5, 6
	LAYOUT fixed_\class\()_0, (CX_FIXED(\class, 0))
	LAYOUT fixed_\class\()_1, (CX_FIXED(\class, 1))
.endr

/* Every context holds the addresses of the routines, so that a probe in any
 * module reaches them without a relocation. The list ends with 0. */
	.set routine_slot, CX_ROUTINES
.macro ROUTINE name
	LAYOUT call_\name, routine_slot
	.set routine_slot, routine_slot + 8
	.long \name - hr_routines
.endm

	.p2align 2
	.globl hr_routines
	.hidden hr_routines
hr_routines:
.irp class, 0, 1, 2, 3, 4, 5
	ROUTINE miss_\class\()_0
	ROUTINE miss_\class\()_1
	ROUTINE record_\class
.endr
.irp name, record_6, scatter_0, scatter_1, scatter_2, scatter_3, group, sweep_0, sweep_1, walk, loop, nest, range, string, scanned, lanes, atomic_begin, atomic_end, count_begin, count_end, poll, publish, offer, unwound, turns
	ROUTINE \name
.endr
.irp name, spot, tick, go_quiet, poll_anywhere, quiet_atomic_begin, quiet_atomic_end, quiet_poll, quiet_publish, quiet_poll_anywhere
	ROUTINE \name
.endr
	.long 0

	.section .note.GNU-stack, "", @progbits
