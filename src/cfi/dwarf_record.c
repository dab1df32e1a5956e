/* The headers of CIEs and FDEs, and their encoded pointers. */
#include "cfi/dwarf.h"

#include "base/prefix.h"

#define LENGTH_IS_64_BIT UINT32_MAX

enum {
    LONGEST_AUGMENTATION = 16,
    /* Real ones are far shorter. CIEs can overlap, and each is run when an FDE names it. */
    LONGEST_CIE_PROGRAM = 4096,
};

USP_INLINE uint64_t read_format(struct usp_cursor *cursor, uint8_t encoding, uint8_t address_size)
{
    switch (encoding & USP_PE_FORMAT_MASK) {
    case USP_PE_SDATA4:
        return (uint64_t)usp_read_signed(cursor, 4);
    case USP_PE_ABSPTR:
        return usp_read_unsigned(cursor, address_size);
    case USP_PE_SIGNED:
        return (uint64_t)usp_read_signed(cursor, address_size);
    case USP_PE_ULEB128:
        return usp_read_uleb(cursor);
    case USP_PE_SLEB128:
        return (uint64_t)usp_read_sleb(cursor);
    case USP_PE_UDATA2:
        return usp_read_u16(cursor);
    case USP_PE_SDATA2:
        return (uint64_t)usp_read_signed(cursor, 2);
    case USP_PE_UDATA4:
        return usp_read_u32(cursor);
    case USP_PE_UDATA8:
    case USP_PE_SDATA8:
        return usp_read_u64(cursor);
    default:
        usp_cursor_fail(cursor);
        return 0;
    }
}

USP_INLINE uint64_t follow_pointer(const struct usp_dwarf_section *section,
                                   struct usp_cursor *cursor, uint64_t address,
                                   uint8_t address_size)
{
    struct usp_cursor target = usp_cursor_over(
        section->object ? usp_object_fetch_at(section->object, address, address_size)
                        : (struct usp_bytes){0});
    uint64_t value = usp_read_unsigned(&target, address_size);
    if (target.failed)
        usp_cursor_fail(cursor);
    return value;
}

USP_INLINE uint64_t read_pointer(const struct usp_dwarf_section *section, struct usp_cursor *cursor,
                                 uint8_t encoding, uint8_t address_size, uint64_t function)
{
    uint64_t here = section->address + usp_cursor_offset(cursor);
    uint64_t value = 0;
    switch (encoding & USP_PE_BASE_MASK) {
    case USP_PE_ABSPTR:
        break;
    case USP_PE_PCREL:
        value = here;
        break;
    case USP_PE_TEXTREL:
        value = section->text_base;
        break;
    case USP_PE_DATAREL:
        value = section->data_base;
        break;
    case USP_PE_FUNCREL:
        value = function;
        break;
    case USP_PE_ALIGNED:
        usp_skip(cursor, -here & (address_size - 1U));
        break;
    default:
        usp_cursor_fail(cursor);
    }
    value += read_format(cursor, encoding, address_size);
    if (section->arch->word_size == 4)
        value = (uint32_t)value;
    return encoding & USP_PE_INDIRECT ? follow_pointer(section, cursor, value, address_size)
                                      : value;
}

uint64_t usp_dwarf_read_pointer(const struct usp_dwarf_section *section, struct usp_cursor *cursor,
                                uint8_t encoding, uint8_t address_size, uint64_t function)
{
    return read_pointer(section, cursor, encoding, address_size, function);
}

/*
 * After a 64-bit length in .eh_frame, the LSB and LLVM have a 4-byte id; binutils and elfutils, 8.
 * What follows a 4-byte id is a version or an address, which is never four zero bytes.
 */
static uint32_t read_eh_frame_id(struct usp_cursor *body, bool is_64_bit)
{
    uint32_t id = usp_read_u32(body);
    struct usp_cursor wide = *body;
    if (is_64_bit && usp_read_u32(&wide) == 0)
        *body = wide;
    return id;
}

/* A walk needs few of a large file's records, so each is fetched alone. */
USP_INLINE bool fetch(const struct usp_dwarf_section *section, uint64_t offset, uint64_t most)
{
    if (!section->object || !section->object->reserve)
        return true;
    struct usp_bytes part = usp_slice_up_to(section->bytes, offset, most);
    return usp_object_fetch(section->object, part).size == part.size;
}

const char *usp_dwarf_read_record(const struct usp_dwarf_section *section, uint64_t offset,
                                  struct usp_dwarf_record *record)
{
    struct usp_cursor cursor = usp_cursor_at(section->bytes, offset);
    if (!fetch(section, offset, sizeof(uint32_t) + sizeof(uint64_t)))
        usp_cursor_fail(&cursor);
    uint64_t length = usp_read_u32(&cursor);
    bool is_64_bit = length == LENGTH_IS_64_BIT;
    if (is_64_bit)
        length = usp_read_u64(&cursor);
    record->body = usp_cursor_split(&cursor, length);
    record->next_offset = usp_cursor_offset(&cursor);
    record->kind = USP_DWARF_TERMINATOR;
    if (cursor.failed || !fetch(section, offset, record->next_offset - offset))
        return "a record runs past the end of the section";
    if (length == 0)
        return NULL;

