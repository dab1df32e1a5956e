#include "symbol/dwarf/forms.h"

#include "symbol/dwarf/constants.h"

enum {
    ADDRESS_SIZED = USP_DWARF_UNKNOWN + 1,
    OFFSET_SIZED
};

static const struct usp_dwarf_form forms[] = {
    [0] = {USP_DWARF_UNKNOWN, USP_DWARF_ABSENT},
    [DW_FORM_addr] = {ADDRESS_SIZED, USP_DWARF_ADDRESS},
    [DW_FORM_addr + 1] = {USP_DWARF_UNKNOWN, USP_DWARF_ABSENT},
    [DW_FORM_block2] = {USP_DWARF_BLOCK2, USP_DWARF_ABSENT},
    [DW_FORM_block4] = {USP_DWARF_BLOCK4, USP_DWARF_ABSENT},
    [DW_FORM_data2] = {2, USP_DWARF_CONSTANT},
    [DW_FORM_data4] = {4, USP_DWARF_CONSTANT},
    [DW_FORM_data8] = {8, USP_DWARF_CONSTANT},
    [DW_FORM_string] = {USP_DWARF_TERMINATED, USP_DWARF_STRING},
    [DW_FORM_block] = {USP_DWARF_BLOCK, USP_DWARF_ABSENT},
    [DW_FORM_block1] = {USP_DWARF_BLOCK1, USP_DWARF_ABSENT},
    [DW_FORM_data1] = {1, USP_DWARF_CONSTANT},
    [DW_FORM_flag] = {1, USP_DWARF_ABSENT},
    [DW_FORM_sdata] = {USP_DWARF_SLEB, USP_DWARF_CONSTANT},
    [DW_FORM_strp] = {OFFSET_SIZED, USP_DWARF_STRING_OFFSET},
    [DW_FORM_udata] = {USP_DWARF_ULEB, USP_DWARF_CONSTANT},
    [DW_FORM_ref_addr] = {OFFSET_SIZED, USP_DWARF_FILE_REFERENCE},
    [DW_FORM_ref1] = {1, USP_DWARF_UNIT_REFERENCE},
    [DW_FORM_ref2] = {2, USP_DWARF_UNIT_REFERENCE},
    [DW_FORM_ref4] = {4, USP_DWARF_UNIT_REFERENCE},
    [DW_FORM_ref8] = {8, USP_DWARF_UNIT_REFERENCE},
    [DW_FORM_ref_udata] = {USP_DWARF_ULEB, USP_DWARF_UNIT_REFERENCE},
    [DW_FORM_indirect] = {USP_DWARF_INDIRECT, USP_DWARF_ABSENT},
    [DW_FORM_sec_offset] = {OFFSET_SIZED, USP_DWARF_CONSTANT},
    [DW_FORM_exprloc] = {USP_DWARF_BLOCK, USP_DWARF_ABSENT},
    [DW_FORM_flag_present] = {0, USP_DWARF_ABSENT},
    [DW_FORM_strx] = {USP_DWARF_ULEB, USP_DWARF_STRING_INDEX},
    [DW_FORM_addrx] = {USP_DWARF_ULEB, USP_DWARF_ADDRESS_INDEX},
    [DW_FORM_ref_sup4] = {4, USP_DWARF_SUPPLEMENT_REFERENCE},
    [DW_FORM_strp_sup] = {OFFSET_SIZED, USP_DWARF_SUPPLEMENT_STRING_OFFSET},
    [DW_FORM_data16] = {16, USP_DWARF_ABSENT},
    [DW_FORM_line_strp] = {OFFSET_SIZED, USP_DWARF_LINE_STRING_OFFSET},
    [DW_FORM_ref_sig8] = {8, USP_DWARF_ABSENT},
    [DW_FORM_implicit_const] = {USP_DWARF_IMPLICIT, USP_DWARF_CONSTANT},
    [DW_FORM_loclistx] = {USP_DWARF_ULEB, USP_DWARF_ABSENT},
    [DW_FORM_rnglistx] = {USP_DWARF_ULEB, USP_DWARF_RANGES_INDEX},
    [DW_FORM_ref_sup8] = {8, USP_DWARF_SUPPLEMENT_REFERENCE},
    [DW_FORM_strx1] = {1, USP_DWARF_STRING_INDEX},
    [DW_FORM_strx2] = {2, USP_DWARF_STRING_INDEX},
    [DW_FORM_strx3] = {3, USP_DWARF_STRING_INDEX},
    [DW_FORM_strx4] = {4, USP_DWARF_STRING_INDEX},
    [DW_FORM_addrx1] = {1, USP_DWARF_ADDRESS_INDEX},
    [DW_FORM_addrx2] = {2, USP_DWARF_ADDRESS_INDEX},
    [DW_FORM_addrx3] = {3, USP_DWARF_ADDRESS_INDEX},
    [DW_FORM_addrx4] = {4, USP_DWARF_ADDRESS_INDEX},
};

struct usp_dwarf_form usp_dwarf_form(struct usp_dwarf_format format, uint64_t form)
{
    switch (form) {
    case DW_FORM_GNU_addr_index:
        return forms[DW_FORM_addrx];
    case DW_FORM_GNU_str_index:
        return forms[DW_FORM_strx];
    case DW_FORM_GNU_ref_alt:
        return (struct usp_dwarf_form){format.offset_size, USP_DWARF_SUPPLEMENT_REFERENCE};
    case DW_FORM_GNU_strp_alt:
        return (struct usp_dwarf_form){format.offset_size, USP_DWARF_SUPPLEMENT_STRING_OFFSET};
    case DW_FORM_LLVM_addrx_offset:
        return (struct usp_dwarf_form){USP_DWARF_INDEX_AND_OFFSET,
                                       USP_DWARF_ADDRESS_INDEX_AND_OFFSET};
    default:
        break;
    }
    struct usp_dwarf_form found = forms[form < USP_COUNT(forms) ? form : 0];
    if (found.encoding == ADDRESS_SIZED || (form == DW_FORM_ref_addr && format.version == 2))
        found.encoding = format.address_size;
    else if (found.encoding == OFFSET_SIZED)
        found.encoding = format.offset_size;
    return found;
}

struct usp_cursor usp_dwarf_split_table(struct usp_cursor *cursor, uint8_t *offset_size)
{
    uint32_t length = usp_read_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return usp_cursor_split(cursor, length == UINT32_MAX ? usp_read_u64(cursor) : length);
}

uint64_t usp_dwarf_read_rare(struct usp_cursor *cursor, uint8_t encoding)
{
    switch (encoding) {
    case 3:
        return usp_read_unsigned(cursor, 3);
    case 16:
        usp_skip(cursor, 16);
        return 0;
    case USP_DWARF_SLEB:
        return (uint64_t)usp_read_sleb(cursor);
    case USP_DWARF_TERMINATED:
        return (uintptr_t)usp_read_string(cursor);
    case USP_DWARF_BLOCK1:
        usp_skip(cursor, usp_read_u8(cursor));
        return 0;
    case USP_DWARF_BLOCK2:
        usp_skip(cursor, usp_read_u16(cursor));
        return 0;
    case USP_DWARF_BLOCK4:
        usp_skip(cursor, usp_read_u32(cursor));
        return 0;
    case USP_DWARF_INDEX_AND_OFFSET: {
        uint64_t index = usp_read_uleb(cursor);
        return index << 32 | usp_read_u32(cursor);
    }
    default:
        usp_cursor_fail(cursor);
        return 0;
    }
}
