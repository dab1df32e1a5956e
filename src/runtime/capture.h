/*
 * Some runtimes keep their frames off the native stack, or move their objects. An engine therefore
 * captures what identifies each such frame at the instant of the sample, and the frame is named
 * later. This header is freestanding, because the BPF programs take captures too.
 */
#pragma once

#include "runtime/cpython/layout.h"
#include "runtime/go/capture_config.h"
#include "runtime/ruby/layout.h"
#include "runtime/v8/capture_config.h"

enum usp_capture_kind {
    USP_CAPTURE_NONE,
    USP_CAPTURE_CPYTHON,
    USP_CAPTURE_RUBY,
    USP_CAPTURE_V8,
    USP_CAPTURE_HOTSPOT,
    USP_CAPTURE_GO,
};

/* The addresses of the JVM's counts (hotspot/freshness.h). All but the first may be 0. */
struct usp_hotspot_config {
    uint64_t code_counter;
    uint64_t class_counter;
    uint64_t redefinition_mark;
};

/* The addresses and offsets that are needed to capture the threads of one process. */
struct usp_capture_config {
    uint64_t kind;       /* enum usp_capture_kind */
    uint64_t runtime_id; /* set in the copy that an engine gets, and repeated in each capture */
    /*
     * The runtime's own file. A name there never changes, but the kernel often cannot read it: a
     * page is absent until it is used, and fork passes few of a file's pages on. So its address is
     * hashed in its place.
     */
    struct usp_range file;
    union {
        struct usp_cpython_config cpython;
        struct usp_ruby_config ruby;
        struct usp_v8_config v8;
        struct usp_hotspot_config hotspot;
        struct usp_go_config go;
    };
};

enum {
    USP_CAPTURED_IS_ENTRY = 1 << 0,  /* the outermost frame that one call of the evaluator runs */
    USP_CAPTURED_IS_NATIVE = 1 << 1, /* a method that is written in C */
    /* No frame, but the end of those of one CPython thread state, and whether they were torn. */
    USP_CAPTURED_ENDS_STATE = 1 << 2,
    USP_CAPTURED_IS_TORN = 1 << 3,
    /*
     * No frame, but more that is needed to name the next: a Ruby method's entry, or a Python
     * frame's globals. It also holds for later frames of that code: see usp_capturer_set_context.
     */
    USP_CAPTURED_IS_CONTEXT = 1 << 4,
    USP_CAPTURED_FLAG_SHIFT = 56,
    USP_MOST_CAPTURED_FRAMES = 4096,
};

struct usp_captured_frame {
    /* The address of the frame's code, or 0 to hide the frame. The top byte is flags. */
    uint64_t code;
    /* A hash of the code's names. The address may hold other code by the time it is read. */
    uint32_t fingerprint;
    uint32_t position;
};

USP_INLINE uint64_t usp_captured_code(const struct usp_captured_frame *frame)
{
    return frame->code % USP_BIT(USP_CAPTURED_FLAG_SHIFT);
}

USP_INLINE unsigned usp_captured_flags(const struct usp_captured_frame *frame)
{
    return frame->code >> USP_CAPTURED_FLAG_SHIFT;
}

/* Some entries have one word in place of a fingerprint and a position. */
USP_INLINE uint64_t usp_captured_word(const struct usp_captured_frame *frame)
{
    return (uint64_t)frame->fingerprint << 32 | frame->position;
}

enum usp_capture_end {
    USP_CAPTURE_NOT_TAKEN,
    USP_CAPTURE_BROKEN, /* the outer frames were half written, or too many */
    USP_CAPTURE_WHOLE,
};

struct usp_capture {
    const struct usp_captured_frame *frames; /* innermost first */
    size_t count;
    enum usp_capture_end end;
    uint64_t runtime_id; /* copied from the config */
};
