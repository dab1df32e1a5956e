#include "cfi/code/lookahead.h"

#include "arch/instruction.h"
#include "base/cursor.h"

enum {
    MOST_STEPS = 256,
    /* A path that has raised SP may be taking its frame down, and gets these more to return. */
    EPILOGUE_STEPS = 8,
    MOST_VISITED = MOST_STEPS + 4 * EPILOGUE_STEPS,
    /* Where a record is in doubt, to give up is to believe it. */
    MOST_STEPS_TO_RECORD = 1 << 16,
    MOST_PATHS = 8,
    MOST_FAR_STEPS = 4096,
    MOST_FAR_VISITED = 1024,
    MOST_FAR_PATHS = 24,
    MOST_STORES = 16,
    NUMBER = USP_NO_REGISTER - 1, /* as a term's base: the offset is all there is */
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
    const struct usp_lookahead *task;
    bool is_far;
    uint64_t *visited;
    size_t visited_count;
    size_t steps;
    struct path *paths;
    size_t path_count;
    struct usp_row *row;
    struct path shallowest; /* of those that gave out in a JIT's method; its PC is 0 if none has */
};

static const struct term unknown = {.base = USP_NO_REGISTER};

static bool is_address(struct term term)
{
    return term.base < NUMBER && !term.is_loaded;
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
    bool is_preserved =
        value.base < NUMBER && (usp_preserved_registers(arch) & USP_BIT(value.base));
    if (is_address(address) && is_preserved && path->store_count < MOST_STORES) {
        path->stores[path->store_count].address = address;
        path->stores[path->store_count++].value = value;
    }
}

/* A JIT's subroutine may pop its return address into a local, and push it again to return. */
static void store_in_jit(struct path *path, struct term address, struct term value)
{
    size_t i = 0;
    while (i < path->store_count && !are_equal(path->stores[i].address, address))
        i++;
    if (!is_address(address) || i == MOST_STORES)
        return;
    path->store_count += i == path->store_count;
    path->stores[i].address = address;
    path->stores[i].value = value;
}

static void operate(const struct usp_lookahead *task, const struct usp_operation *operation,
                    struct path *path)
{
    const struct usp_arch *arch = task->arch;
    struct term base = path->registers[operation->base];
    struct term address = plus(base, operation->offset);
    if (operation->value == USP_NO_REGISTER)
        return;
    struct term *value = &path->registers[operation->value];
    bool is_push = operation->base == arch->sp && operation->offset == -usp_pushed_by_call(arch);
    if (operation->kind == USP_OP_STORE && task->fetch && (is_push || operation->value == arch->ra))
        store_in_jit(path, address, *value);
    else if (operation->kind == USP_OP_STORE)
        store(arch, path, address, *value);
    else if (operation->kind == USP_OP_SET)
        *value = address;
    else if (operation->kind == USP_OP_LOAD)
        *value = load(path, address);
    else if (operation->kind == USP_OP_CONSTANT)
        *value = (struct term){.offset = operation->offset, .base = NUMBER};
    else if (operation->kind == USP_OP_ADD)
        *value = base.base == NUMBER ? plus(*value, base.offset * operation->offset) : unknown;
    else if (operation->value == arch->sp && usp_has_link_register(arch) && !task->body_row)
        *value = unknown; /* a loop probes a large frame, and one round of it tells nothing */
}

static void apply(const struct usp_lookahead *task, const struct usp_instruction *instruction,
                  struct path *path)
{
    const struct usp_arch *arch = task->arch;
    struct usp_operation operations[USP_MOST_SPELLED_OPERATIONS];
    for (size_t i = 0, count = usp_instruction_spell(instruction, operations); i < count; i++)
        operate(task, &operations[i], path);
    USP_EACH_BIT (number, usp_instruction_clobbers(arch, instruction))
        path->registers[number] = unknown;
}

static struct usp_register_rule rule_for(struct term value, struct term cfa, unsigned number)
{
    int64_t offset = value.offset - cfa.offset;
    if (value.is_loaded && value.base == cfa.base && offset == (int32_t)offset)
        return usp_saved_at((int32_t)offset);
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
    row->rules.cfa = usp_cfa_from(cfa.base, cfa.offset);
    USP_EACH_BIT (number, arch->callee_saved)
        row->rules.registers[number] = rule_for(path->registers[number], cfa, number);
    struct term return_address = usp_pushed_by_call(arch) ? load(path, plus(cfa, -arch->word_size))
                                                          : path->registers[arch->ra];
    row->rules.registers[arch->ra] = rule_for(return_address, cfa, arch->ra);
    if (search->is_far) /* the frame may be empty, with its return address in its caller's */
        row->rules.registers[arch->sp].where = USP_CFA_PLUS;
    /* A slot below SP was filled on the way, so the path has run into another function. */
    if (return_address.is_loaded && return_address.base == arch->sp && return_address.offset < 0)
        return false;
    return row->rules.registers[arch->ra].where != USP_UNDEFINED;
}

