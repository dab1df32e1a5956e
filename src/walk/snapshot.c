#include "walk/snapshot.h"

#include "base/cursor.h"

bool usp_mapping_is_generated(const struct usp_mapping *mapping)
{
    /* Some JITs map one memory file twice, to write here and run there. */
    static const char memory_file[] = "/memfd:";
    struct usp_module *module = mapping->module;
    return module->anonymous ||
           (!strncmp(module->identity.path, memory_file, strlen(memory_file)) &&
            !usp_module_open(module));
}

struct usp_bytes usp_snapshot_code(const struct usp_snapshot *snapshot, uint64_t address,
                                   size_t size, uint8_t *buffer)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    uint64_t file_address;
    if (!mapping)
        return (struct usp_bytes){0};
    size = USP_MIN(size, mapping->addresses.end - address);
    if (usp_mapping_file_address(mapping, address, &file_address)) {
        struct usp_bytes bytes = usp_object_bytes_at(mapping->module->object, file_address);
        return usp_slice(bytes, 0, USP_MIN(size, bytes.size));
    }
    if (!snapshot->read_code)
        return (struct usp_bytes){0};
    return (struct usp_bytes){buffer,
                              snapshot->read_code(snapshot->code_context, address, size, buffer)};
}

struct usp_instruction usp_snapshot_instruction(const struct usp_snapshot *snapshot,
                                                uint64_t address)
{
    uint8_t buffer[USP_LONGEST_INSTRUCTION];
    struct usp_instruction instruction;
    snapshot->arch->decode(usp_snapshot_code(snapshot, address, sizeof buffer, buffer), address,
                           &instruction);
    return instruction;
}
