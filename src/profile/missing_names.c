#include "profile/missing_names.h"

#include "base/prefix.h"
#include "profile/escape.h"

#include <inttypes.h>

enum {
    MOST_FILES = 4096, /* bounds memory, because an agent runs for months */
    LEAST_PERCENT = 20,
    LEAST_SAMPLES = 10,
};

/* Of the user frames in one node's stack. */
struct stack {
    int32_t unnamed_lead; /* how many more of them lack a name than have one */
    usp_id module;        /* of the innermost that lacks a name */
    bool ends_unnamed;
};

/* Generated code has no file to blame, and a file that could not be used has a note of its own. */
static bool lacks_name(const struct usp_profile *profile, const struct usp_location *location)
{
    const struct usp_profile_module *module = &profile->modules[location->module];
    bool is_file = module->code_layout || module->build_id;
    return !location->line_count && location->kind == USP_KIND_NATIVE && is_file &&
           !module->problem && *profile->strings[module->path] != '[';
}

static void count(struct usp_missing_names *missing, const struct usp_profile *profile,
                  const struct usp_profile_module *module, uint64_t amount)
{
    const char *path = profile->strings[module->path];
    if (!missing->files)
        sh_new_arena(missing->files);
    if (shgeti(missing->files, path) < 0) {
        if (shlenu(missing->files) == MOST_FILES)
            return;
        struct usp_nameless_file file = {.key = (char *)path,
                                         .is_of_perf_data = profile->is_of_perf_data};
        snprintf(file.build_id, sizeof file.build_id, "%s", profile->strings[module->build_id]);
        shputs(missing->files, file);
    }
    shgetp(missing->files, path)->count += amount;
}

/* A sample counts if the function that ran has no name, or most of its callers have none. */
void usp_missing_names_add(struct usp_missing_names *missing, const struct usp_profile *profile)
{
    bool lacks_any = false;
    USP_EACH (location, profile->locations)
        lacks_any |= lacks_name(profile, location);
    if (!lacks_any || !profile->was_named)
        return;
    USP_AUTO_FREE struct stack *stacks = usp_zalloc(arrlenu(profile->nodes), sizeof *stacks);
    for (size_t i = 1; i < arrlenu(profile->nodes); i++) {
        const struct usp_node *node = &profile->nodes[i];
        const struct usp_location *location =
            &profile->locations[profile->frames[node->frame].location];
        struct stack *stack = &stacks[i];
        *stack = stacks[node->caller];
        if (location->kind == USP_KIND_KERNEL)
            continue;
        stack->ends_unnamed = lacks_name(profile, location);
        stack->unnamed_lead += stack->ends_unnamed ? 1 : -1;
        stack->module = stack->ends_unnamed ? location->module : stack->module;
    }
    USP_AUTO_FREE uint64_t *counts = usp_zalloc(arrlenu(profile->modules), sizeof *counts);
    USP_EACH (trace, profile->traces)
        if (stacks[trace->stack].ends_unnamed || stacks[trace->stack].unnamed_lead > 0)
            counts[stacks[trace->stack].module] += trace->count;
    for (size_t i = 0; i < arrlenu(profile->modules); i++)
        if (counts[i])
            count(missing, profile, &profile->modules[i], counts[i]);
}

void usp_missing_names_deinit(struct usp_missing_names *missing)
{
    shfree(missing->files);
}

static bool is_from_a_package(const char *path)
{
    return usp_starts_with(path, "/bin/") || usp_starts_with(path, "/sbin/") ||
           usp_starts_with(path, "/lib") ||
           (usp_starts_with(path, "/usr/") && !usp_starts_with(path, "/usr/local/"));
}

static void print_remedy(const struct usp_nameless_file *file, FILE *out)
{
    if (!*file->build_id) {
        fputs("it has no build id to find its symbols by; record a build that has both", out);
    } else if (is_from_a_package(file->key)) {
        fputs("install its package's -dbgsym, -dbg or -debuginfo, or list a server that has it in "
              "DEBUGINFOD_URLS",
              out);
    } else {
        fputs("no symbols were found; ", out);
        if (file->is_of_perf_data)
            fputs("make a recording with -o FILE.usp, for which ", out);
        fputs("report --sysroot takes a folder with a file of build ", out);
        usp_print_text(file->build_id, out);
    }
}

void usp_missing_names_print(const struct usp_missing_names *missing, uint64_t sample_count,
                             FILE *out)
{
    for (size_t i = 0; i < shlenu(missing->files); i++) {
        const struct usp_nameless_file *file = &missing->files[i];
        double percent = 100.0 * (double)file->count / (double)USP_MAX(sample_count, file->count);
        if (percent < LEAST_PERCENT || file->count < LEAST_SAMPLES)
            continue;
        fprintf(out, "  %5.1f%% lack names (%" PRIu64 ") in ", percent, file->count);
        usp_print_text(file->key, out);
        fputs("\n         ", out);
        print_remedy(file, out);
        fputc('\n', out);
    }
}
