/* Finds the source line of an instruction in an iseq. */
#pragma once

#include "runtime/capturer.h"

/* `position` is the frame's PC, in words. The iseq's body must be in view. 0 means no line. */
uint32_t usp_ruby_line(struct usp_capturer *capturer, uint32_t position);
