/* Turns one function's SFrame row entries (FREs) into rows. */
#include "base/alloc.h"
#include "cfi/expression_writer.h"
#include "cfi/sframe.h"

#include <elf.h>

/* Section 2.4.1: the FRE's info byte. */
enum {
    INFO_FROM_SP = 1 << 0,
    INFO_COUNT_SHIFT = 1,
    INFO_COUNT_MASK = 0x0f,
    INFO_SIZE_SHIFT = 5, /* of the logarithm of a data word's size */
    INFO_SIZE_MASK = 0x03,
    LAST_WORD_SIZE = 2,
    INFO_MANGLED_RA = 1 << 7,
};

/* Section 3.2: the control word of a flexible rule. */
enum {
    CONTROL_FROM_REGISTER = 1 << 0, /* or else from the CFA */
    CONTROL_DEREFERENCES = 1 << 1,
    CONTROL_REGISTER_SHIFT = 3,
};

enum {
    MOST_ENTRIES_AT_ONE_ADDRESS = 16,
    EXPRESSION_REGISTERS = 32, /* DW_OP_breg0 to DW_OP_breg31 */
    EXPRESSION_ROOM = 16,
};

/* In the order in which an FRE has them. */
enum tracked {
    CFA,
    RA,
    FP,
    TRACKED_COUNT
};

/* Every rule is read into the flexible form. A control word of 0 means that there is none. */
struct rule {
    uint32_t control;
    int32_t offset;
};

struct rules {
    struct rule of[TRACKED_COUNT];
};

struct entry {
    uint32_t start;
    struct rules rules; /* none at all in an outermost frame */
    bool ra_signed;
};

struct usp_sframe_stored {
    struct rules key;
    const uint8_t *value; /* EXPRESSION_ROOM bytes for each rule */
};

struct reader {
    const struct usp_sframe_function *function;
    struct usp_range wanted;
    struct usp_sframe_expressions *expressions;
    usp_row_visitor *visit;
    void *context;
    struct usp_row row;
    bool stopped;
};

void usp_sframe_expressions_deinit(struct usp_sframe_expressions *expressions)
{
    arrfree(expressions->stored);
    usp_intern_deinit(&expressions->set);
    usp_arena_deinit(&expressions->arena);
}

static uint32_t register_of(struct rule rule)
{
    return rule.control >> CONTROL_REGISTER_SHIFT;
}

static struct rule register_plus(unsigned number, int32_t offset)
{
    return (struct rule){number << CONTROL_REGISTER_SHIFT | CONTROL_FROM_REGISTER, offset};
}

/* An offset of 0 stands for "not saved", in the header and as an FRE's padding. */
static struct rule saved_at(int32_t offset)
{
    return (struct rule){offset ? CONTROL_DEREFERENCES : 0, offset};
}

/* Section 3.1. What the header fixes has no word. */
static void read_default_rules(const struct usp_sframe_function *function, struct usp_cursor *words,
                               size_t word_size, bool from_sp, struct rules *rules)
{
    const struct usp_arch *arch = function->arch;
    rules->of[CFA] =
        register_plus(from_sp ? arch->sp : arch->fp, (int32_t)usp_read_signed(words, word_size));
    if (!function->fixed_ra && usp_cursor_left(words))
        rules->of[RA] = saved_at((int32_t)usp_read_signed(words, word_size));
    if (usp_cursor_left(words))
        rules->of[FP] = saved_at((int32_t)usp_read_signed(words, word_size));
}

static void read_flexible_rules(struct usp_cursor *words, size_t word_size, struct rules *rules)
{
    for (size_t i = 0; i < TRACKED_COUNT && usp_cursor_left(words); i++) {
        rules->of[i].control = (uint32_t)usp_read_unsigned(words, word_size);
        if (rules->of[i].control)
            rules->of[i].offset = (int32_t)usp_read_signed(words, word_size);
    }
}

static const char *complete_rules(const struct usp_sframe_function *function, struct rules *rules)
{
    const struct usp_arch *arch = function->arch;
    if (!rules->of[RA].control)
        rules->of[RA] = saved_at(function->fixed_ra);
    if (!rules->of[FP].control)
        rules->of[FP] = saved_at(function->fixed_fp);
    if (!(rules->of[CFA].control & CONTROL_FROM_REGISTER))
        return "a row's CFA is not based on a register";
    if (!rules->of[RA].control && arch->link_register == USP_NO_REGISTER)
        return "a row has no return address";
    for (size_t i = 0; i < TRACKED_COUNT; i++)
        if ((rules->of[i].control & CONTROL_FROM_REGISTER) &&
            register_of(rules->of[i]) >=
                USP_MIN(arch->register_count, (unsigned)EXPRESSION_REGISTERS))
            return "a row names an unknown register";
    return NULL;
}

