#include "process/moved_code.h"

#include "base/alloc.h"
#include "base/prefix.h"
#include "base/search.h"
#include "os/proc.h"
#include "walk/landing.h"

#include <fnmatch.h>

enum {
    MOST_TRIES = 256,
    MOST_PRESUMED = 1024, /* mappings in one process */
    MOST_SEGMENTS = 16,   /* of one file */
    /* Linkers align a segment to at most a huge page, and may leave a second one free. */
    LARGEST_GAP = 4 << 20,
    /* A stack that its copy cuts short proves something only if it is not cut at once. */
    LEAST_SHORT_STACK = 8,
};

void usp_moved_code_deinit(struct usp_moved_code *moved)
{
    usp_space_deinit(&moved->presumed);
    usp_space_deinit(&moved->proved);
    moved->tries_left = 0;
}

void usp_moved_code_copy(const struct usp_moved_code *moved, struct usp_moved_code *copy)
{
    usp_space_copy(&moved->presumed, &copy->presumed);
    usp_space_copy(&moved->proved, &copy->proved);
    copy->tries_left = moved->tries_left;
}

bool usp_path_is_scratch(const char *path)
{
    return usp_path_is_anonymous(path) || usp_starts_with(path, "/memfd:") ||
           !fnmatch("* (deleted)", path, 0) || !fnmatch("*huge*/*", path, 0);
}

/* A copy of a segment that holds the ELF header opens as an object, but lacks the rest. */
static bool is_whole_file(const struct usp_object *object)
{
    USP_EACH (section, object->sections)
        if (section->executable)
            return true;
    return !object->sections && !object->cut;
}

bool usp_mapping_is_substitute(const struct usp_mapping *mapping)
{
    const struct usp_module *module = mapping->module;
    if (module->anonymous)
        return true;
    if (!module->tried)
        return !mapping->offset && !module->identity.build_id.size &&
               usp_path_is_scratch(module->identity.path);
    return !module->object || !is_whole_file(module->object);
}

/* Returns the parts of the mappings that lie within `addresses`, as an stb_ds array. */
static struct usp_mapping *parts_within(const struct usp_space *space, struct usp_range addresses)
{
    if (addresses.start >= addresses.end)
        return NULL;
    struct usp_mapping *parts = NULL;
    struct usp_range overlap = usp_space_overlap(space, addresses);
    for (size_t i = overlap.start; i < overlap.end; i++)
        arrput(parts, usp_mapping_part(&space->mappings[i], addresses));
    return parts;
}

static void presume(struct usp_moved_code *moved, struct usp_mapping mapping)
{
    if (arrlenu(moved->presumed.mappings) < MOST_PRESUMED)
        usp_space_map(&moved->presumed, mapping);
}

void usp_moved_code_displace(struct usp_moved_code *moved, const struct usp_space *space,
                             struct usp_range addresses)
{
    struct usp_mapping *parts = parts_within(space, addresses);
    USP_EACH (part, parts)
        if (!usp_mapping_is_substitute(usp_space_find(space, part->addresses.start)))
            presume(moved, *part);
    arrfree(parts);
}

void usp_moved_code_forget(struct usp_moved_code *moved, struct usp_range addresses)
{
    usp_space_unmap(&moved->presumed, addresses);
    usp_space_unmap(&moved->proved, addresses);
}

const struct usp_mapping *usp_substitute_before(const struct usp_space *space, uint64_t address,
                                                uint64_t offset)
{
    const struct usp_mapping *below = address ? USP_FLOOR(space->mappings, address - 1) : NULL;
    /* All the segments of a small file may start on its first page. */
    return below && address - below->addresses.end <= (offset ? LARGEST_GAP : 0) &&
                   usp_mapping_is_substitute(below)
               ? below
               : NULL;
}

/* Presumes each segment of code whose two ends are executable, where substitutes cover it. */
static void presume_load(struct usp_moved_code *moved, const struct usp_space *space,
                         struct usp_module *module, uint64_t bias)
{
    const struct usp_segment *segments = module->object->segments;
    for (size_t i = 0; i < USP_MIN(arrlenu(segments), MOST_SEGMENTS); i++) {
        struct usp_mapping code = usp_segment_mapping(module, &segments[i], bias);
        if (!segments[i].executable || !usp_space_find(space, code.addresses.start) ||
            !usp_space_find(space, code.addresses.end - 1))
            continue;
        struct usp_mapping *parts = parts_within(space, code.addresses);
        USP_EACH (part, parts) {
            if (!usp_mapping_is_substitute(usp_space_find(space, part->addresses.start)))
                continue;
            presume(moved, usp_mapping_part(&code, part->addresses));
            moved->tries_left = MOST_TRIES;
        }
        arrfree(parts);
    }
}

