/* Where the parts of Go's function table are, for the code that finds it and that reads it. */
#pragma once

#include "object/object.h"

/* Each is named after the release that introduced it. */
enum usp_go_layout {
    USP_GO_1_2,
    USP_GO_1_16, /* splits the table into parts, and numbers files for each package */
    USP_GO_1_18, /* has offsets in place of pointers */
    USP_GO_1_20, /* adds each function's first line, and shrinks inlined calls */
};

struct usp_go_pointer {
    uint64_t address;
    uint64_t value;
};

/*
 * Each run of bytes goes on to the end of its segment, since the header gives no sizes. All are
 * fetched once the table has been located.
 */
struct usp_pclntab {
    const struct usp_object *object;
    enum usp_go_layout layout;
    uint8_t quantum; /* the unit in which distances between instructions count */
    uint8_t pointer_size;
    size_t count;

    uint64_t address;        /* of `whole` */
    struct usp_bytes whole;  /* from the header on */
    uint64_t index;          /* in `whole`: pairs of a function's start and its record's offset */
    uint64_t records;        /* in `whole`: where those offsets count from */
    struct usp_bytes names;  /* of functions */
    struct usp_bytes files;  /* 32-bit offsets in `paths` */
    struct usp_bytes paths;  /* of source files */
    struct usp_bytes values; /* the streams that map instructions to values */

    /* From Go 1.18, what the offsets of code and of inline trees count from. Or 0. */
    uint64_t text;
    uint64_t function_data;

    struct usp_go_pointer *relocated; /* sorted stb_ds array */
    uint64_t *starts;                 /* of each function, rising, and then the end of the last */
};

/* Sets all but `starts` in a table that has only its object. Free `relocated` even on failure. */
bool usp_pclntab_locate(struct usp_pclntab *table);

/* The pointer at `address`, as the dynamic linker would leave it without moving the file. Or 0. */
uint64_t usp_pclntab_pointer(const struct usp_pclntab *table, uint64_t address);

/* The size of each half of a pair in the index. */
static inline size_t usp_pclntab_field_size(const struct usp_pclntab *table)
{
    return table->layout >= USP_GO_1_18 ? sizeof(uint32_t) : table->pointer_size;
}
