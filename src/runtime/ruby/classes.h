/* Puts a method's class in its label, as the backtraces of Ruby 3.4 do: Auth#call, Auth.create. */
#pragma once

#include "runtime/interpreter.h"

/* What the lookups need of one process. */
struct usp_ruby_classes {
    struct usp_interpreter *interpreter;
    uint64_t ids;    /* see ids.h; needed up to 3.2 */
    uint64_t shapes; /* 3.2's list of shapes, once found */
};

/*
 * `method` is the context that was captured with the frame. Returns `label` as it is if the class
 * has no name, or if the method has gone since. The result is interned.
 */
const char *usp_ruby_qualified_label(struct usp_ruby_classes *classes,
                                     const struct usp_captured_frame *method, const char *label,
                                     bool is_native);

/* Reads and interns the bytes of a string. Returns NULL if they cannot be read. */
const char *usp_ruby_text_at(struct usp_interpreter *interpreter, struct usp_range bytes);
