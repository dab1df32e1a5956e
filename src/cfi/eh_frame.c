/* .eh_frame, through the sorted table of .eh_frame_hdr where that is there and sound. */
#include "base/alloc.h"
#include "cfi/dwarf_frames.h"
#include "cfi/eh_frame_index.h"

#include <elf.h>

enum {
    LARGEST_INDEX_HEADER = 64,
    MOST_ENTRIES_PASSED = 64 /* empty or damaged ones in a row */
};

struct eh_frame {
    struct usp_dwarf_frames frames;
    struct usp_eh_frame_index index; /* with a count of 0 if the section must be read through */
};

USP_INLINE uint64_t start_at(const struct eh_frame *eh_frame, size_t i)
{
    return usp_eh_frame_index_start(&eh_frame->index, i);
}

USP_INLINE uint64_t record_at(const struct eh_frame *eh_frame, size_t i)
{
    return usp_eh_frame_index_fde(&eh_frame->index, i) - eh_frame->frames.section.address;
}

/* Reads .eh_frame_hdr, and returns the address that it gives for .eh_frame, or 0. */
static uint64_t read_index(struct eh_frame *eh_frame, const struct usp_object *object)
{
    struct usp_dwarf_section header = eh_frame->frames.section;
    header.address = object->eh_frame_index;
    header.bytes = usp_object_bytes_at(object, header.address);
    if (!header.address || !usp_object_fetch_at(object, header.address, LARGEST_INDEX_HEADER).size)
        return 0;
    uint64_t address = usp_eh_frame_index_read(&header, &eh_frame->index);
    header.bytes =
        usp_object_fetch_at(object, header.address, eh_frame->index.size + sizeof(uint64_t));
    if (!header.bytes.size)
        eh_frame->index.count = 0;
    const struct usp_section *section = usp_object_section(object, ".eh_frame_hdr");
    struct usp_cursor rest = usp_cursor_at(header.bytes, eh_frame->index.size);
    /* More entries than it counts. But lld leaves zeroes in place of duplicates that it drops. */
    if (section && eh_frame->index.size < section->bytes.size && usp_read_u64(&rest) != 0)
        eh_frame->index.count = 0;
    return address;
}

static bool index_is_sound(const struct eh_frame *eh_frame)
{
    bool sound = true;
    uint64_t previous = 0;
    for (size_t i = 0; i < eh_frame->index.count; i++) {
        uint64_t start = start_at(eh_frame, i);
        sound &= start >= previous && record_at(eh_frame, i) < eh_frame->frames.section.bytes.size;
        previous = start;
    }
    return sound;
}

/* A static program can lack both the index and section headers. Its first CIE gives it away. */
static uint64_t search_for_section(const struct usp_dwarf_section *blank)
{
    static const char cie_after_length[] = "\0\0\0\0\1zR";
    enum {
        LENGTH_SIZE = 4,
        MOST_TRIES = 16
    };
    struct usp_bytes wanted = {(const uint8_t *)cie_after_length, sizeof cie_after_length};
    unsigned tries = 0;
    USP_EACH (segment, blank->object->segments) {
        for (size_t offset = LENGTH_SIZE;
             tries < MOST_TRIES &&
             usp_object_search(blank->object, segment->bytes, wanted, &offset);
             offset++) {
            tries++;
            struct usp_dwarf_frames trial = {.section = *blank};
            trial.section.address = segment->addresses.start + offset - LENGTH_SIZE;
            trial.section.bytes = usp_object_bytes_at(blank->object, trial.section.address);
            struct usp_dwarf_record cie;
            bool found = !usp_dwarf_read_record(&trial.section, 0, &cie) &&
                         usp_dwarf_frames_plausible(&trial, cie.next_offset);
            usp_dwarf_frames_deinit(&trial);
            if (found)
                return trial.section.address;
        }
    }
    return 0;
}

static uint64_t address_of_section(const struct usp_object *object, const char *name)
{
    const struct usp_section *section = usp_object_section(object, name);
    return section ? section->addresses.start : 0;
}

static void *open_eh_frame(const struct usp_unwind_source *source)
{
    const struct usp_object *object = source->object;
    struct eh_frame eh_frame = {.frames.name =
                                    object->macho ? "__eh_frame" : usp_format_eh_frame.name};
    struct usp_dwarf_section *section = &eh_frame.frames.section;
    *section = (struct usp_dwarf_section){
        .arch = object->arch, .object = object, .text_base = address_of_section(object, ".text")};
    if (!usp_object_dynamic(object, DT_PLTGOT, &section->data_base))
        section->data_base = address_of_section(object, ".got");

    uint64_t address = read_index(&eh_frame, object);
    const struct usp_section *header = usp_object_section(object, eh_frame.frames.name);
    if (header) {
        section->address = header->addresses.start;
        section->bytes = header->bytes;
    } else if (address || (!object->sections && (address = search_for_section(section)))) {
        section->address = address;
        section->bytes = usp_object_bytes_at(object, address);
        eh_frame.frames.open_ended = true;
    }
    if (!section->bytes.size)
        return NULL;
    if (!index_is_sound(&eh_frame))
        eh_frame.index.count = 0;
    return usp_try_copy(&eh_frame, sizeof eh_frame);
}

