/* Frames whose layout the tests know. Each label after a call is its return address. */
#define FUNCTION(name) .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

FUNCTION(root)
	.cfi_undefined x30
	bl dynamic
in_root:
	brk #0
END(root)

/* Only x29 leads out of this, and its record is at the bottom of 48 bytes. */
FUNCTION(dynamic)
	stp x29, x30, [sp, #-48]!
	.cfi_def_cfa_offset 48
	.cfi_offset x29, -48
	.cfi_offset x30, -40
	mov x29, sp
	.cfi_def_cfa_register x29
	sub sp, sp, x0
	bl apart
in_dynamic:
	brk #0
END(dynamic)

/* Saves x29 and x30 far from each other and from the bottom, and signs x30. */
FUNCTION(apart)
	paciasp
	.cfi_negate_ra_state
	sub sp, sp, #64
	.cfi_def_cfa_offset 64
	str x29, [sp, #24]
	.cfi_offset x29, -40
	str x30, [sp, #48]
	.cfi_offset x30, -16
	mov x29, #0
	bl elsewhere
in_apart:
	brk #0
END(apart)

/* Keeps a frame record at the bottom of 96 bytes, but measures from SP, as gcc does. */
FUNCTION(chained)
	stp x29, x30, [sp, #-96]!
	.cfi_def_cfa_offset 96
	.cfi_offset x29, -96
	.cfi_offset x30, -88
	mov x29, sp
	blr x1
in_chained:
	bl bare_outer
in_chained_again:
	brk #0
END(chained)

/* These three leave x29 as it is. The last saves it all the same, as clang may. */
FUNCTION(bare)
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	blr x1
in_bare:
	brk #0
END(bare)

FUNCTION(bare_outer)
	stp x19, x30, [sp, #-32]!
	.cfi_def_cfa_offset 32
	.cfi_offset x19, -32
	.cfi_offset x30, -24
	bl bare
in_bare_outer:
	brk #0
END(bare_outer)

FUNCTION(paired)
	stp x29, x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	blr x1
in_paired:
	brk #0
END(paired)

FUNCTION(leaf)
	add x0, x0, #1
in_leaf:
	ret
END(leaf)

/* Calls, and has kept its return address nowhere. */
FUNCTION(forgetful)
	bl leaf
in_forgetful:
	brk #0
END(forgetful)

/* Keeps it in another register, as glibc's rawmemchr does. */
FUNCTION(aside)
	.cfi_return_column x15
	mov x15, x30
	bl leaf
in_aside:
	ret x15
END(aside)

/* CFI as clang 14 writes it: late for the prologue, and none for the epilogue. */
FUNCTION(careless)
	sub sp, sp, #48
in_prologue:
	stp x29, x30, [sp, #32]
	add x29, sp, #32
	.cfi_def_cfa x29, 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	bl leaf
	ldp x29, x30, [sp, #32]
in_epilogue:
	add sp, sp, #48
	ret
END(careless)

/* The same far from any call or return, and with a way round the frame. */
	.globl in_distant_prologue, in_distant_epilogue, in_bypass, in_jumpy_prologue, in_jumpy_epilogue
	.hidden in_distant_prologue, in_distant_epilogue, in_bypass, in_jumpy_prologue, in_jumpy_epilogue
FUNCTION(distant)
	cbz x0, in_bypass
	stp x29, x30, [sp, #-48]!
in_distant_prologue:
	mov x29, sp
	.cfi_def_cfa x29, 48
	.cfi_offset x29, -48
	.cfi_offset x30, -40
	.rept 400
	nop
	.endr
	bl leaf
	ldp x29, x30, [sp], #48
in_distant_epilogue:
	.rept 400
	nop
	.endr
	ret
in_bypass:
	wfe
	b in_bypass
END(distant)

/* The same with nothing but indirect jumps ahead. */
FUNCTION(jumpy)
	stp x29, x30, [sp, #-48]!
in_jumpy_prologue:
	mov x29, sp
	.cfi_def_cfa x29, 48
	.cfi_offset x29, -48
	.cfi_offset x30, -40
	br x1
	bl leaf
	ldp x29, x30, [sp], #48
in_jumpy_epilogue:
	br x2
END(jumpy)

/* As the end of libgcc's _Unwind_RaiseException: x30 is a landing pad, and x4 leads to its SP. */
FUNCTION(landing)
in_landing:
	add sp, sp, x4
	ret
END(landing)
