/*
 * usage: starve_library SCENARIO [SYSROOT PATH]
 * Takes libunspool through its calls under starve.h. Prints the number of allocations, and the
 * methods of the file's rows.
 *   rows    asks for rows and walks all over a small file, and lists its rows
 *   few     asks at only a few of a file's recorded rows
 *   cache   loads, maps and releases the file, and modules of other kinds
 *   self    starts the unwinding of this process
 *   pieces  fails nothing, but holds the answers for a file that is read in pieces to a copy's
 */
#include "starve.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/unspool.h>

enum {
    BASE = 0x10000000,
    FILE_SPAN = 64 << 20,
    STACK = 0x7f000000,
    STACK_WORDS = 256,
    REGISTERS = 33,
    MOST_ADDRESSES = 1 << 20,
};

struct subject {
    const char *path;
    struct usp_load_options options;
    struct usp_cache_options cache_options;
    int machine;
    size_t asked_count;
    bool lists_rows;
    uint64_t bias; /* from the file's addresses to those where it is mapped */
    uint64_t *addresses;
    size_t address_count;
    size_t stride;
    uint32_t methods; /* a bit for each */
};

static void note_recovery(const struct usp_recovery *recovery)
{
    STARVE_NOTE(recovery->kind);
    STARVE_NOTE(recovery->number);
    STARVE_NOTE(recovery->offset);
    starve_note(recovery->expression, recovery->expression_size);
}

static int note_row(void *context, const struct usp_unwind_row *row)
{
    (void)context;
    STARVE_NOTE(row->start);
    STARVE_NOTE(row->end);
    STARVE_NOTE(row->method);
    STARVE_NOTE(row->flags);
    note_recovery(&row->cfa);
    note_recovery(&row->stack_pointer);
    note_recovery(&row->frame_pointer);
    note_recovery(&row->return_address);
    return 0;
}

static void note_module(const struct usp_module *module)
{
    struct usp_module_info info = {.struct_size = sizeof info};
    STARVED(usp_module_describe(module, &info));
    starve_note_text(info.path);
    starve_note_text(info.problem);
    starve_note(info.build_id, info.build_id_size);
    STARVE_NOTE(info.machine);
}

static void note_result(const struct usp_unwind_result *result)
{
    STARVE_NOTE(result->stop);
    STARVE_NOTE(result->frame_count);
    starve_note(result->addresses, result->frame_count * sizeof *result->addresses);
    starve_note(result->methods, result->frame_count);
}

/* The stack is full of the file's addresses, some of which follow calls, so walks go on a while. */
static void walk_from(const struct subject *subject, size_t index, struct usp_unwinder *unwinder,
                      const struct usp_address_space *space)
{
    bool is_wide =
        subject->machine == USP_MACHINE_X86_64 || subject->machine == USP_MACHINE_AARCH64;
    int abi = is_wide ? USP_ABI_64 : USP_ABI_32;
    size_t word = is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
    uint8_t stack[STACK_WORDS * sizeof(uint64_t)];
    for (size_t i = 0; i < STACK_WORDS; i++) {
        uint64_t address =
            subject->addresses[(index + i % 7) % subject->address_count] + subject->bias;
        memcpy(stack + i * word, &address, word);
    }
    uint64_t registers[REGISTERS];
    for (size_t i = 0; i < REGISTERS; i++)
        registers[i] = STACK + 16 * word;
    uint64_t pc = subject->addresses[index] + subject->bias;
    struct usp_unwind_result result = {.struct_size = sizeof result};
    struct usp_dwarf_state dwarf = {.struct_size = sizeof dwarf,
                                    .machine = subject->machine,
                                    .abi = abi,
                                    .pc = pc,
                                    .registers = registers,
                                    .register_count = REGISTERS,
                                    .stack_address = STACK,
                                    .stack = stack,
                                    .stack_size = STACK_WORDS * word};
    struct usp_perf_state perf = {.struct_size = sizeof perf,
                                  .machine = subject->machine,
                                  .abi = abi,
                                  .registers = registers,
                                  .register_count = REGISTERS,
                                  .stack = stack,
                                  .stack_size = STACK_WORDS * word};
    if (index % 5 == 0) /* so that the frame pointer has to be worked out */
        dwarf.known_registers = UINT64_C(1)
                                << (usp_machine_sp_dwarf_number(subject->machine, abi) & 63);
    bool is_for_perf = index / subject->stride % 2;
    if (index / subject->stride % 4 == 1) {
        perf.flags = USP_UNWIND_EXACT_IP;
        perf.sample_ip = subject->addresses[index - 1] + subject->bias;
    }
    if (is_for_perf)
        registers[usp_machine_pc_index(subject->machine, abi, 0) % REGISTERS] = pc;
    if (STARVED(is_for_perf ? usp_unwind_perf(unwinder, space, &perf, &result)
                            : usp_unwind_dwarf(unwinder, space, &dwarf, &result)))
        errx(2, "a walk was refused");
    note_result(&result);
}

