#include "profile/clones.h"

#include "base/patterns.h"
#include "base/prefix.h"

#include <ctype.h>

size_t usp_whole_function_length(const char *name, const char *file)
{
    static const char *const numbered[] = {".cold",     ".part", ".isra",  ".constprop",
                                           ".lto_priv", ".llvm", ".__uniq"};
    const char *dot = strchr(name, '.');
    if (!dot || dot == name || usp_matches_any("*.go", file))
        return strlen(name);
    const char *clone = strstr(name, " [clone .");
    if (clone)
        return (size_t)(clone - name);
    for (size_t i = 0; i < USP_COUNT(numbered); i++) {
        const char *rest = dot + usp_prefix_length(dot, numbered[i]);
        if (rest > dot && *rest == '.' && isdigit((uint8_t)rest[1]))
            return (size_t)(dot - name);
    }
    return strcmp(dot, ".cold") ? strlen(name) : (size_t)(dot - name);
}

void usp_profile_merge_clones(struct usp_profile *profile)
{
    USP_EACH (location, profile->locations) {
        for (uint32_t i = 0; i < location->line_count && !usp_location_is_of_runtime(location);
             i++) {
            struct usp_line *line = &profile->lines[location->first_line + i];
            const char *name = profile->strings[line->function];
            size_t length = usp_whole_function_length(name, profile->strings[line->file]);
            /*
             * Folded stacks have no files, so there "main.cold" may be Go's. That name is the same
             * in every build, and is kept everywhere so that all inputs match.
             */
            if (!name[length] || !strcmp(name + length, ".cold"))
                continue;
            USP_AUTO_FREE char *whole = usp_format("%.*s", (int)length, name);
            line->function = usp_profile_string(profile, whole);
        }
    }
}
