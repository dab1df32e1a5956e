#include "walk/snapshot.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/prefix.h"

bool usp_mapping_is_generated(const struct usp_mapping *mapping)
{
    /* Some JITs map one memory file twice, to write here and run there. */
    static const char memory_file[] = "/memfd:";
    struct usp_module *module = mapping->module;
    return module->anonymous ||
           (usp_starts_with(module->identity.path, memory_file) && !usp_module_open(module));
}

struct usp_bytes usp_mapping_code(const struct usp_mapping *mapping, uint64_t address,
                                  uint64_t *start)
{
    uint64_t file_address;
    const struct usp_segment *segment =
        mapping && usp_mapping_file_address(mapping, address, &file_address)
            ? usp_object_segment(mapping->module->object, file_address)
            : NULL;
    *start = segment ? address - (file_address - segment->addresses.start) : 0;
    return segment ? segment->bytes : (struct usp_bytes){0};
}

/* A signature lies above all the bits that the kernel gives out addresses with. */
uint64_t usp_snapshot_address_mask(const struct usp_snapshot *snapshot)
{
    enum {
        FEWEST_ADDRESS_BITS = 39
    };
    const struct usp_mapping *mappings = snapshot->space->mappings;
    if (!snapshot->arch->signs_return_addresses)
        return UINT64_MAX;
    if (snapshot->signature_mask)
        return ~snapshot->signature_mask;
    uint64_t highest = arrlenu(mappings) ? arrlast(mappings).addresses.end - 1 : 0;
    highest |= snapshot->registers.value[snapshot->arch->sp] | USP_BIT(FEWEST_ADDRESS_BITS - 1);
    return UINT64_MAX >> __builtin_clzll(highest);
}

struct usp_bytes usp_snapshot_code(const struct usp_snapshot *snapshot, uint64_t address,
                                   size_t size, uint8_t *buffer)
{
    address = usp_without_mode(snapshot->arch, address);
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    uint64_t file_address;
    if (!mapping)
        return (struct usp_bytes){0};
    size = USP_MIN(size, mapping->addresses.end - address);
    if (usp_mapping_file_address(mapping, address, &file_address))
        return usp_object_fetch_at(mapping->module->object, file_address, size);
    if (!snapshot->read_code)
        return (struct usp_bytes){0};
    return (struct usp_bytes){buffer,
                              snapshot->read_code(snapshot->code_context, address, size, buffer)};
}

bool usp_snapshot_code_is(const struct usp_snapshot *snapshot, uint64_t address,
                          struct usp_bytes instruction)
{
    uint8_t buffer[USP_LONGEST_INSTRUCTION];
    struct usp_bytes code = usp_snapshot_code(snapshot, address, sizeof buffer, buffer);
    return code.size && code.size >= instruction.size &&
           !memcmp(code.data, instruction.data, instruction.size);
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

struct usp_trampoline usp_snapshot_trampoline(const struct usp_snapshot *snapshot, uint64_t address)
{
    uint8_t buffer[2 * USP_LONGEST_INSTRUCTION];
    return usp_signal_trampoline(
        snapshot->arch, usp_snapshot_code(snapshot, address, sizeof buffer, buffer), address);
}

uint64_t usp_frame_code(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                        const struct usp_registers *registers)
{
    enum {
        REACH = 32
    };
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, frame->address);
    if (!arch->mode_bit || frame->mode_bit || frame->is_return_address || !mapping)
        return frame->address;
    if (registers->mode != USP_MODE_UNKNOWN)
        return frame->address | (registers->mode == USP_MODE_THUMB);
    uint64_t file_address;
    struct usp_row derived; /* which rests on symbols and calls, where there are any */
    if (frame->address % sizeof(uint32_t))
        return frame->address | arch->mode_bit;
    if (usp_mapping_file_address(mapping, frame->address, &file_address) &&
        usp_lazy_table_derived_row(mapping->module->table, file_address, &derived))
        return frame->address | derived.mode_bit;
    uint8_t buffer[2 * REACH];
    size_t before = USP_MIN(frame->address - mapping->addresses.start, REACH);
    struct usp_bytes code =
        usp_snapshot_code(snapshot, frame->address - before, sizeof buffer, buffer);
    return frame->address | arch->guess_mode(code, before, frame->address);
}