static void ask_for_row(const struct usp_module *module, uint64_t address)
{
    struct usp_unwind_row row = {.struct_size = sizeof row};
    struct usp_recovery recovery;
    if (STARVED(usp_module_find_row(module, address, &row)) == USP_OK)
        note_row(NULL, &row);
    if (STARVED(usp_module_find_recovery(module, address, 3, &recovery)) == USP_OK)
        note_recovery(&recovery);
}

static void use_rows(void *context)
{
    const struct subject *subject = context;
    struct usp_cache *cache;
    struct usp_module *module;
    struct usp_address_space *space;
    struct usp_unwinder *unwinder;
    STARVED(usp_cache_create(&subject->cache_options, &cache));
    STARVED(usp_cache_load_file(cache, subject->path, &subject->options, &module));
    STARVED(usp_address_space_create(&space));
    STARVED(usp_unwinder_create(&unwinder));
    STARVED(usp_address_space_map(space, BASE, FILE_SPAN, 0, module));
    /* Either may be the first to need something. The second round shows what the first has kept. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0, turn = round; i < subject->address_count; i += subject->stride, turn++) {
            if (turn % 3)
                walk_from(subject, i, unwinder, space);
            ask_for_row(module, subject->addresses[i]);
        }
    }
    if (subject->lists_rows)
        STARVED(usp_module_each_row(module, USP_EACH_ROW_DERIVED, note_row, NULL));
    usp_unwinder_destroy(unwinder);
    usp_address_space_destroy(space);
    usp_cache_destroy(cache);
}

static void note_mappings(const struct usp_address_space *space)
{
    for (uint64_t address = BASE; address < BASE + 0x20000; address += 0x800) {
        struct usp_address_info info = {.struct_size = sizeof info};
        if (STARVED(usp_address_space_locate(space, address, &info)) == USP_OK) {
            STARVE_NOTE(info.file_address);
            note_module(info.module);
        }
    }
}

static struct usp_module *load_bytes(struct usp_cache *cache, const struct subject *subject)
{
    static uint8_t image[1 << 20];
    static size_t size;
    if (!size) {
        char path[4096];
        snprintf(path, sizeof path, "%s%s", subject->options.sysroot, subject->path);
        FILE *file = fopen(path, "rb");
        if (!file)
            err(2, "%s", path);
        size = fread(image, 1, sizeof image, file);
        fclose(file);
    }
    struct usp_module *module;
    STARVED(usp_cache_load_bytes(cache, "[vdso]", image, size, NULL, &module));
    return module;
}

static void use_cache(void *context)
{
    enum {
        KINDS = 6,
        MODULES = 20 /* enough for the cache's table to grow */
    };
    const struct subject *subject = context;
    struct usp_cache *cache;
    struct usp_module *modules[MODULES];
    struct usp_load_options other = subject->options;
    other.build_id = "another";
    other.build_id_size = 7;
    STARVED(usp_cache_create(NULL, &cache));
    STARVED(usp_cache_load_file(cache, subject->path, &subject->options, &modules[0]));
    STARVED(usp_cache_load_file(cache, subject->path, &other, &modules[1]));
    STARVED(usp_cache_load_file(cache, "/missing", &subject->options, &modules[2]));
    STARVED(usp_cache_load_bytes(cache, "junk", "junk", 4, NULL, &modules[3]));
    modules[4] = load_bytes(cache, subject);
    modules[5] = load_bytes(cache, subject);
    for (int i = KINDS; i < MODULES; i++) {
        const char name[] = {'[', (char)('a' + i), ']', 0};
        STARVED(usp_cache_load_file(cache, name, NULL, &modules[i]));
    }

    struct usp_address_space *space, *copy;
    STARVED(usp_address_space_create(&space));
    STARVED(usp_cache_trim(cache, 0));
    for (size_t i = 0; i < MODULES; i++)
        STARVED(usp_address_space_map(space, BASE + i * 0x1000, 0x10000, 0, modules[i]));
    STARVED(usp_address_space_copy(space, &copy));
    STARVED(usp_address_space_unmap(copy, BASE + 0x15000, 0x1000));
    STARVED(usp_address_space_map(space, BASE + 0x15000, 0x1000, 0, modules[0]));
    note_mappings(space);
    note_mappings(copy);
    usp_address_space_destroy(space);
    usp_address_space_destroy(copy);

    struct usp_module *again;
    STARVED(usp_cache_trim(cache, 0));
    ask_for_row(modules[0], subject->addresses[0]);
    ask_for_row(modules[4], subject->addresses[0]);
    STARVED(usp_cache_trim(cache, 0));
    STARVED(usp_cache_load_file(cache, subject->path, &subject->options, &again));
    STARVE_NOTE(again == modules[0]);
    STARVED(usp_cache_release(cache, again));
    for (size_t i = 0; i < MODULES; i++)
        STARVED(usp_cache_release(cache, modules[i]));
    struct usp_cache_info info = {.struct_size = sizeof info};
    STARVED(usp_cache_trim(cache, 0));
    STARVED(usp_cache_describe(cache, &info));
    if (info.module_count)
        errx(1, "%zu modules were left behind", info.module_count);
    usp_cache_destroy(cache);
}

