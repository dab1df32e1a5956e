/* The processes that have been asked about. */
#include "symbol/api/generated.h"

enum {
    MOST_WATCHED = 64 /* those that are not held */
};

struct usp_names_process {
    struct usp_names_mappings mappings;
    struct usp_generated_names generated;
    bool is_held;
};

static struct usp_names_process **find(const struct usp_names *names, int32_t pid)
{
    for (size_t i = arrlenu(names->processes); i-- > 0;)
        if (names->processes[i]->mappings.pid == pid)
            return &names->processes[i];
    return NULL;
}

static void forget(struct usp_names *names, struct usp_names_process **place)
{
    usp_names_mappings_deinit(&(*place)->mappings);
    usp_generated_names_deinit(&(*place)->generated);
    free(*place);
    arrdel(names->processes, place - names->processes);
}

void usp_names_process_forget(struct usp_names *names, int32_t pid)
{
    struct usp_names_process **place = find(names, pid);
    if (place)
        forget(names, place);
}

/* Keeps the newest `most` of those that are not held. */
static void forget_oldest(struct usp_names *names, size_t most)
{
    for (size_t i = arrlenu(names->processes), count = 0; i-- > 0;)
        if (!names->processes[i]->is_held && count++ >= most)
            forget(names, &names->processes[i]);
}

void usp_names_forget_processes(struct usp_names *names, bool is_all)
{
    USP_EACH (process, names->processes)
        (*process)->is_held &= !is_all;
    forget_oldest(names, 0);
    if (is_all)
        arrfree(names->processes);
}

/* Takes over `mappings`, and puts them in the place of any that the process had. */
static struct usp_names_process *keep(struct usp_names *names, struct usp_names_mappings mappings,
                                      bool is_held)
{
    struct usp_names_process **place = find(names, mappings.pid);
    struct usp_names_process *process = place ? *place : USP_TRY_NEW(struct usp_names_process);
    if (usp_has_failed() || (!place && !USP_TRY_PUT(names->processes, process))) {
        usp_names_mappings_deinit(&mappings);
        free(place ? NULL : process);
        return NULL;
    }
    usp_names_mappings_deinit(&process->mappings);
    process->mappings = mappings;
    process->is_held = is_held;
    if (!place)
        forget_oldest(names, MOST_WATCHED);
    return process;
}

bool usp_names_process_hold(struct usp_names *names, int32_t pid)
{
    struct usp_names_mappings mappings;
    if (!usp_names_mappings_read(&mappings, pid, &names->error))
        return false;
    USP_EACH (mapping, mappings.list) {
        if (!mapping->line.executable || usp_has_failed())
            continue;
        mapping->file = usp_names_mapping_file(names, &mappings, mapping);
        const char *message = names->error.message;
        if (mapping->file)
            mapping->file->user_count++;
        else if (usp_names_mapping_has_file(&mapping->line))
            mapping->problem = usp_arena_string(&mappings.text, message, strlen(message));
    }
    struct usp_generated_names generated = {0};
    usp_generated_names_update(&generated, &mappings);
    struct usp_names_process *process = keep(names, mappings, true);
    usp_generated_names_deinit(process ? &process->generated : &generated);
    if (process)
        process->generated = generated;
    return process;
}

static bool is_in_archive(const struct usp_names_file *file)
{
    return file->files.binary->segments &&
           file->files.binary->segments->offset >= USP_SMALLEST_PAGE;
}

/* With `is_fresh` false, it gives up unless /proc confirms what was read before. */
static bool name_in(struct usp_names *names, struct usp_names_process *process, bool is_fresh,
                    uint64_t address, struct usp_names_result *result)
{
    const struct usp_names_mappings *mappings = &process->mappings;
    struct usp_names_mapping *found = usp_names_mapping_at(mappings, address);
    if (!is_fresh && !(found && usp_names_mapping_is_current(mappings, &found->line)))
        return false;
    result->unnamed = USP_UNNAMED_NOT_CODE;
    if (!found)
        return true;
    struct usp_names_mapping before = *found;
    if (!process->is_held) {
        found->file = usp_names_mapping_file(names, mappings, found);
        found->problem = usp_names_mapping_has_file(&found->line) ? names->error.message : NULL;
    }
    struct usp_names_mapping mapping = *found;
    *found = before;
    /* /proc's link does not show which of an archive's libraries is there. */
    if (mapping.file && (is_fresh || !is_in_archive(mapping.file))) {
        uint64_t offset = address - mapping.line.addresses.start + mapping.line.offset;
        usp_names_file_at_offset(mapping.file, offset, result);
        return true;
    }
    if (!is_fresh)
        return usp_has_failed();
    result->path = mapping.line.path;
    result->problem = mapping.problem;
    result->unnamed = mapping.problem ? USP_UNNAMED_FILE_MISSING : USP_UNNAMED_GENERATED;
    if (mapping.problem || usp_has_failed())
        return true;
    if (!process->is_held)
        usp_generated_names_update(&process->generated, mappings);
    struct usp_symbol symbol = usp_generated_names_find(&process->generated, address);
    usp_names_answer(names, &symbol, symbol.function != NULL, result);
    return true;
}

bool usp_names_process_name(struct usp_names *names, int32_t pid, uint64_t address,
                            struct usp_names_result *result)
{
    struct usp_names_process **place = find(names, pid);
    if (place && name_in(names, *place, (*place)->is_held, address, result))
        return true;
    struct usp_names_mappings mappings;
    struct usp_names_process *process = usp_names_mappings_read(&mappings, pid, &names->error)
                                            ? keep(names, mappings, false)
                                            : NULL;
    return process && name_in(names, process, true, address, result);
}
