#include "process/replaced_files.h"

#include "arch/instruction.h"
#include "process/modules.h"

enum {
    MOST_EXAMINED = 256,
    LONGEST_DECODED = 16 << 10,
    /* Data among the code misleads the decoder now and then. */
    LEAST_MISFITS = 2,
    MISFIT_SHARE = 4,
};

/* A frame's address is the start of an instruction, or the last byte of a call. */
static bool can_be_frame(const struct usp_object *object, uint64_t start, uint64_t address)
{
    struct usp_instruction instruction = {0};
    for (; start < address; start += instruction.length)
        object->arch->decode(usp_object_code_at(object, start), start, &instruction);
    return start == address || (start == address + 1 && instruction.flow == USP_FLOW_CALL);
}

static bool is_contradicted(const struct usp_profile *profile, usp_id id,
                            const struct usp_module *module)
{
    if (module->object->arch->mode_bit)
        return false; /* a location does not say which instruction set it has */
    size_t examined_count = 0;
    size_t misfit_count = 0;
    USP_EACH (location, profile->locations) {
        struct usp_range function;
        if (location->module != id || usp_location_is_of_runtime(location) ||
            !usp_lazy_table_extent(module->table, location->address, &function) ||
            location->address - function.start > LONGEST_DECODED)
            continue;
        misfit_count += !can_be_frame(module->object, function.start, location->address);
        if (++examined_count == MOST_EXAMINED)
            break;
    }
    return misfit_count >= LEAST_MISFITS && misfit_count * MISFIT_SHARE > examined_count;
}

static bool is_replacement(const struct usp_file_finder *finder, const struct usp_module *module)
{
    USP_EACH (object, finder->replacements)
        if (*object == module->object)
            return true;
    return false;
}

void usp_replaced_files_review(const struct usp_file_finder *finder, struct usp_raw_profile *raw)
{
    struct usp_profile *profile = raw->profile;
    for (usp_id id = 0; id < arrlenu(raw->modules); id++) {
        struct usp_module *module = raw->modules[id].module;
        if (!module || !is_replacement(finder, module))
            continue;
        bool is_other = is_contradicted(profile, id, module);
        USP_AUTO_FREE char *note = usp_format(
            "%s: it has been replaced since the recording, %s", module->identity.path,
            is_other
                ? "by another build: its frames have no names, and their callers may be wrong"
                : "by a file with its build id; if that is another build, its names are wrong");
        if (!is_other) {
            usp_profile_note(profile, note);
            continue;
        }
        profile->modules[id].problem = usp_profile_string(profile, note);
        raw->modules[id].module = NULL;
        usp_module_release(module);
    }
}