static int take_address(void *context, const struct usp_unwind_row *row)
{
    struct subject *subject = context;
    subject->addresses[subject->address_count++] = row->start;
    subject->methods |= 1U << row->method;
    return subject->address_count == MOST_ADDRESSES;
}

/* With enough memory, learns where the file has rows and where they lie once it is mapped. */
static void survey(struct subject *subject)
{
    static uint64_t addresses[MOST_ADDRESSES];
    struct usp_cache *cache;
    struct usp_module *module;
    struct usp_address_space *space;
    struct usp_module_info info = {.struct_size = sizeof info};
    subject->addresses = addresses;
    if (usp_cache_create(NULL, &cache) || usp_address_space_create(&space) ||
        usp_cache_load_file(cache, subject->path, &subject->options, &module) ||
        usp_module_describe(module, &info) ||
        usp_address_space_map(space, BASE, FILE_SPAN, 0, module) ||
        usp_module_each_row(module, subject->lists_rows ? USP_EACH_ROW_DERIVED : 0, take_address,
                            subject) ||
        !subject->address_count)
        errx(2, "the file is unusable, damaged or without rows");
    subject->machine = info.machine;
    subject->stride = subject->address_count / subject->asked_count + 1;
    struct usp_address_info place = {.struct_size = sizeof place};
    uint64_t at = BASE;
    while (!usp_address_space_locate(space, at, &place) && place.file_address != addresses[0])
        at++;
    if (place.file_address != addresses[0])
        errx(2, "the first row lies in no segment");
    subject->bias = at - addresses[0];
    usp_address_space_destroy(space);
    usp_cache_destroy(cache);
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "self")) {
        printf("%zu\n", starve_until_it_succeeds(usp_self_init));
        void *frames[8];
        int stop;
        usp_backtrace_from(NULL, frames, 8, &stop);
        return stop != USP_STOP_ROOT;
    }
    if (argc != 4)
        errx(2, "wrong usage");
    bool is_few = !strcmp(argv[1], "few");
    bool compares = !strcmp(argv[1], "pieces");
    struct subject subject = {
        .path = argv[3],
        .options = {.struct_size = sizeof subject.options, .sysroot = argv[2]},
        .cache_options = {.struct_size = sizeof subject.cache_options},
        .asked_count = is_few     ? 4
                       : compares ? 1500
                                  : 6,
        .lists_rows = !is_few,
    };
    survey(&subject);
    struct subject copied = subject;
    copied.cache_options.largest_copy = SIZE_MAX;
    if (compares)
        starve_compare(use_rows, &copied, &subject);
    else
        printf("%zu", starve(strcmp(argv[1], "cache") ? use_rows : use_cache, &subject));
    for (int method = 0; subject.methods >> method; method++)
        if (subject.methods >> method & 1)
            printf(" %s", usp_method_name(method));
    putchar('\n');
    return 0;
}
