/* One frame of generated code, in the course of a walk: what it is, and the step to its caller. */
#pragma once

#include "runtime/hotspot/sites.h"
#include "walk/plugin.h"

struct usp_jvm_walk {
    struct usp_plugin plugin;
    struct usp_jvm *jvm;
    struct usp_slow_path *path;
    bool is_still;     /* see USP_THREAD_IS_STILL */
    bool has_met_java; /* so the stack rests on what was read of the JVM */
    enum usp_end flaw; /* why the stack is not whole, even if it reaches the root */
    /* The return address of the interpreted frames that a deoptimisation has yet to fill in. */
    uint64_t unfilled_pc;
    bool is_outside_java;  /* so the frames since the thread's start, or since a call stub, are
                              native */
    uint64_t call_stub_fp; /* of the last one passed, or 0 */
};

struct usp_position {
    struct usp_frame frame;
    uint64_t sp; /* these two are 0 if unknown */
    uint64_t fp;
    uint64_t floor;                        /* no caller's frame lies below it */
    const struct usp_registers *registers; /* all that are known, or NULL */
    struct usp_jvm_site site;              /* with no blob if the frame is native */
    enum usp_end flaw;                     /* why it has no name */
};

/* Reads the stack; 0 if it cannot. */
uint64_t usp_jvm_stack_word(const struct usp_jvm_walk *walk, uint64_t address);

/* Finds the site and the info of a frame in the code cache, or says why it is none. */
enum usp_end usp_position_identify(struct usp_jvm_walk *walk, struct usp_position *position);
/* The same for an interpreted frame whose slots are somewhere else than on the stack. */
uint32_t usp_interpreted_info(struct usp_jvm *jvm, uint64_t method, uint64_t pool_cache,
                              const uint64_t *bytecodes, size_t count);

/* Tries each way out until one leads to a credible caller, which it identifies. */
enum usp_end usp_position_leave(struct usp_jvm_walk *walk, const struct usp_position *position,
                                struct usp_position *caller);
