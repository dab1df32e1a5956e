/* The layouts are those of Linux's include/linux/elfcore.h and fs/binfmt_elf.c. */
#include "input/core/notes.h"

#include "base/alloc.h"
#include "base/cursor.h"

#include <elf.h>

enum {
    NOTE_ALIGNMENT = 4, /* in 64-bit cores too */
    SIGNAL_INFO_SIZE = 3 * sizeof(int32_t),
    IDS_SIZE = 4 * sizeof(int32_t), /* pid, parent, group and session */
    SIGNAL_SET_WORDS = 2,
    TIME_WORDS = 8,
    ARGUMENTS_SIZE = 80,
};

/* struct elf_prstatus */
static bool add_thread(struct usp_core_notes *notes, const struct usp_arch *arch,
                       struct usp_cursor *note)
{
    struct usp_core_thread thread = {0};
    usp_skip(note, SIGNAL_INFO_SIZE);
    thread.signal_number = (uint16_t)usp_read_u32(note); /* and its padding */
    usp_read_array(note, SIGNAL_SET_WORDS, arch->word_size);
    struct usp_cursor ids = usp_cursor_split(note, IDS_SIZE);
    thread.tid = (int32_t)usp_read_u32(&ids);
    usp_read_array(note, TIME_WORDS, arch->word_size);
    thread.registers = usp_read_bytes(note, arch->status_size);
    if (!note->failed)
        arrput(notes->threads, thread);
    return !note->failed;
}

/* struct elf_prpsinfo, which is read from its end, since the size of a uid varies. */
static bool read_process(struct usp_core_notes *notes, struct usp_cursor *note)
{
    usp_skip(note, usp_cursor_left(note) - (IDS_SIZE + USP_CORE_COMM_SIZE + ARGUMENTS_SIZE));
    struct usp_cursor ids = usp_cursor_split(note, IDS_SIZE);
    notes->pid = (int32_t)usp_read_u32(&ids);
    usp_read_into(note, USP_CORE_COMM_SIZE, notes->comm);
    return !note->failed;
}

/* NT_FILE holds a count, the unit of offsets, the ranges with their offsets, and then the paths. */
static bool read_mappings(struct usp_core_notes *notes, size_t word_size, struct usp_cursor *note)
{
    uint64_t count = usp_read_unsigned(note, word_size);
    uint64_t unit = usp_read_unsigned(note, word_size);
    struct usp_cursor table = usp_cursor_over(usp_read_array(note, count, 3 * word_size));
    while (usp_cursor_left(&table)) {
        struct usp_core_mapping mapping;
        mapping.addresses.start = usp_read_unsigned(&table, word_size);
        mapping.addresses.end = usp_read_unsigned(&table, word_size);
        mapping.offset = usp_read_unsigned(&table, word_size) * unit;
        mapping.path = usp_read_string(note);
        if (note->failed)
            break;
        arrput(notes->mappings, mapping);
    }
    return !note->failed;
}

/* struct user_pac_mask, which belongs to the thread of the preceding NT_PRSTATUS. */
static bool read_signature_mask(struct usp_core_notes *notes, struct usp_cursor *note)
{
    usp_read_u64(note); /* the mask for data pointers */
    if (notes->threads)
        arrlast(notes->threads).signature_mask = usp_read_u64(note);
    return !note->failed;
}

static bool read_thread_pointer(struct usp_core_notes *notes, size_t word_size,
                                struct usp_cursor *note)
{
    if (notes->threads)
        arrlast(notes->threads).thread_pointer = usp_read_unsigned(note, word_size);
    return !note->failed;
}

static bool is_named(struct usp_bytes name, const char *owner)
{
    return name.size == strlen(owner) + 1 && !memcmp(name.data, owner, name.size);
}

static bool add_note(struct usp_core_notes *notes, const struct usp_arch *arch,
                     struct usp_bytes name, uint32_t type, struct usp_bytes contents)
{
    struct usp_cursor note = usp_cursor_over(contents);
    if (is_named(name, "LINUX") && type == NT_ARM_PAC_MASK)
        return read_signature_mask(notes, &note);
    if (is_named(name, "LINUX") && type == NT_ARM_TLS)
        return read_thread_pointer(notes, arch->word_size, &note);
    if (!is_named(name, "CORE"))
        return true;
    switch (type) {
    case NT_PRSTATUS:
        return add_thread(notes, arch, &note);
    case NT_PRPSINFO:
        return read_process(notes, &note);
    case NT_FILE:
        return read_mappings(notes, arch->word_size, &note);
    case NT_AUXV:
        notes->auxiliary_vector = contents;
        return true;
    default:
        return true;
    }
}

static struct usp_bytes read_padded(struct usp_cursor *cursor, uint32_t size)
{
    struct usp_bytes bytes = usp_read_bytes(cursor, size);
    usp_skip(cursor, USP_MIN(-size % NOTE_ALIGNMENT, usp_cursor_left(cursor)));
    return bytes;
}

bool usp_core_notes_add(struct usp_core_notes *notes, const struct usp_arch *arch,
                        struct usp_bytes bytes)
{
    bool is_sound = true;
    for (struct usp_cursor cursor = usp_cursor_over(bytes); usp_cursor_left(&cursor);) {
        Elf32_Nhdr header;
        usp_read_into(&cursor, sizeof header, &header);
        struct usp_bytes name = read_padded(&cursor, header.n_namesz);
        struct usp_bytes contents = read_padded(&cursor, header.n_descsz);
        is_sound &= !cursor.failed && add_note(notes, arch, name, header.n_type, contents);
    }
    return is_sound;
}

void usp_core_notes_deinit(struct usp_core_notes *notes)
{
    arrfree(notes->threads);
    arrfree(notes->mappings);
}

uint64_t usp_core_auxiliary(const struct usp_core_notes *notes, const struct usp_arch *arch,
                            uint64_t type)
{
    for (struct usp_cursor cursor = usp_cursor_over(notes->auxiliary_vector);;) {
        uint64_t found = usp_read_unsigned(&cursor, arch->word_size);
        uint64_t value = usp_read_unsigned(&cursor, arch->word_size);
        if (found == type)
            return value;
        if (found == AT_NULL)
            return 0;
    }
}
