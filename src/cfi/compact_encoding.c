#include "arch/aarch64.h"
#include "arch/encoding.h"
#include "arch/x86_64.h"
#include "base/cursor.h"
#include "cfi/compact_unwind.h"

enum {
    WORD = 8,
    RECORD = 2 * WORD,

    X86_FRAME = 1,
    X86_FRAMELESS = 2,
    X86_FRAMELESS_LARGE = 3,
    X86_DWARF = 4,
    ARM_FRAMELESS = 2,
    ARM_DWARF = 3,
    ARM_FRAME = 4,
};

/* An encoding counts these from 1. */
static const uint8_t x86_saved[] = {USP_RBX, USP_R12, USP_R13, USP_R14, USP_R15, USP_RBP};

static unsigned mode_of(uint32_t encoding)
{
    return usp_field(encoding, 27, 24);
}

bool usp_compact_has_frame(const struct usp_arch *arch, uint32_t encoding)
{
    return mode_of(encoding) &&
           mode_of(encoding) != (arch == &usp_arch_x86_64 ? X86_DWARF : ARM_DWARF);
}

static void save(struct usp_row *row, unsigned number, int offset)
{
    row->rules.registers[number] = usp_saved_at(offset);
}

static void set_frame_record(const struct usp_arch *arch, struct usp_row *row)
{
    row->rules.cfa = usp_cfa_from(arch->fp, RECORD);
    save(row, arch->fp, -RECORD);
    save(row, arch->ra, -WORD);
}

static const char *x86_frame(uint32_t encoding, struct usp_row *row)
{
    enum {
        SLOTS = 5,
        BITS = 3
    };
    set_frame_record(&usp_arch_x86_64, row);
    int offset = -RECORD - WORD * (int)usp_field(encoding, 23, 16);
    for (unsigned slot = 0; slot < SLOTS; slot++, offset += WORD) {
        unsigned number = usp_field(encoding, BITS * slot + BITS - 1, BITS * slot);
        if (number >= USP_COUNT(x86_saved))
            return "a frame saves a register that it cannot";
        if (number)
            save(row, x86_saved[number - 1], offset);
    }
    return NULL;
}

/* The order of the pushes is one number, each of whose digits picks among the registers left. */
static const char *x86_frameless(uint32_t encoding, int64_t size, struct usp_row *row)
{
    unsigned count = usp_field(encoding, 12, 10);
    if (count > USP_COUNT(x86_saved) || size < (int64_t)(count + 1) * WORD)
        return "a frame is too small for the registers that it saves";
    row->rules.cfa = usp_cfa_from(USP_RSP, size);
    save(row, USP_RIP, -WORD);
    unsigned order = usp_field(encoding, 9, 0);
    uint8_t left[USP_COUNT(x86_saved)];
    memcpy(left, x86_saved, sizeof left);
    for (unsigned i = 0; i < count; i++) {
        unsigned weight = 1;
        for (unsigned later = i + 1; later < count; later++)
            weight *= (unsigned)sizeof left - later;
        unsigned digit = order / weight;
        order %= weight;
        if (digit >= sizeof left - i)
            return "the order of a frame's saved registers is impossible";
        save(row, left[digit], -WORD * (int)(count + 1 - i));
        memmove(left + digit, left + digit + 1, sizeof left - digit - 1);
    }
    return NULL;
}

static const char *x86_row(const struct usp_object *object, uint64_t start, uint32_t encoding,
                           struct usp_row *row)
{
    unsigned size_field = usp_field(encoding, 23, 16);
    if (mode_of(encoding) == X86_FRAME)
        return x86_frame(encoding, row);
    if (mode_of(encoding) == X86_FRAMELESS)
        return x86_frameless(encoding, (int64_t)size_field * WORD, row);
    if (mode_of(encoding) != X86_FRAMELESS_LARGE)
        return "an encoding is of an unknown kind";
    /* The field says where the prologue's subtraction has its operand. */
    struct usp_cursor code = usp_cursor_at(
        usp_object_fetch_at(object, start, size_field + sizeof(uint32_t)), size_field);
    int64_t size = usp_read_u32(&code) + (int64_t)usp_field(encoding, 15, 13) * WORD;
    return code.failed ? "a frame's size lies outside the file"
                       : x86_frameless(encoding, size, row);
}

static const char *arm_row(uint32_t encoding, struct usp_row *row)
{
    enum {
        PAIRS = 5,
        SIZE_UNIT = 16
    };
    int offset = 0;
    if (mode_of(encoding) == ARM_FRAME) {
        set_frame_record(&usp_arch_aarch64, row);
        offset = -RECORD;
    } else if (mode_of(encoding) == ARM_FRAMELESS) {
        row->rules.cfa =
            usp_cfa_from(USP_AARCH64_SP, (int64_t)usp_field(encoding, 23, 12) * SIZE_UNIT);
    } else {
        return "an encoding is of an unknown kind";
    }
    for (unsigned i = 0; i < 2 * PAIRS; i++)
        if (usp_flag(encoding, i / 2))
            save(row, USP_X19 + i, offset -= WORD);
    return NULL;
}

const char *usp_compact_row(const struct usp_object *object, uint64_t start, uint32_t encoding,
                            struct usp_row *row)
{
    *row = (struct usp_row){.ra = object->arch->ra, .via = USP_VIA_COMPACT_UNWIND};
    return object->arch == &usp_arch_x86_64 ? x86_row(object, start, encoding, row)
                                            : arm_row(encoding, row);
}
