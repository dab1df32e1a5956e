/*
 * The PLT that lld makes for -z retpolineplt has no CFI, and jumps by returning, which misleads the
 * analysis of code. Its header ends in a thunk, which every stub calls. The thunk then replaces its
 * return address with the function's.
 */
#include "arch/instruction.h"
#include "base/alloc.h"
#include "base/cursor.h"
#include "cfi/format.h"

enum {
    /* With lazy binding the header and each stub are this much longer, as they always are on i386.
     */
    LAZY_PART = 16,
    THUNK_OFFSET = 16,
    THUNK_SIZE = 16,
    STUB_SIZE = 16,
};

enum part {
    HEADER,
    THUNK,
    STUB
};

struct plt {
    const struct usp_object *object;
    struct usp_function *functions; /* each `record` is an enum part */
    bool is_lazy;
};

static void close_plt(void *state)
{
    struct plt *plt = state;
    arrfree(plt->functions);
    free(plt);
}

static void add_part(struct plt *plt, uint64_t start, uint64_t size, enum part part)
{
    USP_TRY_PUT(plt->functions, (struct usp_function){{start, start + size}, part, 0});
}

static void add_stubs(struct plt *plt, const struct usp_section *section, uint64_t offset)
{
    uint64_t size = STUB_SIZE + (plt->is_lazy ? LAZY_PART : 0);
    for (; section && offset + size <= section->bytes.size; offset += size)
        add_part(plt, section->addresses.start + offset, size, STUB);
}

static void *open_plt(const struct usp_unwind_source *source)
{
    static const char trap[] = "\xf3\x90\x0f\xae\xe8"; /* pause; lfence */
    const struct usp_object *object = source->object;
    const struct usp_section *section = usp_object_section(object, ".plt");
    if (!section || usp_has_link_register(object->arch) || source->records_only)
        return NULL;
    struct usp_bytes header =
        usp_object_fetch(object, usp_slice(section->bytes, 0, THUNK_OFFSET + LAZY_PART));
    const uint8_t *found =
        header.size ? memmem(header.data, header.size, trap, strlen(trap)) : NULL;
    struct plt *plt = found ? USP_TRY_NEW(struct plt) : NULL;
    if (!plt)
        return NULL;
    plt->object = object;
    plt->is_lazy = found - header.data >= THUNK_OFFSET;
    uint64_t thunk = THUNK_OFFSET + (plt->is_lazy ? LAZY_PART : 0);
    add_part(plt, section->addresses.start, thunk, HEADER);
    add_part(plt, section->addresses.start + thunk, THUNK_SIZE, THUNK);
    add_stubs(plt, section, thunk + THUNK_SIZE);
    add_stubs(plt, usp_object_section(object, ".iplt"), 0);
    usp_functions_sort(plt->functions);
    return plt;
}

static size_t memory_of_plt(const void *state)
{
    const struct plt *plt = state;
    return sizeof *plt + arrcap(plt->functions) * sizeof *plt->functions;
}

static bool find_in_plt(void *state, uint64_t address, struct usp_function *function)
{
    return usp_functions_find(((struct plt *)state)->functions, address, function);
}

static void list_plt(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    (void)damage;
    usp_functions_append(functions, ((struct plt *)state)->functions);
}

/* How many bytes lie between SP and the CFA after the instruction. */
static int depth_after(const struct usp_arch *arch, enum part part,
                       const struct usp_instruction *instruction, int depth)
{
    /* A stub's lazy half follows its jump. */
    if (part == STUB && instruction->flow == USP_FLOW_JUMP)
        return arch->word_size;
    for (size_t i = 0; i < USP_MOST_OPERATIONS; i++) {
        const struct usp_operation *operation = &instruction->operations[i];
        if (operation->kind == USP_OP_SET && operation->value == arch->sp)
            depth -= operation->offset;
        /* The stub's frame is gone with its return address. On i386 it had saved eax. */
        else if (part == THUNK && operation->kind == USP_OP_STORE && !operation->offset)
            depth += arch == &usp_arch_i386 ? 2 * arch->word_size : arch->word_size;
    }
    return depth;
}

static const char *plt_rows(void *state, const struct usp_function *function,
                            usp_row_visitor *visit, void *context)
{
    const struct plt *plt = state;
    const struct usp_arch *arch = plt->object->arch;
    enum part part = function->record;
    /*
     * When the header has called the thunk, two more words lie on the stack. The return address of
     * an analysed row must follow a call, so the walk then ends and is not misled.
     */
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    row.rules.registers[arch->ra] = usp_saved_at(-arch->word_size);
    int depth = arch->word_size * (part == HEADER && plt->is_lazy ? 2 : 1);
    for (uint64_t address = function->addresses.start; address < function->addresses.end;) {
        struct usp_instruction instruction;
        arch->decode(usp_object_fetch_at(plt->object, address, USP_LONGEST_INSTRUCTION), address,
                     &instruction);
        row.addresses = (struct usp_range){address, address + instruction.length};
        row.rules.cfa = usp_cfa_from(arch->sp, depth);
        if (!visit(context, &row))
            break;
        depth = depth_after(arch, part, &instruction, depth);
        address += instruction.length;
    }
    return NULL;
}

const struct usp_format usp_format_retpoline_plt = {
    .name = "code-analysis",
    .open = open_plt,
    .close = close_plt,
    .memory = memory_of_plt,
    .find = find_in_plt,
    .list = list_plt,
    .rows = plt_rows,
};
