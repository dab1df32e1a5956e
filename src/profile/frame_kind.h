/*
 * The kind of a frame: native, kernel, or that of a language runtime. The set is open. A recording
 * describes each kind that it uses, so every output can show a kind that it has never heard of.
 */
#pragma once

#include <stdbool.h>

/* No string is NULL. */
struct usp_frame_kind {
    const char *name;      /* tells it from all others; jsonl shows it */
    const char *language;  /* for people */
    const char *otlp_name; /* OpenTelemetry's profile.frame.type */
    const char *color;     /* one of the Firefox Profiler's */
    /* How the names of the interpreter's own files start, with spaces between them. */
    const char *interpreter_files;
    bool is_off_stack;     /* its frames are not on the native stack, and are merged in */
    bool names_need_file;  /* two of its functions in different files may have one name */
    bool has_unnamed_code; /* generated code that has no name is the interpreter's own */
};

/* Every profile has these kinds first. A recording may use their numbers without a description. */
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

/* Stands for a kind whose description is missing. */
extern const struct usp_frame_kind usp_unknown_kind;

/* Whether the name at the end of `path` is that of one of the interpreter's own files. */
bool usp_is_interpreter_file(const struct usp_frame_kind *kind, const char *path);
