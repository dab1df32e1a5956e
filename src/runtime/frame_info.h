/*
 * What a runtime says of one of its frames. Unlike a file, it cannot be asked later, so a walk
 * leaves the answer here, and its number in the frame.
 */
#pragma once

#include "profile/profile.h"

struct usp_frame_info {
    const char *function; /* both from usp_frame_infos_text, or NULL */
    const char *file;
    const struct usp_frame_kind *kind;
    uint32_t line;
    uint32_t caller; /* the info of what it was inlined into, or 0 */

    struct usp_traits traits; /* the last of the fields that tell infos apart */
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
