#include "runtime/v8/layout.h"

#include "base/alloc.h"
#include "object/symbols.h"
#include "runtime/evaluator.h"

#define PREFIX "v8dbg_"
#define AT(member) offsetof(struct usp_v8_layout, member)

enum {
    ABSENT = -1,
    NAME_TO_LINE_ENDS = 5 * USP_V8_WORD,
    FEWEST_BUILTIN_BYTES = 512 << 10,
};

/* derive_the_rest is known to be right only for these. Node has no Maglev before 24. */
static const struct usp_v8_release releases[] = {
    {10, 2, 1, 3, 1, false}, /* Node 18 */
    {11, 3, 1, 3, 1, false}, /* Node 20 */
    {12, 4, 1, 3, 1, false}, /* Node 22 */
    {13, 6, 1, 3, 1, true},  /* Node 24 */
    {14, 1, 2, 3, 1, true},  /* Node 25 */
    {14, 6, 2, 4, 2, true},  /* Node 26 */
};

/* A field's symbol ends with its type, which varies, so a name that ends in "__" is a prefix. */
static const struct item {
    size_t member_offset;
    const char *names[2];
    bool is_optional;
} items[] = {
    {AT(config.function_shared), {"class_JSFunction__shared__"}, false},
    {AT(config.shared_name), {"class_SharedFunctionInfo__name_or_scope_info__"}, false},
    {AT(config.shared_script),
     {"class_SharedFunctionInfo__script__", "class_SharedFunctionInfo__script_or_debug_info__"},
     false},
    {AT(config.shared_flags), {"class_SharedFunctionInfo__flags__"}, false},
    {AT(tagged_size), {"TaggedSize"}, false},
    {AT(map_instance_type), {"class_Map__instance_type__"}, false},
    {AT(array_length), {"class_FixedArrayBase__length__"}, false},
    {AT(array_data), {"class_FixedArray__data__"}, false},
    {AT(first_other_type), {"FirstNonstringType"}, false},
    {AT(string_length), {"class_String__length__"}, false},
    {AT(string_data), {"class_SeqOneByteString__chars__"}, false},
    {AT(shared_type), {"type_SharedFunctionInfo__"}, false},
    {AT(shared_wrapper_type), {"type_SharedFunctionInfoWrapper__"}, true},
    {AT(scope_type), {"type_ScopeInfo__"}, false},
    {AT(scope_local_count_index), {"scopeinfo_idx_ncontextlocals"}, false},
    {AT(scope_first_local_index), {"scopeinfo_idx_first_vars"}, false},
    {AT(debug_info_type), {"type_DebugInfo__"}, false},
    {AT(script_type), {"type_Script__"}, false},
    {AT(script_source), {"class_Script__source__"}, false},
    {AT(script_name), {"class_Script__name__"}, false},
    {AT(script_line_ends), {"class_Script__line_ends__"}, false},
    {AT(bytecode_type), {"type_BytecodeArray__"}, false},
    {AT(bytecode_data), {"class_BytecodeArray__data__"}, false},
    {AT(bytecode_positions), {"class_BytecodeArray__wrapper__"}, true},
    {AT(interpreter_data_type), {"type_InterpreterData__"}, false},
    {AT(code_type), {"type_Code__"}, false},
    {AT(stream_type), {"type_InstructionStream__", "type_Code__"}, false},
    {AT(stream_instructions),
     {"class_InstructionStream__instruction_start__", "class_Code__instruction_start__"},
     false},
    {AT(code_data), {"class_Code__wrapper__"}, true},
    {AT(code_flags), {"class_Code__flags__"}, true},
    {AT(code_size), {"class_Code__instruction_size__"}, true},
    {AT(code_kind_mask), {"CodeKindFieldMask"}, false},
    {AT(baseline_kind), {"CodeKindBaseline"}, false},
    {AT(literals_index), {"DeoptimizationDataLiteralArrayIndex"}, true},
    {AT(shared_index),
     {"DeoptimizationDataSharedFunctionInfoIndex",
      "DeoptimizationDataWrappedSharedFunctionInfoIndex"},
     true},
    {AT(inlinings_index), {"DeoptimizationDataInliningPositionsIndex"}, true},
    {AT(bytecode_slot), {"off_fp_bytecode_array"}, false},
    {AT(offset_slot), {"off_fp_bytecode_offset"}, false},
    {AT(entry_frame_type), {"frametype_EntryFrame"}, false},
    {AT(construct_entry_frame_type), {"frametype_ConstructEntryFrame"}, false},
    {AT(wasm_frame_type), {"frametype_WasmFrame"}, false},
};

