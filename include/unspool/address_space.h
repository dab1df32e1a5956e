/*
 * The executable mappings of one process.
 *
 * Any number of threads may read an address space at once, that is, make the calls that take it as
 * const. A call that changes or destroys it must be the only one using it. Copies are independent
 * in this too.
 */
#ifndef UNSPOOL_ADDRESS_SPACE_H
#define UNSPOOL_ADDRESS_SPACE_H

#include <unspool/module.h>

struct usp_address_space;

/* An empty one, as after exec. */
USP_PUBLIC int usp_address_space_create(struct usp_address_space **space);

/*
 * As fork does, in constant time. Until one of them changes, the two share their mappings and all
 * that unwinders have learnt of them.
 */
USP_PUBLIC int usp_address_space_copy(const struct usp_address_space *space,
                                      struct usp_address_space **copy);

USP_PUBLIC void usp_address_space_destroy(struct usp_address_space *space);

/*
 * As mmap does, it replaces whatever was there. `offset` is that of `start` in the module's file.
 * USP_ERROR_ARGUMENT if the range is empty or wraps around.
 */
USP_PUBLIC int usp_address_space_map(struct usp_address_space *space, uint64_t start, uint64_t size,
                                     uint64_t offset, struct usp_module *module);

/* As munmap does, it may take part of a mapping, several, or none. The same errors as above. */
USP_PUBLIC int usp_address_space_unmap(struct usp_address_space *space, uint64_t start,
                                       uint64_t size);

struct usp_address_info {
    size_t struct_size;
    struct usp_module *module;
    uint64_t file_offset;
    /* As the file's symbols and rows have it. USP_NO_ADDRESS if there is no such file or segment.
     */
    uint64_t file_address;
};

#define USP_NO_ADDRESS UINT64_MAX

/* What is mapped at a run-time address, or USP_ERROR_NOT_FOUND. */
USP_PUBLIC int usp_address_space_locate(const struct usp_address_space *space, uint64_t address,
                                        struct usp_address_info *info);

#endif
