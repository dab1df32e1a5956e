/* Frames whose layout the tests know, described by EXIDX alone. */
#define FUNCTION(name) .type name, %function; name: .fnstart
#define END(name) .fnend; .size name, . - name
	.syntax unified
	.fpu vfp

	.thumb
	.globl _start
FUNCTION(_start)
	.cantunwind
	mov lr, #0
	bl doomed
in_start:
	udf #0
END(_start)

/* Ends in its call, so its return address is another function's start. */
FUNCTION(doomed)
	push {r4, r5, r7, lr}
	.save {r4, r5, r7, lr}
	add r7, sp, #8
	.setfp r7, sp, #8
	sub sp, sp, r0
	nop
	blx wide
in_doomed:
END(doomed)

FUNCTION(narrow)
	push {r4, lr}
	.save {r4, lr}
in_prologue:
	vpush {d8-d9}
	.vsave {d8-d9}
	sub sp, #1024
	.pad #1024
	bl narrow
in_narrow:
	add sp, #1024
in_epilogue:
	vpop {d8-d9}
	pop {r4, pc}
END(narrow)

FUNCTION(distant)
	push {r4, r5, r6, lr}
	.save {r4, r5, r6, lr}
in_distant_prologue:
	sub sp, #8
	.pad #8
	.rept 400
	nop
	.endr
	bl narrow
	add sp, #8
	pop {r4, r5, r6, lr}
in_distant_epilogue:
	.rept 400
	nop
	.endr
in_tail_call:
	bx r3
END(distant)

/* Never returns, so it saves nothing. */
FUNCTION(careless)
	bl narrow
in_careless:
	nop
	bl narrow
END(careless)

/* As libgcc's _Unwind_RaiseException, whose block of registers is unwound in place. */
FUNCTION(thrower)
	.cantunwind
	mov ip, sp
	push {lr}
	push {ip, lr}
	push {r0}
	bl narrow
in_thrower:
	add sp, #16
	bx lr
END(thrower)

	.arm
	.align 2
FUNCTION(wide)
	push {r7, lr}
	.save {r7, lr}
in_wide_body:
	mov r7, #0
	blx narrow
in_wide:
	pop {r7, pc}
END(wide)

	.thumb
	.fnstart
	.save {r0-r15}
	.pad #32
	nop
plain_trampoline:
	mov r7, #119
	svc #0
	.fnend

	.fnstart
	.cantunwind
info_trampoline:
	mov r7, #173
	svc #0
	.fnend
