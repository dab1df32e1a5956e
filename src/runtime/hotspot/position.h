/* One frame of generated code during a walk: identifies the frame, and steps to its caller. */
#pragma once

#include "runtime/hotspot/sites.h"
#include "walk/plugin.h"

struct usp_jvm_walk {
    struct usp_plugin plugin;
    struct usp_jvm *jvm;
    struct usp_slow_path *path;
    bool is_still;     /* the thread stays stopped during the walk */
    bool has_met_java; /* the stack depends on what was read from the JVM */
    enum usp_end flaw; /* why the stack is incomplete, even if it reaches the root */
    /* The return address of the interpreted frames that a deoptimisation has yet to fill in. */
    uint64_t unfilled_pc;
    bool is_outside_java;  /* the walk is in native code, at its start or beyond a call stub */
    uint64_t call_stub_fp; /* the FP of the last call stub that was passed, or 0 */
};

struct usp_position {
    struct usp_frame frame;
    uint64_t sp; /* these two are 0 if unknown */
    uint64_t fp;
    uint64_t floor;                        /* no caller's frame lies below it */
    const struct usp_registers *registers; /* all that are known, or NULL */
    /* Those of a stub that it has called and that was interrupted, or NULL. */
    const struct usp_registers *stub_registers;
    struct usp_jvm_site site; /* its `blob` is NULL if the frame is native */
    enum usp_end flaw;        /* why the frame has no name */
};

/* Reads a word of the sampled stack. Returns 0 if it cannot. */
uint64_t usp_jvm_stack_word(const struct usp_jvm_walk *walk, uint64_t address);

/* Finds the site and info of a frame in the code cache, or returns why the frame is not valid. */
enum usp_end usp_position_identify(struct usp_jvm_walk *walk, struct usp_position *position);
/*
 * Returns the info of an interpreted frame from the values of its slots, or 0. `bytecodes` has
 * candidates for the bytecode pointer, the best first. With none, the method's start is used.
 */
uint32_t usp_interpreted_info(struct usp_jvm *jvm, uint64_t method, uint64_t pool_cache,
                              const uint64_t *bytecodes, size_t count);

/* Tries the site's strategies until one leads to a credible caller, and identifies that caller. */
enum usp_end usp_position_leave(struct usp_jvm_walk *walk, const struct usp_position *position,
                                struct usp_position *caller);
