#include "process/late_names.h"

#include "base/file.h"
#include "base/prefix.h"
#include "symbol/build_files.h"

#include <dirent.h>

enum {
    MOST_LOOSE_FILES = 10000,
    /* Each takes a dozen looks at the disk, and perhaps a request to a server. */
    MOST_BUILDS = 10000,
};

/* A file that lies at the top of the sysroot, whatever its name. */
struct loose_file {
    struct usp_build_id id;
    char *name;
};

struct namer {
    struct usp_profile *profile;
    const char *sysroot;
    bool lines;
    struct loose_file *loose_files; /* stb_ds array */
};

static void list_loose_files(struct namer *namer)
{
    DIR *folder = opendir(namer->sysroot);
    if (!folder)
        return;
    struct dirent *entry;
    for (size_t i = 0; i < MOST_LOOSE_FILES && (entry = readdir(folder)); i++) {
        struct usp_object *file =
            usp_object_open_copying(namer->sysroot, entry->d_name, 0, NULL, NULL);
        if (file && file->build_id.size)
            arrput(namer->loose_files,
                   ((struct loose_file){file->build_id, usp_path_under("/", entry->d_name)}));
        usp_object_destroy(file);
    }
    closedir(folder);
}

static bool has_file(const struct usp_profile *profile, const struct usp_location *location)
{
    return location->line_count && profile->lines[location->first_line].file;
}

/* The address in a module with a problem is an offset in a file that nothing is known of. */
static bool could_gain(const struct usp_profile *profile, const struct usp_location *location)
{
    const struct usp_profile_module *module = &profile->modules[location->module];
    return location->kind == USP_KIND_NATIVE && module->build_id && !module->problem &&
           !has_file(profile, location);
}

static void name_location(struct usp_profile *profile, struct usp_symbolizer *symbolizer,
                          struct usp_location *location)
{
    struct usp_symbol symbols[USP_MAX_INLINED];
    size_t count = usp_symbolize(symbolizer, location->address, symbols);
    /* A debug file alone cannot name a PLT stub, so a name gives way only to one with a line. */
    if (!count || (location->line_count && !(symbols[0].file && symbols[count - 1].function)))
        return;
    usp_profile_name_location(profile, location, symbols, count);
}

/* The locations of one build, which several of the profile's modules may share. */
struct build {
    struct {
        usp_id id;
        usp_id path;
        uint64_t code_layout;
        uint64_t function_order;
    } key;
    struct usp_location **locations; /* stb_ds array */
    bool lacks_names;
};

static void name_build(struct namer *namer, const struct build *build)
{
    struct usp_profile *profile = namer->profile;
    struct usp_build_files files = {usp_build_id_parse(profile->strings[build->key.id]),
                                    build->key.code_layout, build->key.function_order,
                                    .path = profile->strings[build->key.path]};
    if (namer->sysroot)
        usp_build_files_search(&files, namer->sysroot);
    USP_EACH (loose, namer->loose_files)
        if (usp_build_id_matches(&loose->id, &files.id) ||
            usp_starts_with(loose->name + 1, basename(files.path)))
            usp_build_files_offer(
                &files, usp_object_open_copying(namer->sysroot, loose->name, 0, NULL, NULL));
    if (files.refused && !files.binary && !files.debug_file && build->lacks_names) {
        USP_AUTO_FREE char *note =
            usp_format("%s is not used: it is of another build of %s", files.refused, files.path);
        usp_profile_note(profile, note);
    }
    usp_build_files_search(&files, "");
    usp_build_files_download(&files);
    struct usp_symbolizer *symbolizer = usp_build_files_symbolizer(
        &files, (struct usp_symbolizer_options){.root = namer->sysroot, .lines = namer->lines});
    if (symbolizer) {
        USP_EACH (location, build->locations)
            name_location(profile, symbolizer, *location);
        if (usp_symbolizer_problem(symbolizer))
            usp_profile_note(profile, usp_symbolizer_problem(symbolizer));
    }
    usp_symbolizer_destroy(symbolizer);
    usp_build_files_deinit(&files);
}

/* An stb_ds map. */
static struct build *group_by_build(struct usp_profile *profile)
{
    struct build *builds = NULL;
    USP_EACH (location, profile->locations) {
        if (!could_gain(profile, location))
            continue;
        const struct usp_profile_module *module = &profile->modules[location->module];
        struct build new = {
            .key = {module->build_id, module->path, module->code_layout, module->function_order}};
        if (hmgeti(builds, new.key) < 0)
            hmputs(builds, new);
        struct build *build = hmgetp(builds, new.key);
        arrput(build->locations, location);
        build->lacks_names |= !location->line_count;
    }
    return builds;
}

void usp_name_late(struct usp_profile *profile, const char *sysroot, bool lines)
{
    struct namer namer = {.profile = profile, .sysroot = sysroot, .lines = lines};
    struct build *builds = group_by_build(profile);
    if (sysroot && builds)
        list_loose_files(&namer);
    for (size_t i = 0, named_count = 0; i < hmlenu(builds); i++) {
        if ((builds[i].lacks_names || (sysroot && lines)) && named_count++ < MOST_BUILDS)
            name_build(&namer, &builds[i]);
        arrfree(builds[i].locations);
    }
    hmfree(builds);
    USP_EACH (loose, namer.loose_files)
        free(loose->name);
    arrfree(namer.loose_files);
}
