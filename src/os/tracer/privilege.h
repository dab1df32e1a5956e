/*
 * Linux runs a set-user-id program without its privilege if the thread is traced during the exec.
 * Nothing outside the thread shows that an exec has begun, so a pause can fall into one.
 */
#pragma once

#include "os/proc.h"

/*
 * Takes a process that is stopped at its new program's first instruction. If that program may have
 * lost a privilege, sets the process up to exec it again as soon as it is let go. Returns false if
 * that was needed or may have been, and cannot be done.
 */
bool usp_restore_privilege(int32_t pid);
/* If so it must not be seized, or an exec that outlasts the period would be repeated for ever. */
bool usp_is_repeating_exec(int32_t pid);
