/* A process's executable mappings at one instant. A zeroed space is empty. */
#pragma once

#include "walk/module.h"

enum {
    /* What an input may give one process. By default Linux allows fewer of all kinds together. */
    USP_MOST_MAPPINGS = 1 << 16
};

struct usp_mapping {
    struct usp_range addresses;
    uint64_t offset; /* in the file, of the first address */
    struct usp_module *module;
};

struct usp_space {
    struct usp_mapping *mappings; /* sorted; reads as an stb_ds array, and is NULL until used */
    size_t room_below;            /* in mappings, before that array's header */
    /* Caches key on this. It is unique to the space, and changes when a mapping goes. */
    uint64_t stamp;
};

/* For one who cannot allocate: all but the first page is code that no file describes. */
const struct usp_space *usp_space_of_unknown_code(void);

void usp_space_deinit(struct usp_space *space);
/* As fork does. `copy` must be empty. False if memory ran out, which only a library sees. */
bool usp_space_copy(const struct usp_space *space, struct usp_space *copy);

/* A library calls this before each change, which then cannot fail. */
USP_MUST_CHECK bool usp_space_reserve(struct usp_space *space);
/* As mmap does: it replaces whatever was there. */
void usp_space_map(struct usp_space *space, struct usp_mapping mapping);
void usp_space_unmap(struct usp_space *space, struct usp_range addresses);

/* The indexes of the mappings that lie at least partly in `addresses`, which are not empty. */
struct usp_range usp_space_overlap(const struct usp_space *space, struct usp_range addresses);
/* The result holds until the space changes. */
const struct usp_mapping *usp_space_find(const struct usp_space *space, uint64_t address);

/* Opens the mapping's module if need be, and gives the file's own address for a run-time one. */
bool usp_mapping_file_address(const struct usp_mapping *mapping, uint64_t address,
                              uint64_t *file_address);
