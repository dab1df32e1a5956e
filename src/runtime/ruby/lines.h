/* The line of an instruction of an iseq. */
#pragma once

#include "runtime/ruby/capture.h"

/* `position` is the frame's PC, in words; the body is in view. 0 if it has none. */
uint32_t usp_ruby_line(struct usp_capturer *capturer, uint32_t position);