static const char *read_entry(const struct usp_sframe_function *function, struct usp_cursor *cursor,
                              struct entry *entry)
{
    *entry = (struct entry){.start = (uint32_t)usp_read_unsigned(cursor, function->start_size)};
    uint8_t info = usp_read_u8(cursor);
    size_t word_count = info >> INFO_COUNT_SHIFT & INFO_COUNT_MASK;
    unsigned size_code = info >> INFO_SIZE_SHIFT & INFO_SIZE_MASK;
    if (size_code > LAST_WORD_SIZE)
        return "a row's offsets are of an unknown size";
    size_t word_size = (size_t)1 << size_code;
    struct usp_cursor words = usp_cursor_split(cursor, word_count * word_size);
    if (cursor->failed)
        return "a function's rows run past the end";
    if (!word_count)
        return NULL;
    entry->ra_signed = (info & INFO_MANGLED_RA) && function->arch->elf_machine == EM_AARCH64;
    if (function->flexible)
        read_flexible_rules(&words, word_size, &entry->rules);
    else
        read_default_rules(function, &words, word_size, info & INFO_FROM_SP, &entry->rules);
    if (words.failed || usp_cursor_left(&words))
        return "a row has the wrong number of offsets";
    return complete_rules(function, &entry->rules);
}

/* A row has a kind of rule that dereferences for a register, but none for the CFA. */
static void write_expression(const struct rules *rules, enum tracked which, uint8_t *room)
{
    struct rule rule = rules->of[which];
    struct usp_expression_writer writer = {0};
    if (rule.control & CONTROL_FROM_REGISTER)
        usp_expression_put_register(&writer, register_of(rule), rule.offset);
    if (which == CFA)
        usp_expression_put(&writer, DW_OP_deref);
    memcpy(room, &writer, EXPRESSION_ROOM);
}

/* Gives the row its expressions, and returns where the one for `which` stands among them. */
static int32_t expression_for(struct reader *reader, const struct rules *rules, enum tracked which)
{
    struct usp_sframe_expressions *expressions = reader->expressions;
    uint8_t written[TRACKED_COUNT][EXPRESSION_ROOM];
    struct usp_sframe_stored wanted = {.key = *rules};
    uint32_t index = USP_TRY_INTERN(&expressions->set, expressions->stored, wanted, sizeof *rules);
    if (index == USP_NOT_INTERNED)
        return 0;
    struct usp_sframe_stored *stored = &expressions->stored[index];
    if (!stored->value) {
        for (enum tracked each = CFA; each < TRACKED_COUNT; each++)
            write_expression(rules, each, written[each]);
        stored->value = usp_arena_copy(&expressions->arena, written, sizeof written);
    }
    reader->row.expressions = (struct usp_bytes){stored->value, stored->value ? sizeof written : 0};
    return (int32_t)which * EXPRESSION_ROOM;
}

static struct usp_cfa_rule cfa_rule(struct reader *reader, const struct rules *rules)
{
    struct rule rule = rules->of[CFA];
    if (!rule.control) /* an outermost frame needs none, but only so does the fast path take it */
        rule = register_plus(reader->function->arch->sp, 0);
    if (rule.control & CONTROL_DEREFERENCES)
        return (struct usp_cfa_rule){.kind = USP_CFA_EXPRESSION,
                                     .expression = expression_for(reader, rules, CFA)};
    return usp_cfa_from(register_of(rule), rule.offset);
}

static struct usp_register_rule register_rule(struct reader *reader, const struct rules *rules,
                                              enum tracked which)
{
    struct rule rule = rules->of[which];
    bool dereferences = rule.control & CONTROL_DEREFERENCES;
    if (!rule.control)
        return (struct usp_register_rule){.where = USP_SAME};
    if (!(rule.control & CONTROL_FROM_REGISTER))
        return (struct usp_register_rule){.where = dereferences ? USP_AT_CFA : USP_CFA_PLUS,
                                          .offset = rule.offset};
    if (!dereferences && !rule.offset)
        return (struct usp_register_rule){.where = USP_IN_REGISTER,
                                          .number = (uint16_t)register_of(rule)};
    return (struct usp_register_rule){.where =
                                          dereferences ? USP_AT_EXPRESSION : USP_VALUE_EXPRESSION,
                                      .offset = expression_for(reader, rules, which)};
}

