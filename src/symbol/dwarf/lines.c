#include "symbol/dwarf/lines.h"

#include "symbol/dwarf/constants.h"

enum {
    ROWS_PER_BUCKET = 8
};

/* What each special opcode adds, which saves two divisions for every row. */
struct advance {
    uint16_t address;
    int16_t line;
};

struct program {
    struct usp_dwarf *dwarf;
    uint8_t instruction_size;
    uint8_t first_special;
    struct usp_bytes operand_counts; /* of the standard opcodes */
    struct advance advances[UINT8_MAX + 1];

    /* The sequence so far. It is given up if it goes backwards, as one at a tombstone does. */
    uint64_t start;
    struct usp_dwarf_row *rows; /* stb_ds array */
    bool is_unsound;

    struct usp_dwarf_sequence *sequences; /* stb_ds array */
    struct usp_range_map ranges;
};

USP_INLINE void add_row(struct program *program, uint64_t address, uint32_t file, uint32_t line)
{
    if (!arrlenu(program->rows)) {
        program->start = address;
        USP_TRY_PUT(program->rows, (struct usp_dwarf_row){0, file, line});
        return;
    }
    struct usp_dwarf_row *last = &arrlast(program->rows);
    uint64_t offset = address - program->start;
    struct usp_dwarf_row row = {(uint32_t)offset, file, line};
    if (USP_UNLIKELY(offset < last->offset || offset > UINT32_MAX))
        program->is_unsound = true;
    else if (offset == last->offset)
        *last = row;
    else if (line != last->line || file != last->file)
        USP_TRY_PUT(program->rows, row);
}

static void add_buckets(struct usp_dwarf_sequence *sequence, struct usp_arena *arena)
{
    uint64_t last_offset = sequence->addresses.end - sequence->addresses.start - 1;
    if (sequence->row_count < 2 * ROWS_PER_BUCKET || last_offset > UINT32_MAX)
        return;
    while (last_offset >> sequence->bucket_bits > sequence->row_count / ROWS_PER_BUCKET)
        sequence->bucket_bits++;
    uint64_t count = (last_offset >> sequence->bucket_bits) + 2;
    uint32_t *buckets = usp_arena_alloc(arena, count * sizeof *buckets);
    uint32_t row = 0;
    for (uint64_t i = 0; buckets && i < count; i++) {
        while (row + 1 < sequence->row_count &&
               sequence->rows[row + 1].offset <= i << sequence->bucket_bits)
            row++;
        buckets[i] = row;
    }
    sequence->buckets = buckets;
}

static void end_sequence(struct program *program, uint64_t end)
{
    struct usp_dwarf_sequence sequence = {{program->start, end},
                                          .row_count = (uint32_t)arrlenu(program->rows)};
    if (sequence.row_count && !program->is_unsound &&
        usp_dwarf_is_live(program->dwarf, sequence.addresses)) {
        sequence.rows = USP_DWARF_KEEP(program->dwarf, program->rows);
        if (sequence.rows)
            add_buckets(&sequence, &program->dwarf->arena);
        if (sequence.rows && USP_TRY_PUT(program->sequences, sequence))
            usp_range_map_add(&program->ranges, sequence.addresses,
                              arrlenu(program->sequences) - 1);
    }
    USP_CLEAR(program->rows);
    program->is_unsound = false;
}

static void run(struct program *program, struct usp_cursor cursor)
{
    uint64_t address = 0;
    uint32_t file = 1;
    uint32_t line = 1;
    while (usp_cursor_left(&cursor)) {
        uint8_t opcode = usp_read_u8(&cursor);
        if (opcode >= program->first_special) {
            address += program->advances[opcode].address;
            line += (uint32_t)program->advances[opcode].line;
            add_row(program, address, file, line);
            continue;
        }
        switch (opcode) {
        case 0: {
            struct usp_cursor extended = usp_cursor_split(&cursor, usp_read_uleb(&cursor));
            uint8_t kind = usp_read_u8(&extended);
            if (kind == DW_LNE_end_sequence) {
                end_sequence(program, address);
                address = 0;
                file = line = 1;
            } else if (kind == DW_LNE_set_address) {
                uint64_t next = usp_read_unsigned(&extended, usp_cursor_left(&extended));
                if (next < address)
                    end_sequence(program, address);
                address = next;
            }
            break;
        }
        case DW_LNS_copy:
            add_row(program, address, file, line);
            break;
        case DW_LNS_advance_pc:
            address += usp_read_uleb(&cursor) * program->instruction_size;
            break;
        case DW_LNS_advance_line:
            line += (uint32_t)usp_read_sleb(&cursor);
            break;
        case DW_LNS_set_file:
            file = (uint32_t)usp_read_uleb(&cursor);
            break;
        case DW_LNS_const_add_pc:
            address += program->advances[UINT8_MAX].address;
            break;
        case DW_LNS_fixed_advance_pc:
            address += usp_read_u16(&cursor);
            break;
        default:
            for (uint64_t left = usp_unsigned_at(program->operand_counts, opcode - 1, 1); left;
                 left--)
                usp_read_uleb(&cursor);
        }
    }
}