    if (section->is_debug_frame) {
        record->cie_offset = usp_read_unsigned(&record->body, is_64_bit ? 8 : 4);
        bool is_cie = record->cie_offset == (is_64_bit ? UINT64_MAX : UINT32_MAX);
        record->kind = is_cie ? USP_DWARF_CIE : USP_DWARF_FDE;
    } else {
        uint64_t id_offset = usp_cursor_offset(&record->body);
        uint32_t distance = read_eh_frame_id(&record->body, is_64_bit);
        record->cie_offset = id_offset - distance;
        record->kind = distance ? USP_DWARF_FDE : USP_DWARF_CIE;
    }
    return record->body.failed ? "a record is cut short" : NULL;
}

static const char *read_augmentation(const struct usp_dwarf_section *section, const char *letters,
                                     struct usp_cursor *body, struct usp_dwarf_cie *cie)
{
    struct usp_cursor data = usp_cursor_split(body, 0);
    if (*letters == 'z') {
        cie->has_augmentation_data = true;
        data = usp_cursor_split(body, usp_read_uleb(body));
        if (data.failed)
            return "a CIE's augmentation length runs past its end";
        letters++;
    }
    for (; *letters; letters++) {
        if (*letters == 'R') {
            cie->pointer_encoding = usp_read_u8(&data);
        } else if (*letters == 'P') { /* the personality routine, which only exceptions need */
            uint8_t encoding = usp_read_u8(&data);
            if (encoding != USP_PE_OMIT)
                usp_dwarf_read_pointer(section, &data, encoding & ~USP_PE_INDIRECT,
                                       cie->address_size, 0);
        } else if (*letters == 'L') { /* how each FDE encodes its exception table */
            usp_skip(&data, 1);
        } else if (*letters == 'S') {
            cie->initial.signal_frame = true;
        } else if (*letters != 'B' && *letters != 'G') { /* aarch64's B key and tagged stacks */
            /* The length lets us pass over unknown data, but not find anything behind it. */
            if (!cie->has_augmentation_data || strchr(letters, 'R'))
                return "a CIE has an unknown augmentation";
            break;
        }
    }
    return data.failed ? "a CIE's augmentation data is cut short" : NULL;
}

const char *usp_dwarf_read_cie(const struct usp_dwarf_section *section, uint64_t offset,
                               struct usp_dwarf_cie *cie)
{
    struct usp_dwarf_record record;
    if (usp_dwarf_read_record(section, offset, &record) || record.kind != USP_DWARF_CIE)
        return "an FDE does not point to a CIE";
    struct usp_cursor *body = &record.body;
    uint8_t version = usp_read_u8(body);
    if (version != 1 && version != 3 && version != 4)
        return "a CIE has an unknown version";
    if (!memchr(body->next, 0, USP_MIN(usp_cursor_left(body), LONGEST_AUGMENTATION)))
        return "a CIE's augmentation string is not terminated";
    const char *letters = usp_read_string(body);

    *cie = (struct usp_dwarf_cie){
        .address_size = section->arch->word_size,
        .initial = {.expressions = section->bytes, .via = USP_VIA_CFI},
    };
    if (usp_starts_with(letters, "eh")) { /* gcc 2 kept a pointer here */
        usp_skip(body, cie->address_size);
        letters += 2;
    }
    if (version == 4) {
        cie->address_size = usp_read_u8(body);
        cie->segment_size = usp_read_u8(body);
    }
    cie->code_alignment = usp_read_uleb(body);
    cie->data_alignment = usp_read_sleb(body);
    uint64_t ra = version == 1 ? usp_read_u8(body) : usp_read_uleb(body);
    if (body->failed)
        return "a CIE is cut short, or has an endless number";
    if (cie->address_size != 4 && cie->address_size != 8)
        return "a CIE has an impossible address size";
    if (ra >= section->arch->register_count)
        return "a CIE keeps the return address in an unknown register";
    cie->initial.ra = (uint8_t)ra;

    const char *damage = read_augmentation(section, letters, body, cie);
    if (damage)
        return damage;
    if (usp_cursor_left(body) > LONGEST_CIE_PROGRAM)
        return "a CIE has more than 4 KB of instructions";
    cie->instructions = *body;
    return usp_dwarf_run_cie(section, cie);
}

const char *usp_dwarf_read_fde(const struct usp_dwarf_section *section,
                               const struct usp_dwarf_record *record,
                               const struct usp_dwarf_cie *cie, struct usp_dwarf_fde *fde)
{
    /* Field by field: a wide copy would wait for the narrow stores that have just made it. */
    struct usp_cursor body = {record->body.base, record->body.next, record->body.end, false};
    usp_skip(&body, cie->segment_size);
    uint64_t start = read_pointer(section, &body, cie->pointer_encoding, cie->address_size, 0);
    uint64_t size = read_format(&body, cie->pointer_encoding, cie->address_size);
    if (body.failed)
        return "an FDE is cut short, or its addresses have an unknown encoding";
    /* A linker marks the FDEs of discarded functions with addresses at the very top, or at 0. */
    bool discarded = start + size < start || (section->is_debug_frame && start == 0);
    fde->addresses = (struct usp_range){start, discarded ? start : start + size};
    if (cie->has_augmentation_data)
        usp_skip(&body, usp_read_uleb(&body));
    fde->instructions = body;
    return body.failed ? "an FDE's augmentation length runs past its end" : NULL;
}