/* The path stands where `row`, which may be NULL, holds. */
static bool concludes_by_row(const struct search *search, const struct path *path,
                             const struct usp_row *row, bool overwrites_link)
{
    const struct usp_arch *arch = search->arch;
    if (!row || row->rules.cfa.kind != USP_CFA_REGISTER || row->ra != arch->ra ||
        row->rules.cfa.number >= arch->register_count || row->rules.registers[arch->sp].where ||
        usp_row_saves_link_above_cfa(arch, row) || row->signal_frame)
        return false;
    struct term cfa = plus(path->registers[row->rules.cfa.number], row->rules.cfa.offset);
    struct path caller = *path;
    if (overwrites_link)
        caller.registers[arch->link_register] = unknown;
    USP_EACH_BIT (number, usp_preserved_registers(arch)) {
        const struct usp_register_rule *rule = &row->rules.registers[number];
        if (rule->where > USP_SAME)
            caller.registers[number] =
                rule->where == USP_AT_CFA ? load(path, plus(cfa, rule->offset)) : unknown;
    }
    return conclude(search, &caller, cfa);
}

static bool has_link_from_stack(const struct usp_arch *arch, const struct path *path)
{
    struct term link = path->registers[arch->link_register];
    return link.is_loaded && link.base == arch->sp;
}

static struct usp_instruction fetch(const struct search *search, uint64_t pc)
{
    const struct usp_lookahead *task = search->task;
    if (task->fetch)
        return task->fetch(task->context, pc);
    uint64_t offset = usp_without_mode(task->arch, pc) - task->address;
    struct usp_instruction instruction;
    struct usp_bytes code = usp_slice_up_to(task->code, offset, USP_DECODING_REACH);
    usp_decode_for_flow(task->arch, task->object ? usp_object_fetch(task->object, code) : code, pc,
                        &instruction);
    return instruction;
}

static bool is_stub(const struct search *search, const struct path *path,
                    const struct usp_instruction *jump)
{
    const struct usp_lookahead *task = search->task;
    return jump->through_fixed_slot &&
           (task->trusts_stubs || (task->row_at && !usp_range_holds(task->function, path->pc)));
}

/* Whether the code that runs straight into `pc` has raised SP. Only aarch64 reads backwards. */
static bool follows_epilogue(const struct search *search, uint64_t pc)
{
    enum {
        LENGTH = 4
    };
    const struct usp_arch *arch = search->arch;
    for (unsigned i = 0; arch == &usp_arch_aarch64 && i < MOST_STEPS; i++) {
        pc -= LENGTH;
        struct usp_instruction before = fetch(search, pc);
        if (before.flow != USP_FLOW_NEXT || !usp_range_holds(search->task->function, pc))
            break;
        for (size_t step = 0; step < USP_MOST_OPERATIONS; step++) {
            const struct usp_operation *move = &before.operations[step];
            if (move->kind == USP_OP_SET && move->value == arch->sp)
                return move->base == arch->sp && move->offset > 0;
        }
    }
    return false;
}

