#include "input/core/file.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "input/input_zstd.h"
#include "object/elf_machine.h"

#include <gelf.h>
#include <sys/mman.h>

static struct usp_bytes first_bytes(struct usp_bytes bytes, uint64_t offset, uint64_t most)
{
    struct usp_cursor cursor = usp_cursor_at(bytes, offset);
    return usp_read_bytes(&cursor, USP_MIN(most, usp_cursor_left(&cursor)));
}

static void note_damage(struct usp_core_file *core, const char *what)
{
    if (!*core->damage.message)
        usp_fail(&core->damage, "%s", what);
}

/* `note_room` limits the total, so that overlapping segments cannot multiply the work. */
static void add_program_header(struct usp_core_file *core, const GElf_Phdr *header,
                               size_t *note_room)
{
    struct usp_bytes bytes = first_bytes(core->input.bytes, header->p_offset, header->p_filesz);
    if (bytes.size < header->p_filesz)
        note_damage(core, "the core is cut short");
    if (header->p_type == PT_NOTE) {
        bytes = first_bytes(bytes, 0, *note_room);
        *note_room -= bytes.size;
        if (!usp_core_notes_add(&core->notes, core->arch, bytes))
            note_damage(core, "the core's notes are damaged");
    } else if (header->p_type == PT_LOAD && header->p_vaddr + header->p_memsz > header->p_vaddr) {
        struct usp_segment segment = {
            .addresses = {header->p_vaddr, header->p_vaddr + header->p_memsz},
            .offset = header->p_offset,
            .bytes = first_bytes(bytes, 0, header->p_memsz),
            .executable = header->p_flags & PF_X,
        };
        arrput(core->segments, segment);
    }
}

static bool describe(struct usp_core_file *core, Elf *elf, struct usp_error *error)
{
    GElf_Ehdr header;
    if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header))
        return usp_fail(error, "not an ELF core file, plain or compressed with zstd");
    if (header.e_type != ET_CORE)
        return usp_fail(error, "an ELF file, but not a core; a program goes after --exe");
    core->arch = usp_elf_arch(&header, error);
    if (!core->arch)
        return false;
    size_t count = 0;
    size_t note_room = core->input.bytes.size;
    if (elf_getphdrnum(elf, &count) || count < header.e_phnum)
        note_damage(core, "the core is cut short");
    GElf_Phdr program_header;
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &program_header); i++)
        add_program_header(core, &program_header, &note_room);
    USP_SORT_BY_START(core->segments);
    if (core->notes.threads)
        return true;
    return usp_fail(error, "no thread's registers can be read%s%s",
                    *core->damage.message ? ": " : "", core->damage.message);
}

/* Fails if the core is compressed in another format, and names the command that expands it. */
static bool check_compression(struct usp_input *input, struct usp_error *error)
{
    static const struct {
        const char *magic, *name, *command;
    } formats[] = {
        {"\x1f\x8b", "gzip", "zcat"},
        {"\xfd\x37\x7a\x58\x5a", "xz", "xzcat"},
        {"\x04\x22\x4d\x18", "lz4", "lz4cat"},
        {"\x02\x21\x4c\x18", "lz4", "lz4cat"}, /* lz4's legacy frame format */
        {"BZh", "bzip2", "bzcat"},
    };
    for (size_t i = 0; i < USP_COUNT(formats); i++) {
        size_t size = strlen(formats[i].magic);
        struct usp_bytes start = usp_input_peek(input, size);
        if (start.size == size && !memcmp(start.data, formats[i].magic, size))
            return usp_fail(error,
                            "it is compressed with %s; use: %s FILE | unspool stack --core -",
                            formats[i].name, formats[i].command);
    }
    return true;
}

bool usp_core_file_open(struct usp_core_file *core, const char *path, struct usp_error *error)
{
    *core = (struct usp_core_file){0};
    struct usp_input *input = &core->input;
    if (!usp_input_open(input, path, error))
        return false;
    if (!usp_input_peek(input, 1).size)
        return usp_fail(error, "the file is empty; see ulimit -c");
    if (usp_input_is_zstd(input) && !usp_input_expand_zstd(input, &core->damage))
        return usp_fail(error, "%s", core->damage.message);
    if (!check_compression(input, error) || !usp_input_make_mapped(input, error))
        return false;
    /* A walk needs a page or two of each stack, and readahead would fetch megabytes. */
    madvise((void *)input->bytes.data, input->bytes.size, MADV_RANDOM);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)input->bytes.data, input->bytes.size);
    bool is_usable = describe(core, elf, error);
    elf_end(elf);
    return is_usable;
}

void usp_core_file_close(struct usp_core_file *core)
{
    usp_core_notes_deinit(&core->notes);
    arrfree(core->segments);
    usp_input_close(&core->input);
}

const struct usp_segment *usp_core_segment(const struct usp_core_file *core, uint64_t address)
{
    const struct usp_segment *segment = USP_FLOOR(core->segments, address);
    return segment && address < segment->addresses.end ? segment : NULL;
}

struct usp_bytes usp_core_bytes_at(const struct usp_core_file *core, uint64_t address)
{
    const struct usp_segment *segment = usp_core_segment(core, address);
    return segment ? usp_bytes_from(segment->bytes, address - segment->addresses.start)
                   : (struct usp_bytes){0};
}

size_t usp_core_read(const struct usp_core_file *core, uint64_t address, size_t size, void *out)
{
    size_t done = 0;
    while (done < size) {
        struct usp_bytes part =
            first_bytes(usp_core_bytes_at(core, address + done), 0, size - done);
        if (!part.size)
            break;
        memcpy((uint8_t *)out + done, part.data, part.size);
        done += part.size;
    }
    return done;
}

struct usp_object *usp_core_image_at(const struct usp_core_file *core, uint64_t address,
                                     size_t most, const char *name)
{
    struct usp_bytes bytes = first_bytes(usp_core_bytes_at(core, address), 0, most);
    if (bytes.size < SELFMAG || memcmp(bytes.data, ELFMAG, SELFMAG) != 0)
        return NULL;
    void *copy = memcpy(usp_realloc(NULL, bytes.size), bytes.data, bytes.size);
    return usp_object_from_memory(name, copy, bytes.size, NULL);
}