/* Leaves the cursor at the program. */
static bool read_header(struct usp_cursor *table, struct program *program,
                        struct usp_dwarf_source_files *files)
{
    struct usp_dwarf_format *format = &files->format;
    format->version = usp_read_u16(table);
    usp_skip(table, format->version >= 5 ? 2 : 0); /* the sizes of an address and a selector */
    struct usp_cursor header =
        usp_cursor_split(table, usp_read_unsigned(table, format->offset_size));
    program->instruction_size = usp_read_u8(&header);
    usp_skip(&header, format->version >= 4 ? 2 : 1); /* what concerns VLIW, and default_is_stmt */
    int line_base = (int)usp_read_signed(&header, 1);
    int line_range = usp_read_u8(&header);
    program->first_special = usp_read_u8(&header);
    program->operand_counts = usp_read_bytes(&header, program->first_special - UINT64_C(1));
    files->header = usp_read_bytes(&header, usp_cursor_left(&header));
    if (header.failed || format->version < 2 || format->version > 5 || !line_range)
        return false;
    for (int opcode = program->first_special; opcode <= UINT8_MAX; opcode++) {
        int adjusted = opcode - program->first_special;
        program->advances[opcode] =
            (struct advance){(uint16_t)(adjusted / line_range * program->instruction_size),
                             (int16_t)(line_base + adjusted % line_range)};
    }
    return true;
}

static void read_table(struct usp_dwarf_unit *unit, uint64_t offset, struct usp_dwarf_lines *lines)
{
    struct usp_dwarf *dwarf = unit->file->dwarf;
    uint64_t size = usp_dwarf_table_size(unit->file, USP_DEBUG_LINE, offset);
    if (size > UINT32_MAX || !usp_dwarf_spend(dwarf, size))
        return;
    struct usp_cursor whole =
        usp_cursor_over(usp_dwarf_fetch(unit->file, USP_DEBUG_LINE, offset, size));
    struct usp_cursor table = usp_dwarf_split_table(&whole, &lines->files.format.offset_size);
    struct program program = {.dwarf = dwarf};
    if (!read_header(&table, &program, &lines->files))
        return;
    usp_dwarf_source_files_read(&lines->files);
    run(&program, table);
    lines->sequences = USP_DWARF_KEEP(dwarf, program.sequences);
    lines->ranges = usp_range_map_settle(&program.ranges, &dwarf->arena);
    arrfree(program.sequences);
    arrfree(program.rows);
}

struct usp_dwarf_lines *usp_dwarf_lines(struct usp_dwarf_unit *unit)
{
    if (USP_LIKELY(unit->lines))
        return unit->lines;
    struct usp_dwarf_lines lines = {.files = {.unit = unit, .format = unit->format}};
    struct usp_dwarf_entry root;
    if (usp_dwarf_read_root(unit, &root)) {
        lines.files.folder = usp_dwarf_string(unit, usp_dwarf_value(&root, USP_AT_COMP_DIR));
        read_table(unit, usp_dwarf_constant(&root, USP_AT_STMT_LIST, UINT64_MAX), &lines);
    }
    if (!usp_has_failed())
        unit->lines = usp_arena_copy(&unit->file->dwarf->arena, &lines, sizeof lines);
    return unit->lines;
}

const struct usp_dwarf_row *usp_dwarf_row_at(const struct usp_dwarf_sequence *sequence,
                                             uint64_t address)
{
    uint64_t offset = address - sequence->addresses.start;
    const struct usp_dwarf_row *row = sequence->rows;
    size_t count = sequence->row_count;
    if (sequence->buckets) {
        const uint32_t *bucket = &sequence->buckets[offset >> sequence->bucket_bits];
        row += bucket[0];
        count = bucket[1] - bucket[0] + 1;
    }
    __builtin_prefetch(row + count - 1);
    __builtin_prefetch(row);
    for (; count > 1; count -= count / 2)
        row += row[count / 2].offset <= offset ? count / 2 : 0;
    return row;
}
