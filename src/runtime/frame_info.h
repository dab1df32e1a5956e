/*
 * What runtimes say of their frames. A file can be asked for names at any time, but a process
 * cannot, so a walk stores the answer here and puts its number in the frame.
 */
#pragma once

#include "profile/profile.h"

struct usp_frame_info {
    const char *function; /* both from usp_frame_infos_text, or NULL */
    const char *file;
    const struct usp_frame_kind *kind;
    uint32_t line;
    uint32_t caller;          /* the number of the function that this was inlined into, or 0 */
    struct usp_traits traits; /* the last of the fields that tell infos apart */
    uint32_t used_in_round;
};

/* Those of one process. A zeroed table is empty. */
struct usp_frame_infos {
    struct usp_frame_info *items; /* stb_ds array; number 1 is the first */
    struct usp_intern_set set;
    struct {
        char *key;
    } * texts;
    size_t text_size;
    uint64_t serial; /* tells its numbers from those of any other table; 0 while it is empty */
    /* A round ends with each call of usp_frame_infos_are_stale. */
    uint32_t round;
    size_t old_count;    /* of the items that were there when this round began */
    size_t reused_count; /* of those, in this round */
    size_t hot_count;    /* the most that recent rounds have reused */
};

void usp_frame_infos_deinit(struct usp_frame_infos *infos);
/* Returns the table's own copy of the text. */
const char *usp_frame_infos_text(struct usp_frame_infos *infos, const char *text);
/* Returns the number of the equal info, which is added if there is none. */
uint32_t usp_frame_infos_add(struct usp_frame_infos *infos, struct usp_frame_info info);
/* Adds an info of another table, with its callers, and returns its new number. */
uint32_t usp_frame_infos_copy(struct usp_frame_infos *infos, const struct usp_frame_infos *from,
                              uint32_t number);

/* NULL if there is none of that number. The result holds until an info is added. */
static inline const struct usp_frame_info *usp_frame_info_at(const struct usp_frame_infos *infos,
                                                             uint32_t number)
{
    return number && number <= arrlenu(infos->items) ? &infos->items[number - 1] : NULL;
}

/* As usp_frame_info_at, and notes that a sample has needed the info. */
const struct usp_frame_info *usp_frame_infos_use(struct usp_frame_infos *infos, uint32_t number);
/*
 * Call this every few seconds. It returns true if the table has grown large with infos that samples
 * no longer need, as it does in a program that generates code. It is then best to start a new one.
 */
bool usp_frame_infos_are_stale(struct usp_frame_infos *infos);
