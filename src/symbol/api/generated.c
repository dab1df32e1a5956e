#include "symbol/api/generated.h"

#include "symbol/jitdump.h"
#include "symbol/jitdump_file.h"
#include "symbol/perf_map.h"

#define NOW (UINT64_MAX - 1) /* after every record, and before what never happens */

void usp_generated_names_deinit(struct usp_generated_names *generated)
{
    usp_perf_map_destroy(generated->map);
    usp_jitdump_destroy(generated->dump);
    *generated = (struct usp_generated_names){0};
}

/* A writer maps its dump to announce it. A forked child may have its parent's beside its own. */
static const struct usp_maps_line *find_dump(const struct usp_names_mappings *mappings,
                                             int32_t own_pid)
{
    const struct usp_maps_line *found = NULL;
    USP_EACH (mapping, mappings->list) {
        int32_t writer = mapping->line.executable ? usp_jitdump_pid_in_path(mapping->line.path) : 0;
        if (writer && (!found || writer == own_pid))
            found = &mapping->line;
    }
    return found;
}

static void update_dump(struct usp_generated_names *generated,
                        const struct usp_names_mappings *mappings)
{
    struct usp_perf_map_process process = {.root = "", .pid = mappings->pid};
    usp_perf_map_process_look(&process);
    const struct usp_maps_line *line = find_dump(mappings, process.own_pid);
    if (!line || line->inode != generated->dump_inode) {
        usp_jitdump_destroy(generated->dump);
        generated->dump = NULL;
    }
    if (!line)
        return;
    generated->dump_inode = line->inode;
    generated->heir = usp_jitdump_pid_in_path(line->path) == process.own_pid ? 0 : process.own_pid;
    struct usp_jitdump_mapping wanted = {line->path, line->addresses, line->inode};
    struct usp_error refusal;
    int fd = usp_jitdump_file_open(&process, &wanted, &refusal);
    if (generated->dump)
        usp_jitdump_set_file(generated->dump, fd);
    else if (fd >= 0)
        generated->dump = usp_jitdump_create(fd);
    if (generated->dump) {
        usp_jitdump_update(generated->dump);
        usp_jitdump_set_file(generated->dump, -1);
    }
}

void usp_generated_names_update(struct usp_generated_names *generated,
                                const struct usp_names_mappings *mappings)
{
    generated->map = generated->map ?: usp_perf_map_create("", mappings->pid);
    if (generated->map) {
        usp_perf_map_update(generated->map);
        usp_perf_map_close(generated->map);
        update_dump(generated, mappings);
    }
    if (usp_has_failed())
        usp_generated_names_deinit(generated);
}

static struct usp_symbol find_in_dump(const struct usp_generated_names *generated, uint64_t address)
{
    uint32_t function = 0;
    struct usp_jitdump_query query = {address, NOW, NOW, generated->heir};
    enum usp_jitdump_answer answer = usp_jitdump_find(generated->dump, query, &function);
    /* The time of the fork is not known, so only an address that has had one name will do. */
    if (!answer && generated->heir)
        answer = usp_jitdump_find(generated->dump, (struct usp_jitdump_query){address, 0, NOW, 0},
                                  &function);
    if (answer != USP_JITDUMP_FUNCTION && answer != USP_JITDUMP_SAME_NAME)
        return (struct usp_symbol){0};
    struct usp_symbol symbol = usp_jitdump_symbol(generated->dump, function, address);
    return answer == USP_JITDUMP_FUNCTION ? symbol
                                          : (struct usp_symbol){.function = symbol.function};
}

struct usp_symbol usp_generated_names_find(const struct usp_generated_names *generated,
                                           uint64_t address)
{
    struct usp_symbol symbol =
        generated->dump ? find_in_dump(generated, address) : (struct usp_symbol){0};
    if (!symbol.function && generated->map)
        symbol.function = usp_perf_map_find(generated->map, address);
    return symbol;
}