/* The code relies on these values. A release need not have the symbols, but must not differ. */
static const struct {
    const char *name;
    int32_t value;
} constants[] = {
    {"HeapObjectTag", USP_V8_HEAP_TAG},
    {"SmiShiftSize", 31},
    {"off_fp_context", USP_V8_CONTEXT_SLOT},
    {"off_fp_function", USP_V8_FUNCTION_SLOT},
    {"StringRepresentationMask", USP_V8_REPRESENTATION},
    {"SeqStringTag", USP_V8_SEQUENTIAL},
    {"ConsStringTag", USP_V8_CONS},
    {"ExternalStringTag", USP_V8_EXTERNAL},
    {"SlicedStringTag", USP_V8_SLICED},
    {"ThinStringTag", USP_V8_THIN},
    {"OneByteStringTag", USP_V8_ONE_BYTE},
    {"CodeKindFieldShift", 0},
};

/* A variable whose value is 0 has no bytes in the file, and reads as 0. */
static int32_t number_at(const struct usp_object *object, uint64_t address)
{
    struct usp_cursor cursor = usp_cursor_over(usp_object_bytes_at(object, address));
    return address ? (int32_t)usp_read_u32(&cursor) : 0;
}

static const struct usp_object_symbol *symbol_for(const struct usp_object_symbol *symbols,
                                                  const struct item *item)
{
    for (size_t i = 0; i < USP_COUNT(item->names) && item->names[i]; i++) {
        const char *name = item->names[i];
        size_t length = strlen(name);
        length += name[length - 1] != '_';
        USP_EACH (symbol, symbols)
            if (!strncmp(symbol->name + strlen(PREFIX), name, length))
                return symbol;
    }
    return NULL;
}

static bool is_too_old(const struct usp_v8_release *release)
{
    return release->major < releases->major ||
           (release->major == releases->major && release->minor < releases->minor);
}

/* Reads every item that it can, since on aarch64 even a refused V8 needs its types of frame. */
static bool read_items(struct usp_v8_layout *layout, const struct usp_object *object,
                       const struct usp_object_symbol *symbols, struct usp_error *error)
{
    const struct usp_v8_release *release = &layout->release;
    const char *missing = NULL;
    for (const struct item *item = items; item < items + USP_COUNT(items); item++) {
        const struct usp_object_symbol *symbol = symbol_for(symbols, item);
        if (!symbol && !item->is_optional && !missing)
            missing = *item->names;
        int32_t value = symbol ? number_at(object, symbol->address) : ABSENT;
        memcpy((char *)layout + item->member_offset, &value, sizeof value);
    }
    if (is_too_old(release))
        return usp_fail(error, "it has V8 %d.%d, which is older than that of Node 18",
                        release->major, release->minor);
    if (missing)
        return usp_fail(error, "its V8 %d.%d has no symbol " PREFIX "%s", release->major,
                        release->minor, missing);
    if (layout->tagged_size != USP_V8_WORD)
        return usp_fail(error, "its V8 %d.%d compresses pointers, which is not supported",
                        release->major, release->minor);
    for (size_t i = 0; i < USP_COUNT(constants); i++) {
        const struct usp_object_symbol *symbol =
            symbol_for(symbols, &(struct item){.names = {constants[i].name}});
        if (symbol && number_at(object, symbol->address) != constants[i].value)
            return usp_fail(error, "its V8 %d.%d has an unexpected " PREFIX "%s", release->major,
                            release->minor, constants[i].name);
    }
    /* A script's line offset has no symbol, and no check would show that another field was read. */
    return layout->script_line_ends - layout->script_name == NAME_TO_LINE_ENDS ||
           usp_fail(error, "its V8 %d.%d lays out scripts in an unknown way", release->major,
                    release->minor);
}

