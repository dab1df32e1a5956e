# Symbols as assembly leaves them. Each .skip 16 is one slot, counted from `first`.
.macro function name, size, binding=globl
    .\binding \name
    .type \name, @function
    .size \name, \size
\name:
.endm

    .text
    function first, 16
    .skip 16
    .skip 16                        # 1: no symbol
    function outer, 48
    .skip 16                        # 2
    function nested, 16
    .skip 16                        # 3
label_inside:
    .skip 16                        # 4: outer again
    function unsized, 0
    .skip 16                        # 5
    function private, 16, local
    .skip 16                        # 6
    function __libc_take, 16
    function take, 16, weak
    function t, 16, local
    .skip 16                        # 7
    function whole, 32
    function head, 16
    .skip 32                        # 8 and 9
    function versioned, 16, local
    .symver versioned, versioned@OLD, remove
    .skip 16                        # 10
    function _Znot_mangled, 16
    .skip 16                        # 11
last_label:
    .skip 16                        # 12

    .section unnamed, "ax"
    .skip 16                        # 13: another section
    .section .note.GNU-stack, ""
