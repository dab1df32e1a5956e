#include "symbol/disassembler.h"

#include "arch/instruction.h"
#include "base/alloc.h"
#include "base/cursor.h"
#include "base/prefix.h"
#include "base/search.h"
#include "object/symbols.h"
#include "symbol/arm_text.h"

#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MNEMONIC_WIDTH = 7,
    WORD = 4,
};

struct usp_disassembler {
    const struct usp_object *object;
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    struct usp_arm_text *arm;          /* NULL for x86 */
    struct usp_object_symbol *symbols; /* on arm: the functions, whose addresses tell their mode */
    struct usp_object_symbol *marks;   /* $a, $t, $x and $d, by address; stripping removes them */
};

static void start_zydis(struct usp_disassembler *disassembler, bool is_64_bit)
{
    static const ZydisFormatterProperty unpadded[] = {
        ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_FORMATTER_PROP_DISP_PADDING,
        ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE};
    ZydisDecoderInit(&disassembler->decoder,
                     is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    ZydisFormatterInit(&disassembler->formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    for (size_t i = 0; i < USP_COUNT(unpadded); i++)
        ZydisFormatterSetProperty(&disassembler->formatter, unpadded[i], 0);
}

struct usp_disassembler *usp_disassembler_create(const struct usp_object *object,
                                                 struct usp_error *error)
{
    struct usp_disassembler *disassembler = USP_NEW(struct usp_disassembler);
    disassembler->object = object;
    if (!usp_has_link_register(object->arch)) {
        start_zydis(disassembler, object->arch == &usp_arch_x86_64);
        return disassembler;
    }
    disassembler->arm = usp_arm_text_create(object->arch == &usp_arch_aarch64, error);
    if (!disassembler->arm) {
        free(disassembler);
        return NULL;
    }
    if (object->arch->mode_bit)
        usp_object_symbols(object, &disassembler->symbols);
    usp_object_mapping_symbols(object, &disassembler->marks);
    USP_SORT_BY_START(disassembler->marks);
    return disassembler;
}

void usp_disassembler_destroy(struct usp_disassembler *disassembler)
{
    if (!disassembler)
        return;
    usp_arm_text_destroy(disassembler->arm);
    arrfree(disassembler->symbols);
    arrfree(disassembler->marks);
    free(disassembler);
}

/* Zydis writes jnz and cmovnbe where compilers, objdump and gdb write jne and cmova. */
static void respell_condition(char *mnemonic)
{
    static const char *const conditions[][2] = {{"z", "e"},   {"nz", "ne"}, {"nb", "ae"},
                                                {"nbe", "a"}, {"nl", "ge"}, {"nle", "g"}};
    size_t stem = usp_prefix_length(mnemonic, "j") + usp_prefix_length(mnemonic, "set") +
                  usp_prefix_length(mnemonic, "cmov");
    for (size_t i = 0; stem && i < USP_COUNT(conditions); i++)
        if (!strcmp(mnemonic + stem, conditions[i][0]))
            memcpy(mnemonic + stem, conditions[i][1], strlen(conditions[i][1]) + 1);
}

static void set_text(struct usp_disassembled *out, const char *mnemonic, const char *operands)
{
    snprintf(out->text, sizeof out->text, "%-*.32s%s%.200s", *operands ? MNEMONIC_WIDTH : 0,
             mnemonic, *operands ? " " : "", operands);
}

static void set_data(struct usp_disassembled *out, const char *directive, struct usp_bytes bytes)
{
    char number[24];
    snprintf(number, sizeof number, "0x%0*" PRIx64, (int)(2 * bytes.size),
             usp_unsigned_at(bytes, 0, bytes.size));
    set_text(out, directive, number);
    out->addresses.end = out->addresses.start + bytes.size;
}

static void write_x86(const struct usp_disassembler *disassembler, struct usp_bytes code,
                      struct usp_disassembled *out)
{
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    char text[sizeof out->text];
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&disassembler->decoder, code.data, code.size,
                                           &instruction, operands)) ||
        ZYAN_FAILED(ZydisFormatterFormatInstruction(&disassembler->formatter, &instruction,
                                                    operands, instruction.operand_count_visible,
                                                    text, sizeof text, out->addresses.start, NULL)))
        return set_data(out, ".byte", usp_slice(code, 0, 1));
    out->addresses.end = out->addresses.start + instruction.length;
    char *rest = text;
    char *mnemonic = strsep(&rest, " ");
    respell_condition(mnemonic);
    set_text(out, mnemonic, rest && instruction.mnemonic != ZYDIS_MNEMONIC_NOP ? rest : "");
}