static void default_to(int32_t *field, int32_t value)
{
    if (*field == ABSENT)
        *field = value;
}

/* See code.h, script.tq and bytecode-array.tq in V8's src/objects. */
static void derive_the_rest(struct usp_v8_layout *layout)
{
    /* A wrapper field has a symbol, and lies next to the fields that are wanted. */
    bool has_wrappers = layout->code_data != ABSENT;
    layout->code_data = has_wrappers ? layout->code_data - 2 * USP_V8_WORD : 2 * USP_V8_WORD;
    layout->code_positions = layout->code_data + USP_V8_WORD;
    layout->bytecode_positions =
        has_wrappers ? layout->bytecode_positions + USP_V8_WORD : 4 * USP_V8_WORD;
    layout->config.script_id = layout->script_line_ends + USP_V8_WORD;
    default_to(&layout->code_flags, 6 * USP_V8_WORD);
    default_to(&layout->code_size, 7 * USP_V8_WORD);
    default_to(&layout->literals_index, 2);
    default_to(&layout->shared_index, 6);
    default_to(&layout->inlinings_index, 7);
}

/*
 * The builtins are linked as one block with no unwind information, and a stripped file has no
 * symbols for them. They are therefore found as the widest gap in .eh_frame_hdr.
 */
struct usp_range usp_v8_builtins(const struct usp_module *module)
{
    struct usp_eh_frame_index index = usp_function_index(module->object);
    struct usp_range widest = {0};
    for (size_t i = 1; i < index.count; i++) {
        struct usp_range gap = {usp_eh_frame_index_start(&index, i - 1),
                                usp_eh_frame_index_start(&index, i)};
        if (gap.end - gap.start > USP_MAX(widest.end - widest.start, FEWEST_BUILTIN_BYTES))
            widest = gap;
    }
    struct usp_range before;
    if (widest.end && usp_lazy_table_extent(module->table, widest.start, &before))
        widest.start = before.end;
    return widest;
}

bool usp_v8_layout_read(struct usp_v8_layout *layout, const struct usp_module *module,
                        struct usp_error *error)
{
    const struct usp_object *object = module->object;
    int32_t major = number_at(object, usp_object_symbol_extent(object, USP_V8_MAJOR_SYMBOL).start);
    int32_t minor = number_at(
        object, usp_object_symbol_extent(object, "_ZN2v88internal7Version6minor_E").start);
    layout->release = (struct usp_v8_release){.major = major, .minor = minor};
    for (size_t i = 0; i < USP_COUNT(releases); i++) {
        if (releases[i].major == major && releases[i].minor == minor) {
            layout->release = releases[i];
            layout->is_known = true;
        }
    }
    struct usp_object_symbol *symbols = NULL;
    usp_object_symbols_starting(object, PREFIX, &symbols);
    layout->is_refused = !read_items(layout, object, symbols, &layout->refusal);
    arrfree(symbols);
    layout->builtins = usp_v8_builtins(module);
    if (layout->is_refused) {
        *error = layout->refusal;
        /* On aarch64 an entry frame has a size of its own, which is not known for older V8s. */
        bool knows_entries = !is_too_old(&layout->release) && layout->entry_frame_type != ABSENT;
        return layout->builtins.end && (knows_entries || !usp_has_link_register(object->arch));
    }
    derive_the_rest(layout);
    struct usp_range sizes =
        usp_object_symbol_extent(object, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
    layout->bytecode_sizes =
        usp_slice(usp_object_bytes_at(object, sizes.start), 0, sizes.end - sizes.start);
    return layout->builtins.end ||
           usp_fail(error, "the builtins of its V8 %d.%d cannot be found", major, minor);
}
