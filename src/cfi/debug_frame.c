/* .debug_frame: maybe compressed, and maybe in a separate debug file. */
#include "base/alloc.h"
#include "cfi/dwarf_frames.h"
#include "object/compressed.h"
#include "object/debug_file.h"

struct debug_frame {
    struct usp_dwarf_frames frames;
    void *contents;
};

static struct debug_frame *read_section(const struct usp_object *object,
                                        const struct usp_object *holder)
{
    const struct usp_section *section = usp_object_section(holder, ".debug_frame");
    if (!section)
        return NULL;
    size_t size = usp_section_expanded_size(holder, section);
    struct debug_frame *debug_frame = USP_TRY_NEW(struct debug_frame);
    if (!debug_frame)
        return NULL;
    struct usp_dwarf_frames *frames = &debug_frame->frames;
    /* The size may be a lie, so the program goes on without the section. */
    debug_frame->contents = usp_is_guest() ? usp_try_realloc(NULL, size) : malloc(USP_MAX(size, 1));
    frames->name = usp_format_debug_frame.name;
    frames->section =
        (struct usp_dwarf_section){.arch = object->arch, .object = object, .is_debug_frame = true};
    if (debug_frame->contents && usp_section_expand(holder, section, debug_frame->contents))
        frames->section.bytes = (struct usp_bytes){debug_frame->contents, size};
    else
        usp_damage_note(&frames->damage, frames->name, "the section cannot be decompressed", 0);
    return debug_frame;
}

static void *open_debug_frame(const struct usp_unwind_source *source)
{
    struct debug_frame *debug_frame = read_section(source->object, source->object);
    if (debug_frame || usp_has_failed())
        return debug_frame;
    struct usp_object *debug_file = usp_debug_file_open(source->object, source->root, source->path);
    if (debug_file)
        debug_frame = read_section(source->object, debug_file);
    usp_object_destroy(debug_file);
    return debug_frame;
}

static void close_debug_frame(void *state)
{
    struct debug_frame *debug_frame = state;
    usp_dwarf_frames_deinit(&debug_frame->frames);
    free(debug_frame->contents);
    free(debug_frame);
}

static size_t debug_frame_memory(const void *state)
{
    const struct debug_frame *debug_frame = state;
    return usp_dwarf_frames_memory(state) + debug_frame->frames.section.bytes.size;
}

const struct usp_format usp_format_debug_frame = {
    .name = ".debug_frame",
    .open = open_debug_frame,
    .close = close_debug_frame,
    .memory = debug_frame_memory,
    .find = usp_dwarf_frames_find,
    .list = usp_dwarf_frames_list,
    .rows = usp_dwarf_frames_rows,
};
