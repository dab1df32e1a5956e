/* The program's DT_DEBUG points to a struct r_debug, which heads the list of link_map (link.h). */
#include "input/core/link_map.h"

#include "base/alloc.h"
#include "base/cursor.h"

#include <elf.h>

enum {
    MOST_LIBRARIES = 4096,
    MOST_SEGMENTS = 16, /* of one file */
};

/* Falls back on the file, since the loader's path is in a page that is not always dumped. */
static const char *string_at(const struct usp_core_modules *modules, uint64_t address)
{
    struct usp_bytes bytes = usp_core_bytes_at(modules->core, address);
    const struct usp_mapping *mapping = usp_space_find(modules->space, address);
    uint64_t file_address;
    if (!bytes.size && mapping && usp_mapping_file_address(mapping, address, &file_address))
        bytes = usp_object_bytes_at(mapping->module->object, file_address);
    struct usp_cursor cursor = usp_cursor_over(bytes);
    return usp_read_string(&cursor);
}

/* For a missing file, takes every executable segment from `start` to `last` to be its code. */
static void map_missing(struct usp_core_modules *modules, struct usp_module *module, uint64_t start,
                        uint64_t last)
{
    uint64_t address = start;
    for (int i = 0; i < MOST_SEGMENTS && address <= last; i++) {
        const struct usp_segment *segment = usp_core_segment(modules->core, address);
        if (!segment)
            return;
        struct usp_range addresses = {address, segment->addresses.end};
        if (segment->executable)
            usp_core_map(modules, (struct usp_mapping){addresses, address - start, module});
        address = addresses.end;
    }
}

/* Returns the file's object, or NULL. */
static const struct usp_object *map_file(struct usp_core_modules *modules, const char *path,
                                         struct usp_core_load load)
{
    struct usp_module *module = usp_core_module(modules, path, load);
    if (!usp_module_open(module)) {
        map_missing(modules, module, load.header, load.entry ? load.entry : load.dynamic);
        return NULL;
    }
    uint64_t bias = usp_core_bias(module->object, &load);
    USP_EACH (segment, module->object->segments) {
        struct usp_range addresses = {segment->addresses.start + bias,
                                      segment->addresses.end + bias};
        if (segment->executable)
            usp_core_map(modules, (struct usp_mapping){addresses, segment->offset, module});
    }
    return module->object;
}

static uint64_t first_link(const struct usp_core_file *core, uint64_t dynamic)
{
    size_t word_size = core->arch->word_size;
    struct usp_object loaded = {.arch = core->arch, .dynamic = usp_core_bytes_at(core, dynamic)};
    uint64_t debug;
    if (!usp_object_dynamic(&loaded, DT_DEBUG, &debug))
        return 0;
    /* r_map follows r_version. */
    return usp_unsigned_at(usp_core_bytes_at(core, debug), word_size, word_size);
}

static void map_libraries(struct usp_core_modules *modules, uint64_t link)
{
    size_t word_size = modules->core->arch->word_size;
    for (uint64_t count = 0, previous = 0; link && count < MOST_LIBRARIES; count++) {
        uint8_t words[5 * sizeof(uint64_t)];
        struct usp_cursor cursor = usp_cursor_over(
            (struct usp_bytes){words, usp_core_read(modules->core, link, sizeof words, words)});
        struct usp_core_load load = {0};
        load.header = load.bias = usp_read_unsigned(&cursor, word_size);
        const char *path = string_at(modules, usp_read_unsigned(&cursor, word_size));
        load.dynamic = usp_read_unsigned(&cursor, word_size);
        uint64_t next = usp_read_unsigned(&cursor, word_size);
        if (usp_read_unsigned(&cursor, word_size) != previous || cursor.failed)
            return;
        if (previous && *path) /* the first entry is the program */
            map_file(modules, path, load);
        previous = link;
        link = next;
    }
}

void usp_core_map_by_link_map(struct usp_core_modules *modules)
{
    const struct usp_core_file *core = modules->core;
    const char *path = string_at(modules, usp_core_auxiliary(&core->notes, core->arch, AT_EXECFN));
    struct usp_core_load load = {.header = usp_core_auxiliary(&core->notes, core->arch, AT_PHDR) &
                                           -USP_SMALLEST_PAGE,
                                 .entry = usp_core_auxiliary(&core->notes, core->arch, AT_ENTRY)};
    const struct usp_object *program =
        load.entry ? map_file(modules, *path ? path : core->notes.comm, load) : NULL;
    if (!program)
        return;
    uint64_t dynamic = usp_core_dynamic_address(program, usp_core_bias(program, &load));
    map_libraries(modules, first_link(core, dynamic));
}
