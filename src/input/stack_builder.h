/*
 * Builds stacks and labels from the text that other tools' formats have. It keeps them within what
 * a recording can hold, so that any input can be saved as one.
 */
#pragma once

#include "profile/recording.h"

enum {
    /* For a format that lists each sample, of an input that only counts them. */
    USP_MOST_LISTED_SAMPLES = 10000000,
    USP_MOST_READ_EVENTS = 1024,
};

/* Zero it, and set `profile`. */
struct usp_stack_builder {
    struct usp_profile *profile;
    struct usp_line *lines; /* stb_ds array: of the frame that comes next, innermost first */
    usp_id *frames;         /* stb_ds array: of the stack that comes next, innermost first */
    char *text;             /* stb_ds array */
};

void usp_stack_builder_deinit(struct usp_stack_builder *builder);

/* As usp_profile_string, for text that has no terminator. */
usp_id usp_build_string(struct usp_stack_builder *builder, const void *text, size_t length);

/* Makes a frame of `location` and `lines`, and empties those. */
usp_id usp_build_frame(struct usp_stack_builder *builder, struct usp_location location,
                       uint64_t address, usp_id via);
/* Makes a stack of `frames`, and empties them. A stack that is too deep loses its outer frames. */
void usp_build_stack(struct usp_stack_builder *builder, struct usp_trace *trace);
/* Puts a label at the front of the trace's. A note says so if it has to be cut or left out. */
void usp_build_label(struct usp_stack_builder *builder, struct usp_trace *trace, const char *key,
                     const char *value);

/* Whether the file or the address is the kernel's. */
bool usp_is_kernel_code(const char *path, uint64_t address);
/* The type of an event, as far as its name tells. It knows the sample types of Go's profiles. */
struct usp_value_type usp_value_type_named(const char *event);

/* The lines of a text that could not be read. */
struct usp_bad_lines {
    size_t count;
    size_t first;
    struct usp_error why; /* of the first */
};

void usp_add_bad_line(struct usp_bad_lines *lines, size_t number, const char *why);
/* Returns the outcome of reading the text, and sets `error` unless that is USP_WHOLE. */
enum usp_outcome usp_outcome_of_lines(const struct usp_bad_lines *lines,
                                      const struct usp_profile *profile, struct usp_error *error);
