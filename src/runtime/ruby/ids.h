/* The names of ids, which are all that tells one of Ruby's C methods. */
#pragma once

#include "runtime/ruby/capture.h"
#include "runtime/runtime.h"

/* The address of the variable that holds the table of names, or 0. No symbol leads to it. */
uint64_t usp_ruby_find_ids(const struct usp_runtime *runtime, struct usp_capturer *capturer);
/* Where the name lies, or nowhere. */
struct usp_range usp_ruby_id_name(struct usp_capturer *capturer, uint64_t ids, uint64_t id);