/* A slot that lies below SP when it is first named was not pushed, and will not be popped. */
static bool is_in_red_zone(const struct usp_arch *arch, const struct usp_cfa_rule *cfa,
                           struct usp_register_rule rule, struct usp_register_rule previous)
{
    if (rule.where != USP_AT_CFA)
        return false;
    if (previous.where == USP_AT_CFA && previous.offset == rule.offset)
        return previous.in_red_zone;
    return usp_cfa_is_from(cfa, arch->sp) && -(int64_t)rule.offset > cfa->offset;
}

static void visit_entry(struct reader *reader, const struct entry *entry,
                        struct usp_range addresses)
{
    const struct usp_arch *arch = reader->function->arch;
    struct usp_frame_rules *rules = &reader->row.rules;
    if (addresses.start >= addresses.end)
        return;
    rules->cfa = cfa_rule(reader, &entry->rules);
    rules->cfa.ra_signed = entry->ra_signed;
    struct usp_register_rule fp = register_rule(reader, &entry->rules, FP);
    fp.in_red_zone = is_in_red_zone(arch, &rules->cfa, fp, rules->registers[arch->fp]);
    rules->registers[arch->fp] = fp;
    rules->registers[arch->ra] = entry->rules.of[CFA].control
                                     ? register_rule(reader, &entry->rules, RA)
                                     : (struct usp_register_rule){.where = USP_UNDEFINED};
    reader->row.addresses = addresses;
    reader->stopped =
        !reader->visit(reader->context, &reader->row) || addresses.end >= reader->wanted.end;
}

/* Each entry holds until the next starts, and the last to the end of the block. */
static const char *visit_block(struct reader *reader, struct usp_range block)
{
    const struct usp_sframe_function *function = reader->function;
    struct usp_cursor cursor = function->entries;
    struct entry current = {0};
    unsigned at_one_address = 0;
    for (uint32_t i = 0; i < function->entry_count && !reader->stopped; i++) {
        struct entry next;
        const char *cause = read_entry(function, &cursor, &next);
        if (cause)
            return cause;
        at_one_address = next.start == current.start ? at_one_address + 1 : 1;
        if (next.start < current.start || at_one_address > MOST_ENTRIES_AT_ONE_ADDRESS)
            return "a function's rows are out of order";
        if (next.start > (function->block_size ?: block.end - block.start))
            return "a row starts outside its function";
        struct usp_range addresses = {block.start + current.start, block.start + next.start};
        if (i > 0)
            visit_entry(reader, &current, usp_range_within(addresses, block));
        current = next;
    }
    if (!reader->stopped)
        visit_entry(reader, &current, (struct usp_range){block.start + current.start, block.end});
    return NULL;
}

static struct usp_row blank_row(const struct usp_sframe_function *function)
{
    const struct usp_arch *arch = function->arch;
    struct usp_row row = {
        .ra = arch->ra, .via = USP_VIA_SFRAME, .signal_frame = function->signal_frame};
    /* SFrame does not say where these were saved, nor whether they were. */
    usp_row_lose(&row, arch->callee_saved);
    return row;
}

const char *usp_sframe_rows(const struct usp_sframe_function *function, struct usp_range wanted,
                            struct usp_sframe_expressions *expressions, usp_row_visitor *visit,
                            void *context)
{
    struct usp_range whole = function->addresses;
    if (function->signal_frame && !function->entry_count) {
        /* SFrame cannot describe the context that the kernel saved, so it only marks the place. */
        struct usp_row row =
            usp_signal_row(function->arch, function->arch->signal_frames[0].context_offset);
        row.addresses = whole;
        visit(context, &row);
        return NULL;
    }
    struct reader reader = {function, wanted, expressions, visit, context, blank_row(function),
                            false};
    if (!function->block_size)
        return visit_block(&reader, whole);
    const char *cause = NULL;
    uint64_t start = wanted.start - (wanted.start - whole.start) % function->block_size;
    while (start < wanted.end && !cause && !reader.stopped) {
        uint64_t end = start + USP_MIN(function->block_size, whole.end - start);
        cause = visit_block(&reader, (struct usp_range){start, end});
        start = end;
    }
    return cause;
}

/* GNU ld, up to 2.46 at least, describes .plt.got as if its stubs began with a word pushed. */
bool usp_sframe_misdescribes_stubs(const struct usp_sframe_function *function)
{
    const struct usp_arch *arch = function->arch;
    struct usp_cursor cursor = function->entries;
    struct entry first;
    if (!function->block_size || read_entry(function, &cursor, &first) || first.start)
        return false;
    return first.rules.of[CFA].offset != usp_pushed_by_call(arch);
}
