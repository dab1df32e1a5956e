#include "cfi/eh_frame_index.h"

enum {
    VERSION = 1,
    USUAL_ENCODING = USP_PE_DATAREL | USP_PE_SDATA4,
};

uint64_t usp_eh_frame_index_read(struct usp_dwarf_section *header, struct usp_eh_frame_index *index)
{
    *index = (struct usp_eh_frame_index){.address = header->address};
    header->data_base = header->address;
    struct usp_cursor cursor = usp_cursor_over(header->bytes);
    if (!header->address || usp_read_u8(&cursor) != VERSION)
        return 0;
    uint8_t address_encoding = usp_read_u8(&cursor);
    uint8_t count_encoding = usp_read_u8(&cursor);
    uint8_t entry_encoding = usp_read_u8(&cursor);
    uint8_t word_size = header->arch->word_size;
    uint64_t address = usp_dwarf_read_pointer(header, &cursor, address_encoding, word_size, 0);
    if (cursor.failed)
        return 0;
    uint64_t count = usp_dwarf_read_pointer(header, &cursor, count_encoding, word_size, 0);
    index->entries = usp_read_array(&cursor, count, sizeof(struct usp_eh_frame_entry));
    index->size = usp_cursor_offset(&cursor);
    if (entry_encoding == USUAL_ENCODING)
        index->count = index->entries.size / sizeof(struct usp_eh_frame_entry);
    return address;
}

size_t usp_eh_frame_index_count_up_to(const struct usp_eh_frame_index *index, uint64_t address)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (usp_eh_frame_index_start(index, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
