#include "verify/start_point.h"

#include "base/alloc.h"
#include "base/prefix.h"
#include "object/pclntab.h"
#include "object/symbols.h"
#include "os/live.h"
#include "symbol/demangle.h"

#include <elf.h>

void usp_start_point_deinit(struct usp_start_point *point)
{
    arrfree(point->searched);
    *point = (struct usp_start_point){0};
}

/* A C++ function may be given without its parameters. */
static bool is_named(const char *symbol, const char *name, struct usp_arena *arena)
{
    if (!strcmp(symbol, name))
        return true;
    const char *readable = usp_readable_name(symbol, arena);
    size_t length = strlen(name);
    return !strncmp(readable, name, length) && !strstr(symbol, ".cold") &&
           (!readable[length] || readable[length] == '(');
}

/* These three give the file's own address, with the mode bit, or 0. */
static uint64_t find_symbol(const struct usp_object *object, const char *name)
{
    struct usp_object_symbol *symbols = NULL;
    struct usp_arena arena = {0};
    uint64_t address = 0;
    usp_object_symbols(object, &symbols);
    USP_EACH (symbol, symbols)
        if (!address && is_named(symbol->name, name, &arena))
            address = symbol->address + symbol->mode_bit;
    arrfree(symbols);
    usp_arena_deinit(&arena);
    return address;
}

static uint64_t find_go_function(const struct usp_object *object, const char *name)
{
    struct usp_pclntab *table = usp_pclntab_open(object);
    struct usp_go_function function;
    uint64_t address = 0;
    for (size_t i = 0; table && !address && i < usp_pclntab_count(table); i++)
        if (usp_pclntab_function(table, i, &function) && !strcmp(function.name, name))
            address = function.addresses.start;
    usp_pclntab_close(table);
    return address;
}

/* A number means a place in the program itself, which has no soname. */
static uint64_t find_address(const struct usp_object *object, const char *name)
{
    char *end;
    uint64_t soname;
    uint64_t address = strtoull(name, &end, 16);
    return *end || usp_object_dynamic(object, DT_SONAME, &soname) ? 0 : address;
}

/* Returns its offset in the file, with the mode bit, or 0. */
static uint64_t find_function(const struct usp_object *object, const char *name)
{
    uint64_t address =
        usp_starts_with(name, "0x") ? find_address(object, name) : find_symbol(object, name);
    address = address ? address : find_go_function(object, name);
    const struct usp_segment *segment = usp_object_segment(object, address);
    return address && segment && segment->executable
               ? address - segment->addresses.start + segment->offset
               : 0;
}

static bool was_searched(const struct usp_start_point *point, const struct usp_module *module)
{
    USP_EACH (searched, point->searched)
        if (*searched == module)
            return true;
    return false;
}

void usp_start_point_arm(struct usp_start_point *point, const char *name, int32_t tid,
                         const struct usp_space *space)
{
    USP_EACH (mapping, space->mappings) {
        const struct usp_object *object = mapping->module->object;
        if (point->address || !object || was_searched(point, mapping->module))
            continue;
        uint64_t offset = find_function(object, name);
        uint64_t address =
            usp_without_mode(object->arch, mapping->addresses.start + offset - mapping->offset);
        struct usp_bytes trap = object->arch->breakpoints[offset & object->arch->mode_bit];
        point->original_size = trap.size;
        if (!offset)
            arrput(point->searched, mapping->module);
        point->is_armed = offset && usp_range_holds(mapping->addresses, address) &&
                          usp_live_read(tid, address, trap.size, point->original) == trap.size &&
                          usp_live_write(tid, address, trap);
        point->address = point->is_armed ? address : 0;
    }
}

bool usp_start_point_take(struct usp_start_point *point, const struct usp_arch *arch, int32_t tid,
                          struct usp_registers *registers)
{
    /* Another thread may have trapped just before it was removed. */
    if (!point->address || registers->pc != point->address + arch->breakpoint_advance)
        return false;
    if (point->is_armed)
        usp_live_write(tid, point->address,
                       (struct usp_bytes){point->original, point->original_size});
    point->is_armed = false;
    registers->pc = registers->value[arch->pc] = point->address;
    return usp_live_set_pc(arch, tid, point->address);
}