/* A page of the file may belong to two segments, so each is tried. */
void usp_moved_code_infer(struct usp_moved_code *moved, const struct usp_space *space,
                          struct usp_mapping part)
{
    if (!usp_module_open(part.module) || !is_whole_file(part.module->object))
        return;
    const struct usp_segment *segments = part.module->object->segments;
    for (size_t i = 0; i < USP_MIN(arrlenu(segments), MOST_SEGMENTS); i++) {
        struct usp_mapping pages = usp_segment_mapping(part.module, &segments[i], 0);
        uint64_t distance = part.offset - pages.offset;
        if (distance < pages.addresses.end - pages.addresses.start)
            presume_load(moved, space, part.module,
                         part.addresses.start - distance - pages.addresses.start);
    }
}

/* Adds the parts of a presumed mapping that are its file's code. A loader's first holds more. */
static void add_code_of(struct usp_mapping **candidates, const struct usp_mapping *presumed)
{
    const struct usp_segment *segments =
        usp_module_open(presumed->module) ? presumed->module->object->segments : NULL;
    uint64_t origin = presumed->addresses.start - presumed->offset;
    for (size_t i = 0; i < USP_MIN(arrlenu(segments), MOST_SEGMENTS); i++) {
        struct usp_mapping code =
            usp_segment_mapping(presumed->module, &segments[i],
                                origin + segments[i].offset - segments[i].addresses.start);
        code = usp_mapping_part(&code, presumed->addresses);
        if (segments[i].executable && code.addresses.start < code.addresses.end)
            arrput(*candidates, code);
    }
}

/* Returns the presumed code among `addresses` that a substitute lies on, as an stb_ds array. */
static struct usp_mapping *candidates_in(const struct usp_moved_code *moved,
                                         const struct usp_space *space, struct usp_range addresses)
{
    struct usp_mapping *candidates = NULL;
    struct usp_mapping *presumed = parts_within(&moved->presumed, addresses);
    USP_EACH (each, presumed) {
        struct usp_mapping *covers = parts_within(space, each->addresses);
        USP_EACH (cover, covers) {
            struct usp_mapping part = usp_mapping_part(each, cover->addresses);
            if (usp_mapping_is_substitute(usp_space_find(space, part.addresses.start)))
                add_code_of(&candidates, &part);
        }
        arrfree(covers);
    }
    arrfree(presumed);
    return candidates;
}

static void accept(struct usp_moved_code *moved, struct usp_space *space, struct usp_mapping code)
{
    usp_space_map(space, code);
    usp_space_map(&moved->proved, code);
    usp_space_unmap(&moved->presumed, code.addresses);
}

static bool was_proved(const struct usp_moved_code *moved, const struct usp_mapping *code)
{
    const struct usp_mapping *proved = usp_space_find(&moved->proved, code->addresses.start);
    return proved && !memcmp(proved, code, sizeof *code);
}

struct lookup {
    uint64_t address;
    uint64_t inode;
    bool is_there;
};

static void look_up(void *context, const struct usp_mapping_event *found)
{
    struct lookup *lookup = context;
    if (usp_range_holds(found->addresses, lookup->address))
        lookup->is_there = found->identity.inode == lookup->inode;
}

/* A JIT's code is not a library's because that library has been loaded in its place since. */
static bool is_still_there(const struct usp_space *space, uint64_t address, int32_t pid)
{
    struct lookup lookup = {address, usp_space_find(space, address)->module->identity.inode, false};
    return usp_proc_mappings((struct usp_task_id){pid, pid}, look_up, &lookup) && lookup.is_there;
}

static enum usp_likeness compare(struct usp_moved_code *moved, struct usp_space *space,
                                 const struct usp_mapping *code,
                                 const struct usp_code_source *source)
{
    if (was_proved(moved, code) && usp_code_seems_unchanged(code, source)) {
        accept(moved, space, *code);
        return USP_CODE_EQUAL;
    }
    struct usp_mapping *equal = NULL;
    enum usp_likeness likeness = usp_code_compare(code, source, &equal);
    if (equal && source->live_pid &&
        !is_still_there(space, code->addresses.start, source->live_pid))
        likeness = USP_CODE_UNREADABLE;
    usp_space_unmap(&moved->proved, code->addresses);
    USP_EACH (part, equal)
        if (likeness != USP_CODE_UNREADABLE)
            accept(moved, space, *part);
    arrfree(equal);
    return likeness;
}

bool usp_moved_code_compare(struct usp_moved_code *moved, struct usp_space *space,
                            struct usp_range addresses, const struct usp_code_source *source)
{
    if (!source->read) {
        struct usp_mapping *presumed = parts_within(&moved->presumed, addresses);
        moved->tries_left = presumed ? MOST_TRIES : moved->tries_left;
        arrfree(presumed);
        return false;
    }
    struct usp_mapping *candidates = candidates_in(moved, space, addresses);
    size_t equal_count = 0;
    USP_EACH (code, candidates)
        equal_count += compare(moved, space, code, source) == USP_CODE_EQUAL;
    /* The copy may be under way. A sample in it will show that it is done. */
    if (equal_count < arrlenu(candidates))
        moved->tries_left = MOST_TRIES;
    bool is_all_equal = candidates && equal_count == arrlenu(candidates);
    arrfree(candidates);
    return is_all_equal;
}

