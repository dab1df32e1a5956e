#include "export/frame_source.h"

#include "base/alloc.h"

#include <string.h>
#include <sys/utsname.h>

struct usp_sources *usp_profile_sources(const struct usp_profile *profile,
                                        struct usp_search_path search)
{
    struct utsname system;
    if (profile->epoch_ns && profile->times.end)
        search.recorded_ns = profile->epoch_ns + profile->times.start;
    search.is_other_host = profile->host && uname(&system) == 0 &&
                           strcmp(profile->strings[profile->host], system.nodename) != 0;
    return usp_sources_create(&search);
}

static struct usp_binary_id binary_of(const struct usp_profile *profile,
                                      const struct usp_location *location)
{
    const struct usp_profile_module *module = &profile->modules[location->module];
    if (location->kind != USP_KIND_NATIVE || !module->path)
        return (struct usp_binary_id){0};
    return (struct usp_binary_id){profile->strings[module->path],
                                  profile->strings[module->build_id], module->code_layout,
                                  module->function_order};
}

const struct usp_source *usp_frame_source(struct usp_sources *sources,
                                          const struct usp_profile *profile,
                                          const struct usp_location *location,
                                          const struct usp_line *line)
{
    struct usp_source_query query = {.kind = profile->kinds[location->kind]->name,
                                     .file = profile->strings[line->file],
                                     .function = profile->strings[line->function],
                                     .line = line->line,
                                     .binary = binary_of(profile, location),
                                     .address = location->address};
    return line->file ? usp_source_find(sources, &query) : NULL;
}

const struct usp_binary *usp_frame_binary(struct usp_sources *sources,
                                          const struct usp_profile *profile,
                                          const struct usp_location *location)
{
    struct usp_binary_id id = binary_of(profile, location);
    return id.path ? usp_binaries_find(usp_sources_binaries(sources), id) : NULL;
}
