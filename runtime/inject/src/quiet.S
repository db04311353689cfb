/* The routines of budget mode. They are entered as those of probe.S are. */
#include "routine.h"

THUNK spot, hr_probe_spot, 0, 1
THUNK tick, hr_probe_tick, 0, 1
THUNK go_quiet, hr_probe_leave
THUNK poll_anywhere, hr_probe_poll_anywhere
THUNK late_atomic_end, hr_probe_late_atomic_end

/* Quiet code calls these in place of the others, so that a gap costs little. They leave the flags alone. */
.macro IN_WINDOW name, routine
FUNCTION \name
	SAVE rcx
	movzx ecx, byte ptr [rip + hr_window]
	jrcxz 1f
	.cfi_remember_state
	RESTORE rcx
	jmp \routine
	.cfi_restore_state
1:	RESTORE rcx
	ret
END \name
.endm

IN_WINDOW quiet_atomic_begin, atomic_begin
IN_WINDOW quiet_atomic_end, late_atomic_end
IN_WINDOW quiet_poll, poll
IN_WINDOW quiet_publish, publish
IN_WINDOW quiet_poll_anywhere, poll_anywhere

	.section .note.GNU-stack, "", @progbits
