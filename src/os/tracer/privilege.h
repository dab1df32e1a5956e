/*
 * Repeats an exec that has lost its privilege because of a pause. Linux runs a set-user-id program
 * without its privilege if the thread is traced during the exec. Nothing outside the thread shows
 * that an exec has begun, so a pause can coincide with one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * The process must be stopped at its new program's first instruction. If the program may have lost
 * a privilege, this sets the process up to exec it again as soon as it is detached. Returns false
 * if that may be needed but cannot be done.
 */
bool usp_restore_privilege(int32_t pid);
/*
 * Do not seize a process while this is true, or an exec that takes longer than the sampling period
 * would be repeated for ever.
 */
bool usp_is_repeating_exec(int32_t pid);
