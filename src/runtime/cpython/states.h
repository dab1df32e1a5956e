/*
 * Decides which of the thread states with a thread's id are on its stack, and in what order.
 *
 * A thread has one for each interpreter that it enters, and may make more. And a fork from C leaves
 * the states of the parent's other threads in the list, while new threads reuse their ids.
 */
#pragma once

#include "runtime/interpreter.h"

/* Returns those frames of the capture, innermost first. They may be in `interpreter->chosen`. */
struct usp_capture usp_cpython_choose_states(struct usp_interpreter *interpreter,
                                             struct usp_capture capture, size_t first,
                                             const struct usp_stack *stack);
