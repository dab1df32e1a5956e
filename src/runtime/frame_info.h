/*
 * Frame infos: the function, file and line that a runtime gives for a frame.
 *
 * A native frame can be named from its file at any time, but a runtime's names are in the process's
 * memory and may soon be gone. A walk therefore stores them in the process's table of infos, and
 * puts the info's number in the frame. Equal infos share a number, and 0 means none.
 */
#pragma once

#include "profile/profile.h"

struct usp_frame_info {
    const char *function; /* this and `file` are from usp_frame_infos_text, or NULL */
    const char *file;
    const struct usp_frame_kind *kind;
    uint32_t line;
    uint32_t caller;          /* the info of the function that this one was inlined into, or 0 */
    struct usp_traits traits; /* the last field that counts when infos are compared */
    uint32_t first_round;     /* in which it was added */
    uint32_t last_round;      /* in which a sample needed it */
};

/* The infos of one process. A zeroed table is empty. */
struct usp_frame_infos {
    struct usp_frame_info *items; /* stb_ds array; number 1 is the first */
    struct usp_intern_set set;
    struct {
        char *key;
    } * texts;
    size_t text_size;
    uint64_t serial; /* unique among all tables; 0 while the table is empty */
    /* A round ends with each call of usp_frame_infos_are_stale. */
    uint32_t round;
    size_t earlier_count; /* of the items when this round began */
};

void usp_frame_infos_deinit(struct usp_frame_infos *infos);
/* Interns the text. The result lasts as long as the table. */
const char *usp_frame_infos_text(struct usp_frame_infos *infos, const char *text);
/* Returns the info's number, and first adds the info if the table has no equal one. */
uint32_t usp_frame_infos_add(struct usp_frame_infos *infos, struct usp_frame_info info);
/* Copies an info and its callers from another table, and returns its number in `infos`. */
uint32_t usp_frame_infos_copy(struct usp_frame_infos *infos, const struct usp_frame_infos *from,
                              uint32_t number);

/* Returns NULL if no info has that number. The result is valid until an info is added. */
static inline const struct usp_frame_info *usp_frame_info_at(const struct usp_frame_infos *infos,
                                                             uint32_t number)
{
    return number && number <= arrlenu(infos->items) ? &infos->items[number - 1] : NULL;
}

/* Like usp_frame_info_at, but also records that a sample has used the info in this round. */
const struct usp_frame_info *usp_frame_infos_use(struct usp_frame_infos *infos, uint32_t number);
/*
 * Call this every few seconds. It returns true if the table has grown large with infos that samples
 * no longer need, as it does in a program that generates code. It is then best to start a new one.
 */
bool usp_frame_infos_are_stale(struct usp_frame_infos *infos);
