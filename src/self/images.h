/* The program and its libraries as they lie in memory, found without a lock. */
#pragma once

#include "cfi/row.h"

#include <link.h>

struct usp_image {
    struct usp_range addresses;
    uint64_t bias;
    const Elf64_Phdr *headers;
    size_t header_count;
    bool is_permanent;
};

/* Notes the images that the process started with, which are never unloaded. False if memory ran
 * out. */
bool usp_images_note_permanent(void);

bool usp_image_find(uint64_t address, struct usp_image *image);

/* False if its file has been cut short, so that reading its code or its CFI could fault. */
bool usp_image_is_whole(const struct usp_image *image);
/* Whether it is permanent or has a build id. */
bool usp_image_is_known(const struct usp_image *image);

/* The readable segment that holds `address` and has the PF_ flags; empty if there is none. */
struct usp_range usp_image_segment(const struct usp_image *image, uint64_t address, unsigned flags);

/*
 * Tells the code at `address` from any other that is ever loaded there: a hash of the build id, or
 * else of the function's FDE. It is 0 in a permanent image. False if there is nothing to hash.
 */
bool usp_image_salt(const struct usp_image *image, uint64_t address, uint32_t *salt);

/*
 * By .eh_frame_hdr. Returns USP_RULE_NONE, USP_RULE_DAMAGED, or USP_RULE_SLOW with the row, whose
 * addresses are its whole function's.
 */
enum usp_rule_cfa usp_image_row(const struct usp_image *image, uint64_t address,
                                struct usp_row *row);
