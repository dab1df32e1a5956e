/*
 * What a runtime says of one of its frames. Unlike a file, it cannot be asked later, so a walk
 * leaves the answer here, and its number in the frame.
 */
#pragma once

#include "base/intern.h"

/* Recordings hold the numbers of these two. */
enum usp_frame_kind {
    USP_KIND_NATIVE,
    USP_KIND_KERNEL,
    USP_KIND_JAVA,
    USP_KIND_JS,
    USP_KIND_PYTHON,
    USP_KIND_RUBY,
    USP_KIND_COUNT
};

/* Whether frames of the kind are kept off the stack, and are woven in among those that are on it.
 */
static inline bool usp_kind_is_woven(enum usp_frame_kind kind)
{
    return kind == USP_KIND_PYTHON || kind == USP_KIND_RUBY;
}

static inline bool usp_kind_is_script(enum usp_frame_kind kind)
{
    return kind > USP_KIND_JAVA;
}

enum usp_execution {
    USP_EXECUTION_UNSAID, /* no runtime has described the frame */
    USP_EXECUTION_INTERPRETED,
    USP_EXECUTION_COMPILED,
    USP_EXECUTION_STUB, /* the runtime's own generated code */
    USP_EXECUTION_COUNT
};

struct usp_traits {
    uint8_t execution;   /* enum usp_execution */
    uint8_t tier;        /* of the compiler, as the runtime counts; or 0 */
    bool is_approximate; /* its line and its inlined calls are those of a nearby instruction */
    bool is_boundary;    /* it and its callers are of the thread that carries its callees */
};

struct usp_frame_info {
    const char *function; /* both from usp_frame_infos_text, or NULL */
    const char *file;
    uint32_t line;
    uint32_t caller; /* the info of what it was inlined into, or 0 */
    uint32_t kind;   /* enum usp_frame_kind */
    struct usp_traits traits;
};

/* A zeroed one is empty. */
struct usp_frame_infos {
    struct usp_frame_info *items; /* stb_ds array; number 1 is the first */
    struct usp_intern_set set;
    struct {
        char *key;
    } * texts;
};

void usp_frame_infos_deinit(struct usp_frame_infos *infos);

/* The one lasting copy of the text. */
const char *usp_frame_infos_text(struct usp_frame_infos *infos, const char *text);
/* The number of the equal info, which is added if there is none. */
uint32_t usp_frame_infos_add(struct usp_frame_infos *infos, struct usp_frame_info info);

/* NULL if there is none of that number. The result holds until one is added. */
static inline const struct usp_frame_info *usp_frame_info_at(const struct usp_frame_infos *infos,
                                                             uint32_t number)
{
    return number && number <= arrlenu(infos->items) ? &infos->items[number - 1] : NULL;
}