static bool meets_presumed_code(const struct usp_moved_code *moved, const struct usp_space *space,
                                const struct usp_stack *stack, size_t first)
{
    for (size_t i = first; i < stack->count; i++) {
        uint64_t address = usp_frame_instruction(&stack->frames[i]);
        const struct usp_mapping *cover =
            usp_space_find(&moved->presumed, address) ? usp_space_find(space, address) : NULL;
        if (cover && usp_mapping_is_substitute(cover))
            return true;
    }
    return false;
}

static bool has_frame_in(const struct usp_stack *stack, size_t first, struct usp_range addresses)
{
    for (size_t i = first; i < stack->count; i++)
        if (usp_range_holds(addresses, usp_frame_instruction(&stack->frames[i])))
            return true;
    return false;
}

/* Whether a frame returns to after a call in `addresses`, whose target has made the frame before.
 */
static bool has_matching_call(const struct usp_snapshot *trial, const struct usp_stack *stack,
                              size_t first, struct usp_range addresses)
{
    for (size_t i = first + 1; i < stack->count; i++) {
        const struct usp_frame *frame = &stack->frames[i];
        uint64_t callee = 0;
        if (frame->is_return_address && usp_range_holds(addresses, usp_frame_instruction(frame)) &&
            usp_landing_at(trial, frame->address | frame->mode_bit, &callee) ==
                USP_LANDING_AFTER_CALL &&
            callee &&
            usp_without_mode(trial->arch, callee) ==
                usp_function_around(trial->space, usp_frame_instruction(frame - 1)).start)
            return true;
    }
    return false;
}

/* Walks as if the candidates were their files' code, and accepts those that the stack bears out. */
static void prove_by_calls(struct usp_moved_code *moved, struct usp_space *space,
                           const struct usp_mapping *candidates, struct usp_snapshot trial,
                           struct usp_walker *walker, const struct usp_stack *stack, size_t first)
{
    struct usp_space supposed = {0};
    usp_space_copy(space, &supposed);
    USP_EACH (code, candidates)
        usp_space_map(&supposed, *code);
    trial.space = &supposed;
    USP_AUTO_FREE struct usp_stack *walked = walker ? USP_NEW(struct usp_stack) : NULL;
    if (walked) {
        usp_walk(walker, &trial, walked);
        stack = walked;
        first = 0;
    }
    bool is_sound = !walked || usp_end_reaches_root(walked->end) ||
                    (walked->end == USP_END_STACK_COPY_SHORT && walked->count >= LEAST_SHORT_STACK);
    USP_EACH (code, candidates)
        if (is_sound && has_matching_call(&trial, stack, first, code->addresses))
            accept(moved, space, *code);
    usp_space_deinit(&supposed);
}

/* A library that is merely missing may be a near copy of the one that it replaced. */
static bool may_be_proved_by_calls(const struct usp_space *space, const struct usp_mapping *code)
{
    const struct usp_mapping *cover = usp_space_find(space, code->addresses.start);
    const struct usp_module_identity *identity = &cover->module->identity;
    if (cover->module->anonymous || cover->offset)
        return cover->module->anonymous;
    /* In a core no path says "(deleted)", and a copy of the first page gives the file's build id.
     */
    bool is_other_build =
        identity->build_id.size &&
        !usp_build_id_matches(&identity->build_id, &code->module->object->build_id);
    return usp_path_is_scratch(identity->path) || (!identity->inode && !is_other_build);
}

bool usp_moved_code_review(struct usp_moved_code *moved, struct usp_space *space,
                           const struct usp_snapshot *snapshot, struct usp_walker *walker,
                           const struct usp_stack *stack, size_t first, int32_t live_pid)
{
    if (!moved->tries_left || !meets_presumed_code(moved, space, stack, first))
        return false;
    moved->tries_left--;
    uint64_t stamp = space->stamp;
    struct usp_code_source source = {snapshot->read_code, snapshot->code_context, live_pid};
    struct usp_mapping *candidates = candidates_in(moved, space, (struct usp_range){0, UINT64_MAX});
    struct usp_mapping *unread = NULL;
    USP_EACH (code, candidates) {
        if (source.read && compare(moved, space, code, &source) != USP_CODE_UNREADABLE) {
            if (has_frame_in(stack, first, code->addresses))
                usp_space_unmap(&moved->presumed, code->addresses);
        } else if (may_be_proved_by_calls(space, code)) {
            arrput(unread, *code);
        }
    }
    if (unread)
        prove_by_calls(moved, space, unread, *snapshot, walker, stack, first);
    arrfree(unread);
    arrfree(candidates);
    return space->stamp != stamp;
}
