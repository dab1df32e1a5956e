#include "symbol/binaries.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "object/code_layout.h"
#include "object/embedded.h"
#include "object/function_order.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Each is mapped, and so is its debug file. Linux allows 65,530 mappings. */
    MOST_BINARIES = 10000,
    /* A build may finish just before the first sample, and file times come from a coarse clock. */
    SLACK_NS = 20 * 1000 * 1000,
};

/* What the profile says of the file that ran. */
struct wanted {
    struct usp_build_id build_id;
    uint64_t code_layout;
    uint64_t function_order;
};

/* Returns how the file is known not to be the one that ran, or NULL. */
static const char *difference(const struct usp_binaries *binaries, const struct usp_binary *binary,
                              const struct wanted *wanted)
{
    uint64_t recorded_ns = binaries->search.recorded_ns;
    if (wanted->build_id.size &&
        !usp_build_id_matches(&binary->object->build_id, &wanted->build_id))
        return "its build id differs";
    if (!wanted->build_id.size && recorded_ns && binary->modified_ns > recorded_ns + SLACK_NS)
        return "it was written after the recording";
    if (!usp_code_layouts_match(usp_code_layout(binary->object), wanted->code_layout) ||
        !usp_function_order_fits(binary->object, wanted->function_order))
        return "its code is laid out differently";
    return NULL;
}

static bool try_file(const struct usp_binaries *binaries, const struct wanted *wanted,
                     const char *root, const char *path, struct usp_binary *binary)
{
    struct stat status;
    struct usp_error error;
    bool is_vdso = !strcmp(path, "[vdso]");
    if (!is_vdso && !usp_stat_in(root, path, &status))
        return false;
    binary->modified_ns = is_vdso ? 0 : usp_modified_ns(&status);
    binary->object = is_vdso ? usp_object_open_vdso(&error)
                             : usp_object_open_copying(root, path, 0, NULL, &error);
    bool is_outer =
        !binary->object || !usp_build_id_matches(&binary->object->build_id, &wanted->build_id);
    struct usp_object *embedded =
        is_outer && !is_vdso ? usp_embedded_open_by_id(root, path, &wanted->build_id) : NULL;
    if (embedded) {
        usp_object_destroy(binary->object);
        binary->object = embedded;
    }
    const char *cause = binary->object ? difference(binaries, binary, wanted) : NULL;
    if (binary->object && !cause)
        return true;
    if (binary->object)
        usp_fail(&error, "%s is not the file that ran: %s", binary->object->path, cause);
    usp_object_destroy(binary->object);
    *binary = (struct usp_binary){.problem = binary->problem ?: usp_strdup(error.message)};
    return false;
}

static void open_binary(const struct usp_binaries *binaries, struct usp_binary_id id,
                        struct usp_binary *binary)
{
    struct usp_candidate *candidates = usp_candidates(&binaries->search, id.path);
    struct wanted wanted = {usp_build_id_parse(id.build_id), id.code_layout, id.function_order};
    char *cached =
        usp_perf_cache_path(&wanted.build_id, strcmp(id.path, "[vdso]") ? "elf" : "vdso");
    if (cached)
        arrput(candidates, ((struct usp_candidate){.path = cached}));
    USP_EACH (candidate, candidates) {
        if (!try_file(binaries, &wanted, candidate->root, candidate->path, binary))
            continue;
        struct usp_symbolizer_options options = {binaries->search.sysroot, candidate->path,
                                                 .lines = true};
        binary->symbolizer = usp_symbolizer_create(binary->object, &options);
        break;
    }
    usp_candidates_destroy(candidates);
    if (!binary->object && !binary->problem)
        binary->problem = usp_format("%s was not found", id.path);
}

const struct usp_binary *usp_binaries_find(struct usp_binaries *binaries, struct usp_binary_id id)
{
    if (!binaries->known)
        sh_new_arena(binaries->known);
    USP_AUTO_FREE char *key = usp_format("%s:%" PRIx64 ":%" PRIx64 ":%s", id.build_id,
                                         id.code_layout, id.function_order, id.path);
    struct usp_binary *binary = shget(binaries->known, key);
    if (binary)
        return binary;
    binary = USP_NEW(struct usp_binary);
    if (shlenu(binaries->known) < MOST_BINARIES)
        open_binary(binaries, id, binary);
    else
        binary->problem = usp_format("only the first %d binaries are read", MOST_BINARIES);
    shput(binaries->known, key, binary);
    return binary;
}

void usp_binaries_deinit(struct usp_binaries *binaries)
{
    for (size_t i = 0; i < shlenu(binaries->known); i++) {
        struct usp_binary *binary = binaries->known[i].value;
        usp_symbolizer_destroy(binary->symbolizer);
        usp_object_destroy(binary->object);
        free(binary->problem);
        free(binary);
    }
    shfree(binaries->known);
}
