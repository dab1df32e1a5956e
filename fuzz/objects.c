/* Executables and libraries: their tables, walks through their code, and their names. */
#include "agreement.h"
#include "fuzz.h"

#include "runtime/go/layout.h"
#include "symbol/demangle.h"
#include "symbol/disassembler.h"
#include "symbol/symbolizer.h"
#include "walk/walker.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    PLACES = 12,
    STACK_WORDS = 64,
    STACK = 0x70000000,
    LOAD_ADDRESS = 0x400000,
    LONGEST_CALL = 8,
    DISASSEMBLED_SIZE = 64,
};

static const char path[] = "/input";

static struct usp_object *open_object(struct usp_bytes input)
{
    static const struct usp_arch *const parts[] = {NULL, &usp_arch_x86_64, &usp_arch_aarch64};
    struct usp_object *object = NULL;
    for (size_t i = 0; !object && i < USP_COUNT(parts); i++) {
        void *copy = memcpy(usp_realloc(NULL, input.size), input.data, input.size);
        object = usp_object_part_from_memory(path, copy, input.size,
                                             parts[i ? 1 + (i + input.size) % 2 : 0], NULL);
    }
    return object;
}

/* Checks its table, and picks some addresses in its functions. */
static void tabulate(const struct usp_object *object, bool analyses, uint64_t places[PLACES])
{
    struct usp_unwind_source source = {
        .object = object, .root = fuzz_fixtures(), .path = path, .records_only = !analyses};
    struct usp_unwind_info *info = usp_unwind_info_create(&source);
    struct usp_function *functions = usp_unwind_info_list(info, &(struct usp_damage){0});
    fuzz_check_table(object, info, functions);
    for (size_t i = 0; i < PLACES; i++) {
        struct usp_range range = arrlenu(functions) ? functions[i % arrlenu(functions)].addresses
                                                    : (struct usp_range){0, object->image.size};
        places[i] = range.start + fuzz_mix(i) % (range.end - range.start ?: 1);
    }
    arrfree(functions);
    usp_unwind_info_destroy(info);
}

/* Where the file's address lies, if the file is mapped whole. */
static uint64_t loaded(const struct usp_object *object, uint64_t address)
{
    const struct usp_segment *segment = usp_object_segment(object, address);
    return LOAD_ADDRESS + (segment ? address - segment->addresses.start + segment->offset : 0);
}

/* The first address from there on that a call returns to, if one is near. */
static uint64_t after_call(const struct usp_snapshot *snapshot, uint64_t address)
{
    for (unsigned i = 0; i < LONGEST_CALL; i++) {
        struct usp_instruction instruction = usp_snapshot_instruction(snapshot, address);
        address += instruction.length;
        if (instruction.flow == USP_FLOW_CALL)
            break;
    }
    return address;
}

/* On a stack that holds return addresses and pointers into itself. Takes over the object. */
static void walk_from_each(struct usp_object *object, const uint64_t places[PLACES])
{
    static struct usp_walker *walker;
    static struct usp_stack stack;
    walker = walker ?: usp_walker_create();
    const struct usp_arch *arch = object->arch;
    struct usp_module_cache *cache = usp_module_cache_create(&(struct usp_module_finder){0});
    struct usp_module *module = usp_module_cache_adopt(
        cache, &(struct usp_module_identity){.path = path}, fuzz_fixtures(), object, NULL);
    struct usp_space space = {0};
    usp_space_map(
        &space, (struct usp_mapping){{LOAD_ADDRESS, LOAD_ADDRESS + object->image.size}, 0, module});
    uint8_t bytes[STACK_WORDS * sizeof(uint64_t)];
    struct usp_snapshot snapshot = {
        .arch = arch,
        .space = &space,
        .memory = {.stack_address = STACK, .stack = {bytes, STACK_WORDS * arch->word_size}}};
    uint64_t word = 0;
    for (size_t i = 0; i < STACK_WORDS; i++) {
        word = fuzz_mix(i) % 4 ? after_call(&snapshot, loaded(object, places[i % PLACES]))
                               : STACK + (i + 2 + i % 5) * arch->word_size;
        memcpy(bytes + i * arch->word_size, &word, arch->word_size);
    }
    for (size_t i = 0; i < PLACES; i++) {
        struct usp_registers *registers = &snapshot.registers;
        for (unsigned number = 0; number < arch->register_count; number++)
            usp_register_set(registers, number,
                             number == arch->link_register
                                 ? word
                                 : STACK + (i + (number == arch->sp ? 0 : number % 7)) *
                                               arch->word_size);
        registers->pc = loaded(object, places[i]);
        registers->mode = arch->mode_bit ? i % 3 : USP_MODE_UNKNOWN;
        usp_register_set(registers, arch->pc, registers->pc);
        snapshot.in_system_call = i % 5 == 0;
        stack.count = 0;
        usp_walk(walker, &snapshot, &stack);
        FUZZ_CHECK(stack.count > 0 && stack.end != USP_END_NOT_YET);
    }
    usp_space_deinit(&space);
    usp_module_cache_destroy(cache);
}

