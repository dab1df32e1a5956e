/*
 * The tracer process, which makes the ptrace calls for every pause. It is separate from Unspool,
 * and in its own session, so that it can finish a repair (repair.h) after Unspool has ended or been
 * killed.
 */
#pragma once

#include "os/tracer/messages.h"

/*
 * Serves requests until its input ends and no thread is traced. `command` is a child of the tracer,
 * or 0. The tracer leaves that child for Unspool to reap.
 */
_Noreturn void usp_tracer_run(struct usp_tracer_memory *memory, int input, int output,
                              int32_t command);