static void close_eh_frame(void *state)
{
    usp_dwarf_frames_deinit(state);
    free(state);
}

/* The addresses of entry `i`'s FDE. False if that is damaged, or disagrees with the entry. */
static bool fde_addresses(struct eh_frame *eh_frame, size_t i, struct usp_range *addresses)
{
    struct usp_dwarf_fde fde;
    usp_dwarf_frames_fde(&eh_frame->frames, record_at(eh_frame, i), &fde, NULL);
    *addresses = fde.addresses;
    return fde.addresses.start == start_at(eh_frame, i);
}

static bool is_real_function(struct eh_frame *eh_frame, size_t i, struct usp_range *addresses)
{
    return fde_addresses(eh_frame, i, addresses) && addresses->start < addresses->end;
}

/* Only a real function cuts short the one before: a wrong or empty entry may point into it. */
static uint64_t end_of_function(struct eh_frame *eh_frame, size_t i, uint64_t fde_end)
{
    struct usp_range other;
    for (size_t j = i + 1; j < eh_frame->index.count && start_at(eh_frame, j) < fde_end; j++)
        if (j - i == MOST_ENTRIES_PASSED || is_real_function(eh_frame, j, &other))
            return start_at(eh_frame, j);
    return fde_end;
}

/* An entry that its FDE does not bear out reaches as far as it might, between its neighbours. */
static struct usp_range damaged_addresses(struct eh_frame *eh_frame, size_t i)
{
    uint64_t start = start_at(eh_frame, i);
    uint64_t end = i + 1 < eh_frame->index.count ? start_at(eh_frame, i + 1) : start + 1;
    struct usp_range other;
    for (size_t j = i; j-- > 0 && i - j < MOST_ENTRIES_PASSED;) {
        if (is_real_function(eh_frame, j, &other)) {
            start = USP_MAX(start, end_of_function(eh_frame, j, other.end));
            break;
        }
    }
    return (struct usp_range){start, USP_MAX(start, end)};
}

static struct usp_function indexed_function(struct eh_frame *eh_frame, size_t i)
{
    struct usp_function function = {.record = record_at(eh_frame, i)};
    if (fde_addresses(eh_frame, i, &function.addresses))
        function.addresses.end = end_of_function(eh_frame, i, function.addresses.end);
    else
        function.addresses = damaged_addresses(eh_frame, i);
    return function;
}

static bool find_in_eh_frame(void *state, uint64_t address, struct usp_function *function)
{
    struct eh_frame *eh_frame = state;
    if (!eh_frame->index.count)
        return usp_dwarf_frames_find(state, address, function);
    size_t next = usp_eh_frame_index_count_up_to(&eh_frame->index, address);
    uint64_t limit = next < eh_frame->index.count ? start_at(eh_frame, next) : UINT64_MAX;
    struct usp_range gap = {function->addresses.start, USP_MIN(function->addresses.end, limit)};
    for (size_t i = next; i > 0 && next - i < MOST_ENTRIES_PASSED; i--) {
        *function = indexed_function(eh_frame, i - 1);
        if (usp_range_holds(function->addresses, address))
            return true;
        if (function->addresses.start < function->addresses.end &&
            function->addresses.end <= address) {
            gap.start = USP_MAX(gap.start, function->addresses.end);
            break;
        }
    }
    function->addresses = gap;
    return false;
}

static void list_eh_frame(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    struct eh_frame *eh_frame = state;
    if (!eh_frame->index.count)
        return usp_dwarf_frames_list(state, functions, damage);
    struct usp_function *listed = USP_TRY_EXTEND(*functions, eh_frame->index.count);
    for (size_t i = 0; listed && i < eh_frame->index.count; i++)
        listed[i] = indexed_function(eh_frame, i);
    usp_functions_sort(*functions);
}

const struct usp_format usp_format_eh_frame = {
    .name = ".eh_frame",
    .open = open_eh_frame,
    .close = close_eh_frame,
    .memory = usp_dwarf_frames_memory,
    .find = find_in_eh_frame,
    .list = list_eh_frame,
    .rows = usp_dwarf_frames_rows,
};
