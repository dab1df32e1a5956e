/*
 * A recording from another machine seldom comes with its vDSO, and no sysroot has one. Its
 * functions keep frame pointers, except on arm. Its other code has been the same in every kernel.
 */
#pragma once

#include "cfi/row.h"
#include "walk/snapshot.h"

bool usp_is_unseen_vdso(const struct usp_mapping *mapping);

/*
 * A row for the stack's last frame, which is in such a vDSO and has these registers, if that may
 * be a signal's trampoline, i386's way into the kernel, or a function of arm's.
 */
bool usp_unseen_vdso_row(const struct usp_snapshot *snapshot, const struct usp_stack *stack,
                         const struct usp_registers *registers, struct usp_row *row);
