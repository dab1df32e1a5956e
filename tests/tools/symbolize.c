/*
 * Names the hexadecimal addresses on standard input, one line of output for each: the function,
 * file and line of every symbol, innermost first, with tabs between. What is unknown is empty.
 *
 *   symbolize [-n] [-r ROOT] FILE       -n: no lines. FILE is inside ROOT, or is [vdso].
 *   symbolize -k [-t ADDRESS] KALLSYMS  -t: where _text stood.
 */
#include "base/alloc.h"
#include "symbol/kernel.h"
#include "symbol/symbolizer.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool read_address(uint64_t *address)
{
    char line[32];
    if (!fgets(line, sizeof line, stdin))
        return false;
    *address = strtoull(line, NULL, 16);
    return true;
}

static void print_symbols(const struct usp_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf("%s%s\t%s\t%u", i ? "\t" : "", symbols[i].function ? symbols[i].function : "",
               symbols[i].file ? symbols[i].file : "", symbols[i].line);
    putchar('\n');
}

static int name_kernel(const char *path, uint64_t text_address)
{
    struct usp_kernel_symbols *symbols =
        usp_kernel_symbols_create(path, text_address ? "_text" : NULL, text_address);
    for (uint64_t address; read_address(&address);) {
        struct usp_symbol symbol = {.function = usp_kernel_symbol(symbols, address)};
        print_symbols(&symbol, symbol.function != NULL);
    }
    const char *problem = usp_kernel_symbols_problem(symbols);
    if (problem)
        fprintf(stderr, "%s\n", problem);
    usp_kernel_symbols_destroy(symbols);
    return 0;
}

static int name_object(const struct usp_symbolizer_options *options)
{
    struct usp_error error;
    struct usp_object *object =
        strcmp(options->path, "[vdso]")
            ? usp_object_open_copying(options->root, options->path, 0, NULL, &error)
            : usp_object_open_vdso(&error);
    if (!object) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    struct usp_symbolizer *symbolizer = usp_symbolizer_create(object, options);
    struct usp_symbol symbols[USP_MAX_INLINED];
    for (uint64_t address; read_address(&address);)
        print_symbols(symbols, usp_symbolize(symbolizer, address, symbols));
    usp_symbolizer_destroy(symbolizer);
    usp_object_destroy(object);
    return 0;
}

int main(int argc, char **argv)
{
    struct usp_symbolizer_options options = {.root = "", .lines = true};
    bool kernel = false;
    uint64_t text_address = 0;
    for (int option; (option = getopt(argc, argv, "knr:t:")) != -1;) {
        if (option == 'k')
            kernel = true;
        else if (option == 'n')
            options.lines = false;
        else if (option == 'r')
            options.root = optarg;
        else if (option == 't')
            text_address = strtoull(optarg, NULL, 16);
        else
            return 2;
    }
    options.path = argv[optind];
    if (!options.path)
        return 2;
    return kernel ? name_kernel(options.path, text_address) : name_object(&options);
}
