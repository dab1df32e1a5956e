#include "export/annotate/code.h"

#include "export/frame_source.h"
#include "table/lazy.h"

enum {
    LARGEST_FUNCTION = 2 << 20,
    MOST_CODE = 16 << 20, /* of all the callers into which a function is inlined */
};

struct reader {
    const struct usp_listing *listing;
    struct usp_function_code *code;
    struct usp_code_part *part;
    const struct usp_address_tally *next; /* the first that has no instruction yet */
    const struct usp_address_tally *end;
};

static const char *kept(struct usp_function_code *code, const char *text)
{
    return text ? usp_arena_string(&code->text, text, strlen(text)) : NULL;
}

/* Without a symbol, the unwind information tells where a function lies. */
static struct usp_range extent_at(const struct usp_binary *binary, uint64_t address,
                                  struct usp_lazy_table **table)
{
    struct usp_range extent = usp_symbolizer_extent(binary->symbolizer, address);
    if (extent.end)
        return extent;
    struct usp_unwind_source source = {
        .object = binary->object, .root = "", .path = binary->object->path};
    *table = *table ?: usp_lazy_table_create(&source);
    return usp_lazy_table_extent(*table, address, &extent) ? extent : (struct usp_range){0};
}

/* Returns false if the instruction belongs to a caller, and not to the inlined function. */
static bool find_line(const struct reader *reader, struct usp_code_row *row)
{
    const struct usp_profile *profile = reader->listing->profile;
    const char *name = profile->strings[reader->listing->function->name];
    const char *file = profile->strings[reader->listing->function->file];
    struct usp_function_code *code = reader->code;
    struct usp_symbol symbols[USP_MAX_INLINED];
    size_t depth = usp_symbolize(code->binary->symbolizer, row->address, symbols);
    while (reader->part->is_caller && depth && strcmp(symbols[depth - 1].function ?: "", name) != 0)
        depth--;
    if (!depth)
        return !reader->part->is_caller;
    const struct usp_symbol *own = &symbols[depth - 1];
    bool is_in_file = own->file && !strcmp(own->file, file);
    row->file = is_in_file ? file : kept(code, own->file);
    row->line = own->line;
    row->callee = depth > 1 ? kept(code, own[-1].function) : NULL;
    if (is_in_file && own->line)
        code->lines = (struct usp_range){USP_MIN(code->lines.start ?: own->line, own->line),
                                         USP_MAX(code->lines.end, (uint64_t)own->line + 1)};
    return true;
}

static void add_samples(struct usp_code_row *row, const struct usp_address_tally *sampled)
{
    row->tally.self_weight = usp_add_weights(row->tally.self_weight, sampled->tally.self_weight);
    row->tally.weight = usp_add_weights(row->tally.weight, sampled->tally.weight);
    row->tally.count += sampled->tally.count;
    row->sampled_callee = sampled->callee ?: row->sampled_callee;
}

static void add_instruction(void *context, const struct usp_disassembled *instruction)
{
    struct reader *reader = context;
    struct usp_code_row row = {.address = instruction->addresses.start,
                               .target = instruction->target};
    while (reader->next < reader->end && reader->next->address < instruction->addresses.end)
        add_samples(&row, reader->next++);
    if (!instruction->is_call)
        row.sampled_callee = 0;
    if (!find_line(reader, &row) && !row.tally.count)
        return;
    row.text = kept(reader->code, instruction->text);
    arrput(reader->part->rows, row);
}

/* Another tool's profile may give addresses in its own terms, and have no build id. */
static bool agrees_with_binary(const struct reader *reader, const struct usp_location *location)
{
    const struct usp_profile *profile = reader->listing->profile;
    const struct usp_binary *binary = reader->code->binary;
    usp_id name = location->line_count
                      ? profile->lines[location->first_line + location->line_count - 1].function
                      : 0;
    struct usp_symbol symbols[USP_MAX_INLINED];
    size_t count = usp_symbolize(binary->symbolizer, location->address, symbols);
    const char *own = count ? symbols[count - 1].function : NULL;
    if (!name || (own ? !strcmp(own, profile->strings[name])
                      : profile->modules[location->module].build_id != 0))
        return true;
    return usp_fail(&reader->code->problem, "%s has other code at the profile's addresses%s",
                    binary->object->path,
                    profile->modules[location->module].build_id
                        ? ""
                        : "; either it has changed, or they are run-time addresses, as in jsonl");
}

static void read_parts(struct reader *reader)
{
    struct usp_function_code *code = reader->code;
    struct usp_profile *profile = reader->listing->profile;
    struct usp_disassembler *disassembler =
        code->binary->object ? usp_disassembler_create(code->binary->object, &code->problem) : NULL;
    struct usp_lazy_table *table = NULL;
    for (uint64_t size = 0; reader->next < reader->end;) {
        const struct usp_address_tally *first = reader->next;
        const struct usp_location *location = &profile->locations[first->location];
        struct usp_code_part part = {
            .name = usp_name_at(profile, location, USP_MAX(location->line_count, 1) - 1),
            .location = first->location,
            .is_caller = first->is_inlined};
        if (!reader->part || reader->part->addresses.end || reader->part->name != part.name) {
            arrput(code->parts, part);
            reader->part = &arrlast(code->parts);
        }
        struct usp_range extent = {0};
        if (disassembler && size < MOST_CODE && !reader->part->rows &&
            agrees_with_binary(reader, location))
            extent = extent_at(code->binary, first->address, &table);
        if (usp_range_holds(extent, first->address) &&
            extent.end - extent.start <= LARGEST_FUNCTION) {
            reader->part->addresses = extent;
            size += extent.end - extent.start;
            usp_disassemble(disassembler, extent, add_instruction, reader);
        }
        if (reader->next == first) { /* only its address is known */
            struct usp_code_row row = {.address = first->address, .text = ""};
            add_samples(&row, reader->next++);
            arrput(reader->part->rows, row);
        }
    }
    if (table)
        usp_lazy_table_destroy(table);
    usp_disassembler_destroy(disassembler);
}

void usp_code_read(struct usp_function_code *code, const struct usp_listing *listing)
{
    *code = (struct usp_function_code){0};
    const struct usp_address_tally *addresses = listing->tally.addresses;
    if (addresses)
        code->binary = usp_frame_binary(listing->sources, listing->profile,
                                        &listing->profile->locations[addresses->location]);
    if (!code->binary)
        return;
    if (!code->binary->object)
        usp_fail(&code->problem, "%s; --sysroot or --source-dir gives a folder that has it",
                 code->binary->problem);
    read_parts(&(struct reader){listing, code, NULL, addresses, addresses + arrlenu(addresses)});
}

void usp_code_deinit(struct usp_function_code *code)
{
    USP_EACH (part, code->parts)
        arrfree(part->rows);
    arrfree(code->parts);
    usp_arena_deinit(&code->text);
}
