#include "symbol/api/generated.h"

#include "symbol/jitdump.h"
#include "symbol/jitdump_file.h"
#include "symbol/perf_map.h"

enum {
    MOST_PROCESSES = 4 /* each may take two of the host's descriptors */
};

struct usp_generated_names {
    int32_t pid;
    bool was_read;
    struct usp_perf_map *map;
    struct usp_jitdump *dump; /* or NULL */
    uint64_t dump_inode;
};

static void forget(struct usp_names *names, size_t index)
{
    usp_perf_map_destroy(names->generated[index].map);
    usp_jitdump_destroy(names->generated[index].dump);
    arrdel(names->generated, index);
}

void usp_names_forget_generated(struct usp_names *names, int32_t pid)
{
    for (size_t i = arrlenu(names->generated); i-- > 0;)
        if (!pid || names->generated[i].pid == pid)
            forget(names, i);
    if (!pid)
        arrfree(names->generated);
}

static struct usp_generated_names *of_process(struct usp_names *names, int32_t pid)
{
    USP_EACH (known, names->generated)
        if (known->pid == pid)
            return known;
    if (arrlenu(names->generated) == MOST_PROCESSES)
        forget(names, 0);
    struct usp_generated_names added = {.pid = pid, .map = usp_perf_map_create("", pid)};
    if (added.map && USP_TRY_PUT(names->generated, added))
        return &arrlast(names->generated);
    usp_perf_map_destroy(added.map);
    return NULL;
}

/* A writer maps its dump to announce it. */
static void update_dump(struct usp_generated_names *known,
                        const struct usp_names_mappings *mappings)
{
    const struct usp_maps_line *line = NULL;
    USP_EACH (mapping, mappings->list)
        if (mapping->line.executable && usp_jitdump_pid_in_path(mapping->line.path))
            line = &mapping->line;
    if (known->dump && (!line || line->inode != known->dump_inode)) {
        usp_jitdump_destroy(known->dump);
        known->dump = NULL;
    }
    if (line && !known->dump) {
        struct usp_perf_map_process process = {.root = "", .pid = known->pid};
        usp_perf_map_process_look(&process);
        struct usp_jitdump_mapping wanted = {line->path, line->addresses, line->inode};
        struct usp_error refusal;
        int fd = usp_jitdump_file_open(&process, &wanted, &refusal);
        known->dump = fd < 0 ? NULL : usp_jitdump_create(fd);
        known->dump_inode = line->inode;
    }
    if (known->dump)
        usp_jitdump_update(known->dump);
}

void usp_names_generated(struct usp_names *names, const struct usp_names_mappings *mappings,
                         bool is_held, uint64_t address, struct usp_names_result *result)
{
    struct usp_generated_names *known = of_process(names, mappings->pid);
    if (known && !(is_held && known->was_read)) {
        usp_perf_map_update(known->map);
        update_dump(known, mappings);
        known->was_read = true;
    }
    if (!known || usp_has_failed()) {
        usp_names_forget_generated(names, mappings->pid);
        return;
    }
    struct usp_symbol symbol = {.function = usp_perf_map_find(known->map, address)};
    struct usp_jitdump_query now = {address, UINT64_MAX - 1, UINT64_MAX - 1, 0};
    uint32_t function = 0;
    if (known->dump && usp_jitdump_find(known->dump, now, &function) == USP_JITDUMP_FUNCTION)
        symbol = usp_jitdump_symbol(known->dump, function, address);
    result->problem = usp_perf_map_problem(known->map);
    usp_names_answer(names, &symbol, symbol.function != NULL, result);
}