static void check_instruction(void *next, const struct usp_disassembled *instruction)
{
    FUZZ_CHECK(instruction->addresses.start == *(uint64_t *)next && *instruction->text);
    *(uint64_t *)next = instruction->addresses.end;
}

static void name_each(const struct usp_object *object, const uint64_t places[PLACES])
{
    struct usp_symbolizer *symbolizer = usp_symbolizer_create(
        object, &(struct usp_symbolizer_options){fuzz_fixtures(), path, .lines = true});
    struct usp_disassembler *disassembler = usp_disassembler_create(object, NULL);
    for (size_t i = 0; i < PLACES; i++) {
        struct usp_symbol symbols[USP_MAX_INLINED];
        struct usp_md5 md5;
        for (size_t count = usp_symbolize(symbolizer, places[i], symbols); count--;) {
            free(usp_format("%s %s", symbols[count].function ?: "", symbols[count].file ?: ""));
            usp_symbolizer_checksum(symbolizer, places[i], symbols[count].file ?: "", &md5);
        }
        uint64_t next = places[i];
        if (disassembler)
            usp_disassemble(disassembler, (struct usp_range){next, next + DISASSEMBLED_SIZE},
                            check_instruction, &next);
    }
    usp_disassembler_destroy(disassembler);
    usp_symbolizer_destroy(symbolizer);
}

static void read_go_layout(const struct usp_object *object)
{
    struct usp_pclntab *table = usp_pclntab_open(object);
    struct usp_go_layout layout;
    if (table)
        usp_go_layout_read(object, table, &layout);
    usp_pclntab_close(table);
}

static void try_object(struct usp_bytes input, bool analyses, bool names)
{
    struct usp_object *object = open_object(input);
    uint64_t places[PLACES];
    if (!object)
        return;
    tabulate(object, analyses, places);
    if (names) {
        name_each(object, places);
        read_go_layout(object);
    }
    walk_from_each(object, places);
}

void fuzz_records(struct usp_bytes input)
{
    try_object(input, false, false);
}

void fuzz_code(struct usp_bytes input)
{
    try_object(input, true, true);
}

void fuzz_names(struct usp_bytes input)
{
    try_object(input, false, true);
}

/* The seeds name input.dwp as their .dwo file and as their supplement too. */
void fuzz_split_dwarf(struct usp_bytes input)
{
    struct usp_object *object = open_object(input);
    if (!object)
        return;
    USP_AUTO_FREE char *companion = usp_format("%s%s.dwp", fuzz_fixtures(), path);
    unlink(companion);
    int fd = open(companion, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    FUZZ_CHECK(write(fd, input.data, input.size) == (ssize_t)input.size);
    close(fd);
    uint64_t places[PLACES];
    tabulate(object, false, places);
    name_each(object, places);
    usp_object_destroy(object);
}

void fuzz_demangle(struct usp_bytes input)
{
    struct usp_arena arena = {0};
    const char *name = usp_arena_string(&arena, (const char *)input.data, input.size);
    FUZZ_CHECK(strlen(usp_readable_name(name, &arena)) <= USP_MAX(input.size, USP_LONGEST_NAME));
    FUZZ_CHECK(strlen(usp_readable_ada_name(name, &arena)) <=
               USP_MAX(input.size, USP_LONGEST_NAME));
    usp_arena_deinit(&arena);
}
