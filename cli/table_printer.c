#include "table_printer.h"

#include "profile/escape.h"
#include "symbol/symbolizer.h"

#include <inttypes.h>

struct line {
    struct usp_range addresses;
    struct usp_rule_text text;
    bool slow; /* the compact table leaves this row to the slow path */
};

struct line_list {
    const struct usp_arch *arch;
    struct line *lines;
};

static bool is_wanted(const struct table_printer *printer, struct usp_range addresses)
{
    return addresses.start < printer->wanted.end && addresses.end > printer->wanted.start;
}

static void print_line(struct table_printer *printer, const struct line *line)
{
    if (!is_wanted(printer, line->addresses))
        return;
    printer->printed_count++;
    /* No text here comes from the file, so none needs escaping. */
    fprintf(printer->out,
            printer->symbolizer ? "  0x%" PRIx64 "..0x%" PRIx64 "  cfa=%-10s fp=%-10s ra=%s%s\n"
                                : "{\"start\": \"0x%" PRIx64 "\", \"end\": \"0x%" PRIx64
                                  "\", \"cfa\": \"%s\", \"fp\": \"%s\", \"ra\": \"%s\"%s}\n",
            line->addresses.start, line->addresses.end, line->text.cfa, line->text.fp,
            line->text.ra,
            !line->slow           ? ""
            : printer->symbolizer ? "  (slow path)"
                                  : ", \"slow\": true");
}

static void print_heading(struct table_printer *printer, const struct usp_function *function)
{
    struct usp_symbol symbols[USP_MAX_INLINED];
    fprintf(printer->out, "0x%" PRIx64 "..0x%" PRIx64 "  %s", function->addresses.start,
            function->addresses.end, usp_function_format_name(function));
    if (usp_symbolize(printer->symbolizer, function->addresses.start, symbols) &&
        symbols->function) {
        fputs("  ", printer->out);
        usp_print_text(symbols->function, printer->out);
    }
    fputc('\n', printer->out);
}

static bool add_line(void *context, const struct usp_row *row)
{
    struct line_list *list = context;
    struct line line = {.addresses = row->addresses};
    usp_row_text(list->arch, row, &line.text);
    arrput(list->lines, line);
    return true;
}

/* Returns an stb_ds array, which is empty if the function's unwind information is damaged. */
static struct line *lines_of(struct table_printer *printer, const struct usp_function *function,
                             struct usp_damage *damage)
{
    struct line_list list = {.arch = printer->object->arch};
    if (!usp_unwind_info_rows(printer->info, function, add_line, &list, damage))
        arrfree(list.lines);
    return list.lines;
}

void print_rows(struct table_printer *printer, const struct usp_function *functions)
{
    USP_EACH (function, functions) {
        struct line *lines = lines_of(printer, function, &printer->damage);
        if (lines && printer->symbolizer)
            print_heading(printer, function);
        USP_EACH (line, lines)
            print_line(printer, line);
        arrfree(lines);
    }
}

/* Prints the full rows for a range that the compact table leaves to the slow path. */
static void print_slow_rows(struct table_printer *printer, struct usp_range stretch)
{
    struct usp_function function;
    struct usp_row row;
    for (uint64_t address = stretch.start;
         address < stretch.end && usp_unwind_info_find(printer->info, address, &function) &&
         usp_unwind_info_row_at(printer->info, &function, address, &row);
         address = row.addresses.end) {
        struct line line = {.addresses = row.addresses, .slow = true};
        usp_row_text(printer->object->arch, &row, &line.text);
        print_line(printer, &line);
    }
}

static struct usp_table build(struct table_printer *printer, const struct usp_function *functions,
                              struct usp_table_builder *builder)
{
    usp_table_builder_init(builder, printer->object->arch);
    builder->damage = printer->damage;
    struct usp_table table = usp_table_build(builder, printer->object, printer->info, functions);
    printer->damage = builder->damage;
    return table;
}

static void print_entry(struct table_printer *printer, const struct usp_table_builder *builder,
                        const struct usp_table *table, struct usp_range addresses)
{
    const struct usp_rule *rule = &builder->rules[usp_table_lookup(table, addresses.start)];
    if (rule->cfa == USP_RULE_SLOW) {
        print_slow_rows(printer, addresses);
    } else if (rule->cfa == USP_RULE_SP || rule->cfa == USP_RULE_FP) {
        struct line line = {.addresses = addresses};
        usp_rule_text(printer->object->arch, rule, &line.text);
        print_line(printer, &line);
    }
}

void print_compact_rows(struct table_printer *printer, const struct usp_function *functions)
{
    struct usp_table_builder builder;
    struct usp_table table = build(printer, functions, &builder);
    struct usp_range addresses = {table.base, table.base};
    for (uint32_t block = 0; block < table.block_count; block++) {
        for (uint32_t i = table.blocks[block]; i < table.blocks[block + 1]; i++) {
            addresses.start = addresses.end;
            addresses.end = table.base + ((uint64_t)block << USP_TABLE_BLOCK_BITS) +
                            (usp_table_entry(&table, i) >> USP_TABLE_RULE_BITS);
            if (i > 0 && is_wanted(printer, addresses))
                print_entry(printer, &builder, &table, addresses);
        }
    }
    usp_table_builder_deinit(&builder);
}

void print_statistics(struct table_printer *printer, const struct usp_function *functions)
{
    struct usp_table_builder builder;
    struct usp_table table = build(printer, functions, &builder);
    size_t rule_count = arrlenu(builder.rules);
    size_t size = sizeof table + usp_table_index_size(&table) + usp_table_entries_size(&table) +
                  rule_count * sizeof *builder.rules;
    fprintf(printer->out,
            printer->symbolizer ? "functions  %zu\nrows       %" PRIu64 "\nentries    %" PRIu32
                                  "\nrules      %zu\nbytes      %zu (%.2f a row)\n"
                                : "{\"functions\": %zu, \"rows\": %" PRIu64
                                  ", \"entries\": %" PRIu32
                                  ", \"rules\": %zu, \"bytes\": %zu, \"bytes_per_row\": %.2f}\n",
            arrlenu(functions), builder.row_count, builder.entry_count, rule_count, size,
            (double)size / (double)USP_MAX(builder.row_count, 1));
    printer->printed_count = builder.row_count;
    usp_table_builder_deinit(&builder);
}
