/*
 * Prints what the public API answers, for the tests to judge.
 *   ask_library facts              for each input line "UNAME ABI MASK", one line of numbers
 *   ask_library rows FILE [FLAGS]  each row as `unspool table` words it, then the status
 *   ask_library find FILE          for each input address, its row or the status
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/unspool.h>

enum {
    DWARF_NUMBERS = 40,
    LONGEST_LINE = 256
};

static void print_facts(void)
{
    for (char line[LONGEST_LINE]; fgets(line, sizeof line, stdin);) {
        char *rest = line;
        int machine = usp_machine_from_uname(strsep(&rest, " "));
        if (!rest)
            errx(2, "a line lacks its ABI");
        int abi = (int)strtol(rest, &rest, 0);
        uint64_t mask = strtoull(rest, NULL, 0);
        printf("%d %d %d %" PRIu64 " %" PRIu64 " %d %d %d", machine,
               usp_machine_of_task(machine, abi), usp_machine_sp_dwarf_number(machine, abi),
               usp_machine_preferred_mask(machine), usp_machine_minimal_mask(machine, abi),
               usp_machine_minimal_register_count(machine, abi),
               usp_machine_sp_index(machine, abi, mask), usp_machine_pc_index(machine, abi, mask));
        for (unsigned number = 0; number < DWARF_NUMBERS; number++)
            printf(" %d", usp_machine_register_index(machine, abi, mask, number));
        putchar('\n');
    }
}

static void print_recovery(const struct usp_recovery *recovery)
{
    if (recovery->kind == USP_RECOVER_REGISTER)
        printf(" r%" PRIu32 "%+" PRId64, recovery->number, recovery->offset);
    else if (recovery->kind == USP_RECOVER_AT_CFA || recovery->kind == USP_RECOVER_CFA)
        printf(" %scfa%+" PRId64, recovery->kind == USP_RECOVER_CFA ? "=" : "", recovery->offset);
    else if (recovery->kind == USP_RECOVER_SAME || recovery->kind == USP_RECOVER_UNDEFINED)
        printf(recovery->kind == USP_RECOVER_SAME ? " same" : " undefined");
    else
        printf(recovery->kind == USP_RECOVER_EXPRESSION ? " =expr:" : " expr:");
    for (size_t i = 0; i < recovery->expression_size; i++)
        printf("%02x", recovery->expression[i]);
}

static void print_row(const struct usp_unwind_row *row)
{
    printf("0x%" PRIx64 " 0x%" PRIx64, row->start, row->end);
    print_recovery(&row->cfa);
    print_recovery(&row->frame_pointer);
    print_recovery(&row->return_address);
    print_recovery(&row->stack_pointer);
    printf(" %s %" PRIu32, usp_method_name(row->method), row->flags);
}

static int print_line(void *context, const struct usp_unwind_row *row)
{
    (void)context;
    print_row(row);
    putchar('\n');
    return 0;
}

/* Each row is followed by the rules of all registers. */
static void print_found_rows(const struct usp_module *module)
{
    for (char line[LONGEST_LINE]; fgets(line, sizeof line, stdin); putchar('\n')) {
        uint64_t address = strtoull(line, NULL, 0);
        struct usp_unwind_row row = {.struct_size = sizeof row};
        struct usp_recovery recovery;
        int status = usp_module_find_row(module, address, &row);
        if (status)
            printf("%d", status);
        else
            print_row(&row);
        for (unsigned i = 0; usp_module_find_recovery(module, address, i, &recovery) == USP_OK; i++)
            print_recovery(&recovery);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "facts")) {
        print_facts();
        return 0;
    }
    struct usp_cache *cache;
    struct usp_module *module;
    if (argc < 3 || usp_cache_create(NULL, &cache) ||
        usp_cache_load_file(cache, argv[2], NULL, &module))
        errx(2, "wrong usage, or no usable file");
    uint32_t flags = argc > 3 ? (uint32_t)strtoul(argv[3], NULL, 0) : 0;
    if (!strcmp(argv[1], "rows"))
        printf("%d\n", usp_module_each_row(module, flags, print_line, NULL));
    else
        print_found_rows(module);
    usp_cache_destroy(cache);
    return 0;
}
