/*
 * The process that makes the ptrace calls of a pause. It is apart from Unspool, and in a session of
 * its own, so that it can finish a repair (repair.h) after Unspool has ended or been killed.
 */
#pragma once

#include "os/tracer/messages.h"

/*
 * Serves until its input ends and no thread is traced. `command` is a child of the tracer, or 0. It
 * is left for Unspool to collect.
 */
_Noreturn void usp_tracer_run(struct usp_tracer_memory *memory, int input, int output,
                              int32_t command);