/* Where a function's instructions and data are, on arm and aarch64. */
struct layout {
    uint8_t mode_bit;
    size_t next_mark;
    bool is_data; /* by the last mark */
    bool
        *is_read; /* without marks, by offset: an earlier instruction loads a constant from there */
};

static uint8_t first_mode(const struct usp_disassembler *disassembler, struct usp_bytes code,
                          uint64_t address)
{
    const struct usp_arch *arch = disassembler->object->arch;
    USP_EACH (symbol, disassembler->symbols)
        if (symbol->address == address && symbol->is_function)
            return symbol->mode_bit;
    return arch->mode_bit ? arch->guess_mode(code, 0, address) : 0;
}

/* Returns how many bytes are left before the next mark. */
static uint64_t follow_marks(const struct usp_object_symbol *marks, uint64_t address,
                             struct layout *layout)
{
    for (; layout->next_mark < arrlenu(marks); layout->next_mark++) {
        const struct usp_object_symbol *mark = &marks[layout->next_mark];
        if (mark->address > address)
            return mark->address - address;
        layout->is_data = mark->name[1] == 'd';
        layout->mode_bit = layout->is_data ? layout->mode_bit : mark->name[1] == 't';
    }
    return UINT64_MAX;
}

static void write_arm(const struct usp_disassembler *disassembler, struct usp_bytes code,
                      const struct layout *layout, size_t length, struct usp_disassembled *out)
{
    const char *mnemonic;
    const char *operands;
    code = usp_slice_up_to(code, 0, length);
    out->addresses.end = out->addresses.start + code.size;
    if (usp_arm_text_of(disassembler->arm, code, out->addresses.start | layout->mode_bit, &mnemonic,
                        &operands))
        set_text(out, mnemonic, operands);
    else
        set_data(out, ".inst", code);
}

static void write_data(struct usp_bytes bytes, struct usp_disassembled *out)
{
    size_t size = WORD;
    while (size > bytes.size || out->addresses.start % size)
        size /= 2;
    set_data(out,
             size == WORD ? ".word"
             : size == 2  ? ".short"
                          : ".byte",
             usp_slice(bytes, 0, size));
}

void usp_disassemble(struct usp_disassembler *disassembler, struct usp_range function,
                     usp_instruction_visitor *visit, void *context)
{
    const struct usp_arch *arch = disassembler->object->arch;
    struct usp_bytes all =
        usp_slice_up_to(usp_object_bytes_at(disassembler->object, function.start), 0,
                        function.end - function.start);
    struct layout layout = {.mode_bit =
                                all.size ? first_mode(disassembler, all, function.start) : 0,
                            .is_read = usp_zalloc(all.size + 1, sizeof(bool))};
    for (size_t offset = 0; offset < all.size;) {
        struct usp_disassembled out = {.addresses.start = function.start + offset};
        uint64_t room = follow_marks(disassembler->marks, out.addresses.start, &layout);
        struct usp_bytes code = usp_slice_up_to(all, offset, room);
        struct usp_instruction decoded = {0};
        if (layout.is_data || layout.is_read[offset]) {
            write_data(code, &out);
        } else {
            arch->decode(code, out.addresses.start | layout.mode_bit, &decoded);
            if (disassembler->arm)
                write_arm(disassembler, code, &layout, decoded.length, &out);
            else
                write_x86(disassembler, code, &out);
        }
        for (size_t i = 0; !disassembler->marks && i < decoded.data_size; i++)
            layout.is_read[USP_MIN(offset + decoded.data_distance + i, all.size)] = true;
        out.target = usp_without_mode(arch, decoded.target);
        out.is_call = decoded.flow == USP_FLOW_CALL;
        visit(context, &out);
        offset = out.addresses.end - function.start;
    }
    free(layout.is_read);
}
