#include "cfi/code/lookahead.h"

#include "arch/instruction.h"
#include "base/cursor.h"

enum {
    MOST_STEPS = 256,
    MOST_PATHS = 8,
    MOST_STORES = 12
};

/* A value in terms of the registers as they are at the PC. */
struct term {
    int64_t offset;
    uint8_t base;   /* USP_NO_REGISTER if nothing is known */
    bool is_loaded; /* *(base + offset), and not base + offset */
};

struct path {
    uint64_t pc;
    struct term registers[USP_MAX_REGISTERS];
    struct {
        struct term address, value;
    } stores[MOST_STORES];
    size_t store_count;
};

struct search {
    const struct usp_arch *arch;
    uint64_t address;
    struct usp_bytes code;
    uint64_t visited[MOST_STEPS];
    size_t steps;
    struct path paths[MOST_PATHS];
    size_t path_count;
    struct usp_row *row;
};

static const struct term unknown = {.base = USP_NO_REGISTER};

static bool is_address(struct term term)
{
    return term.base != USP_NO_REGISTER && !term.is_loaded;
}

static bool are_equal(struct term a, struct term b)
{
    return a.base == b.base && a.offset == b.offset && a.is_loaded == b.is_loaded;
}

static struct term plus(struct term term, int64_t offset)
{
    term.offset += offset;
    return is_address(term) || offset == 0 ? term : unknown;
}

static struct term load(const struct path *path, struct term address)
{
    if (!is_address(address))
        return unknown;
    for (size_t i = path->store_count; i-- > 0;)
        if (are_equal(path->stores[i].address, address))
            return path->stores[i].value;
    address.is_loaded = true;
    return address;
}

static void store(const struct usp_arch *arch, struct path *path, struct term address,
                  struct term value)
{
    bool is_preserved = value.base != USP_NO_REGISTER &&
                        ((arch->callee_saved | USP_BIT(arch->ra)) & USP_BIT(value.base));
    if (is_address(address) && is_preserved && path->store_count < MOST_STORES) {
        path->stores[path->store_count].address = address;
        path->stores[path->store_count++].value = value;
    }
}

static void apply(const struct usp_arch *arch, const struct usp_instruction *instruction,
                  struct path *path)
{
    for (size_t i = 0; i < USP_MOST_OPERATIONS && instruction->operations[i].kind; i++) {
        const struct usp_operation *operation = &instruction->operations[i];
        struct term address = plus(path->registers[operation->base], operation->offset);
        if (operation->kind == USP_OP_STORE && operation->value != USP_NO_REGISTER)
            store(arch, path, address, path->registers[operation->value]);
        else if (operation->kind == USP_OP_SET)
            path->registers[operation->value] = address;
        else if (operation->kind == USP_OP_LOAD)
            path->registers[operation->value] = load(path, address);
        else if (operation->kind == USP_OP_CONSTANT)
            path->registers[operation->value] = unknown;
    }
    uint64_t clobbered =
        instruction->flow == USP_FLOW_CALL ? usp_volatile_registers(arch) : instruction->clobbered;
    USP_EACH_BIT (number, clobbered)
        path->registers[number] = unknown;
}

static struct usp_register_rule rule_for(struct term value, struct term cfa, unsigned number)
{
    int64_t offset = value.offset - cfa.offset;
    if (value.is_loaded && value.base == cfa.base && offset == (int32_t)offset)
        return (struct usp_register_rule){.where = USP_AT_CFA, .offset = (int32_t)offset};
    if (!is_address(value) || value.offset != 0)
        return (struct usp_register_rule){.where = USP_UNDEFINED};
    return (struct usp_register_rule){.where = value.base == number ? USP_SAME : USP_IN_REGISTER,
                                      .number = value.base};
}

/* The path's registers are the caller's, and its SP would be `cfa`. */
static bool conclude(const struct search *search, const struct path *path, struct term cfa)
{
    const struct usp_arch *arch = search->arch;
    struct usp_row *row = search->row;
    if (!is_address(cfa))
        return false;
    *row = (struct usp_row){.ra = arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    row->rules.cfa =
        (struct usp_cfa_rule){.kind = USP_CFA_REGISTER, .number = cfa.base, .offset = cfa.offset};
    USP_EACH_BIT (number, arch->callee_saved)
        row->rules.registers[number] = rule_for(path->registers[number], cfa, number);
    struct term return_address = usp_pushed_by_call(arch) ? load(path, plus(cfa, -arch->word_size))
                                                          : path->registers[arch->ra];
    row->rules.registers[arch->ra] = rule_for(return_address, cfa, arch->ra);
    return row->rules.registers[arch->ra].where != USP_UNDEFINED;
}

/* Whether FP has just been pointed at its own saved value, which a return address follows. */
static bool concludes_from_prologue(const struct search *search, struct path *path,
                                    struct term old_fp)
{
    const struct usp_arch *arch = search->arch;
    struct term fp = path->registers[arch->fp];
    if (!usp_pushed_by_call(arch) || !is_address(fp) || !are_equal(fp, path->registers[arch->sp]) ||
        !are_equal(old_fp, (struct term){.base = arch->fp}) || are_equal(fp, old_fp))
        return false;
    path->registers[arch->fp] = old_fp;
    return conclude(search, path, plus(fp, 2 * arch->word_size));
}

static bool is_new(struct search *search, uint64_t pc)
{
    for (size_t i = 0; i < search->steps; i++)
        if (search->visited[i] == pc)
            return false;
    search->visited[search->steps++] = pc;
    return true;
}

static bool follow(struct search *search, struct path path)
{
    const struct usp_arch *arch = search->arch;
    bool after_call = false;
    while (search->steps < MOST_STEPS && is_new(search, path.pc)) {
        struct usp_cursor code = usp_cursor_at(search->code, path.pc - search->address);
        struct usp_instruction instruction;
        arch->decode(usp_read_bytes(&code, usp_cursor_left(&code)), path.pc, &instruction);
        struct term fp = path.registers[arch->fp];
        struct term cfa = plus(path.registers[arch->sp], usp_pushed_by_call(arch));
        apply(arch, &instruction, &path);
        after_call |= instruction.flow == USP_FLOW_CALL;
        if (instruction.flow == USP_FLOW_RETURN)
            return conclude(search, &path, cfa);
        /* A jump straight after FP was popped is a tail call. */
        if (instruction.flow == USP_FLOW_JUMP && fp.is_loaded &&
            are_equal(fp, load(&path, plus(cfa, -2 * arch->word_size))))
            return conclude(search, &path, cfa);
        if (!after_call && concludes_from_prologue(search, &path, fp))
            return true;
        if (instruction.flow == USP_FLOW_STOP ||
            (instruction.flow == USP_FLOW_JUMP && !instruction.target))
            return false;
        if (instruction.flow == USP_FLOW_BRANCH && search->path_count < MOST_PATHS) {
            search->paths[search->path_count] = path;
            search->paths[search->path_count++].pc = instruction.target;
        }
        path.pc =
            instruction.flow == USP_FLOW_JUMP ? instruction.target : path.pc + instruction.length;
    }
    return false;
}

bool usp_look_ahead(const struct usp_arch *arch, uint64_t address, struct usp_bytes code,
                    uint64_t pc, struct usp_row *row)
{
    struct search search = {
        .arch = arch, .address = address, .code = code, .path_count = 1, .row = row};
    search.paths[0].pc = pc;
    for (unsigned number = 0; number < arch->register_count; number++)
        search.paths[0].registers[number].base = (uint8_t)number;
    while (search.path_count)
        if (follow(&search, search.paths[--search.path_count]))
            return true;
    return false;
}