/* Whether the jump comes after an epilogue, or is a stub's. */
static bool is_tail_call(const struct search *search, const struct path *path,
                         const struct usp_instruction *jump)
{
    const struct usp_arch *arch = search->arch;
    struct term fp = path->registers[arch->fp];
    if (search->task->body_row && jump->target)
        return jump->target - search->task->address >= search->task->code.size;
    if (usp_has_link_register(arch))
        return !jump->target && (has_link_from_stack(arch, path) || is_stub(search, path, jump) ||
                                 (search->task->row_at && follows_epilogue(search, path->pc)));
    return fp.is_loaded &&
           are_equal(fp, load(path, plus(path->registers[arch->sp], -arch->word_size)));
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

static bool was_visited(const struct search *search, uint64_t pc)
{
    for (size_t i = 0; i < search->visited_count; i++)
        if (search->visited[i] == pc)
            return true;
    return false;
}

static bool is_new(struct search *search, uint64_t pc)
{
    if (was_visited(search, pc) ||
        search->visited_count == (search->is_far ? MOST_FAR_VISITED : MOST_VISITED))
        return false;
    search->visited[search->visited_count++] = pc;
    return true;
}

/* Leaves the branch's target for later. Many branches of a long function share theirs. */
static void fork_at(struct search *search, const struct path *path, uint64_t target)
{
    for (size_t i = 0; search->is_far && i < search->path_count; i++)
        if (search->paths[i].pc == target)
            return;
    if (search->path_count == (search->is_far ? MOST_FAR_PATHS : MOST_PATHS) ||
        (search->is_far && was_visited(search, target)))
        return;
    search->paths[search->path_count] = *path;
    search->paths[search->path_count++].pc = target;
}

static bool follow(struct search *search, struct path *path)
{
    const struct usp_arch *arch = search->arch;
    const struct usp_lookahead *task = search->task;
    bool after_call = false;
    bool has_jumped = true;
    bool is_long = task->row_at || search->is_far;
    size_t limit = task->row_at     ? MOST_STEPS_TO_RECORD
                   : search->is_far ? MOST_FAR_STEPS
                                    : MOST_STEPS;
    /* A long search notes only where jumps lead, which is enough to find every loop. */
    while (search->steps < limit && ((is_long && !has_jumped) || is_new(search, path->pc))) {
        search->steps++;
        struct usp_instruction instruction = fetch(search, path->pc);
        enum usp_flow flow = instruction.flow;
        if (task->row_at && (flow == USP_FLOW_CALL || flow == USP_FLOW_SYSTEM_CALL))
            return concludes_by_row(search, path,
                                    task->row_at(task->context, usp_without_mode(arch, path->pc)),
                                    flow == USP_FLOW_CALL);
        uint64_t next = path->pc + instruction.length;
        if (task->body_row &&
            task->is_in_body(task->context, path->pc, flow == USP_FLOW_CALL ? next : 0))
            return concludes_by_row(search, path, task->body_row, false);
        struct term fp = path->registers[arch->fp];
        struct term sp = path->registers[arch->sp];
        apply(task, &instruction, path);
        if (task->body_row && path->registers[arch->sp].offset > sp.offset)
            limit = USP_MIN(USP_MAX(limit, search->steps + EPILOGUE_STEPS), MOST_VISITED);
        after_call |= flow == USP_FLOW_CALL;
        if (flow == USP_FLOW_RETURN && instruction.target_register < arch->register_count)
            path->registers[arch->ra] = path->registers[instruction.target_register];
        if (flow == USP_FLOW_RETURN ||
            (flow == USP_FLOW_JUMP && is_tail_call(search, path, &instruction)))
            return conclude(search, path,
                            plus(path->registers[arch->sp], usp_pushed_by_call(arch)));
        if (!after_call && concludes_from_prologue(search, path, fp))
            return true;
        if (flow == USP_FLOW_BRANCH)
            fork_at(search, path, instruction.target);
        if (flow == USP_FLOW_JUMP
                ? !instruction.target
                : flow == USP_FLOW_STOP || usp_without_mode(arch, next) == task->function.end)
            return false;
        has_jumped = flow == USP_FLOW_JUMP;
        path->pc = has_jumped ? instruction.target : next;
    }
    return false;
}

/* A loop may neither call nor return. What it has pushed on some paths, it has not on others. */
static void keep_if_shallowest(struct search *search, const struct path *path)
{
    unsigned sp = search->arch->sp;
    if (search->task->body_row && path->registers[sp].base == sp &&
        is_address(path->registers[sp]) &&
        (!search->shallowest.pc ||
         path->registers[sp].offset > search->shallowest.registers[sp].offset))
        search->shallowest = *path;
}

/* A path that has built on the frame, and ends in a switch or a loop, is past the prologue. */
static bool concludes_in_body(const struct search *search, const struct path *path)
{
    const struct usp_arch *arch = search->arch;
    const struct usp_lookahead *task = search->task;
    struct term sp = path->registers[arch->sp];
    struct term fp = path->registers[arch->fp];
    bool has_built = sp.offset < 0 || path->store_count || (is_address(fp) && fp.base == arch->sp);
    return task->row_at && is_address(sp) && sp.base == arch->sp && sp.offset <= 0 && has_built &&
           concludes_by_row(search, path,
                            task->row_at(task->context, usp_without_mode(arch, path->pc)), false);
}

static bool run(struct search *search, const struct usp_lookahead *task, uint64_t pc,
                struct usp_row *row)
{
    search->arch = task->arch;
    search->task = task;
    search->row = row;
    search->steps = search->visited_count = 0;
    search->path_count = 1;
    search->paths[0] = (struct path){.pc = pc};
    for (unsigned number = 0; number < task->arch->register_count; number++)
        search->paths[0].registers[number].base = (uint8_t)number;
    search->shallowest.pc = 0;
    while (search->path_count) {
        struct path path = search->paths[--search->path_count];
        if (follow(search, &path) || concludes_in_body(search, &path))
            return true;
        keep_if_shallowest(search, &path);
    }
    return search->shallowest.pc &&
           concludes_by_row(search, &search->shallowest, task->body_row, false);
}

bool usp_look_ahead(const struct usp_lookahead *task, uint64_t pc, struct usp_row *row)
{
    uint64_t visited[MOST_VISITED];
    struct path paths[MOST_PATHS];
    struct search search;
    search.is_far = false;
    search.visited = visited;
    search.paths = paths;
    return run(&search, task, pc, row);
}

bool usp_look_far_ahead(const struct usp_lookahead *task, uint64_t pc, struct usp_row *row)
{
    uint64_t visited[MOST_FAR_VISITED];
    struct path paths[MOST_FAR_PATHS];
    struct search search = {.is_far = true, .visited = visited, .paths = paths};
    return run(&search, task, pc, row);
}
