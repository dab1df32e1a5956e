/*
 * The kind of a frame: native, kernel, or that of a language runtime. The set is open. A recording
 * describes each kind that it uses, so every output can show a kind that it has never heard of.
 */
#pragma once

#include <stdbool.h>

/* No string is NULL. */
struct usp_frame_kind {
    const char *name;      /* unique; jsonl shows it */
    const char *language;  /* the name shown to users */
    const char *otlp_name; /* OpenTelemetry's profile.frame.type */
    const char *color;     /* one of the Firefox Profiler's colours */
    /* Prefixes of the interpreter's own file names, separated by spaces. */
    const char *interpreter_files;
    bool is_off_stack;     /* its frames are not on the native stack, and are merged in */
    bool names_need_file;  /* functions in different files may have the same name */
    bool has_unnamed_code; /* unnamed generated code belongs to the interpreter */
};

/* Every profile starts with these kinds. A recording may use them without describing them. */
enum {
    USP_KIND_NATIVE,
    USP_KIND_KERNEL,
    USP_KIND_JAVA,
    USP_KIND_JS,
    USP_KIND_PYTHON,
    USP_KIND_RUBY,
    USP_STANDARD_KIND_COUNT
};

extern const struct usp_frame_kind usp_standard_kinds[USP_STANDARD_KIND_COUNT];

/* Used for a kind whose description is missing. */
extern const struct usp_frame_kind usp_unknown_kind;

/* Whether the file name in `path` matches the kind's `interpreter_files`. */
bool usp_is_interpreter_file(const struct usp_frame_kind *kind, const char *path);
