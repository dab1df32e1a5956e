/* unspool table */
#include "cli.h"
#include "heap.h"
#include "table_printer.h"

#include "os/output.h"
#include "symbol/symbolizer.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

struct request {
    const char *path;
    const char *output_path;
    const struct usp_arch *arch;
    bool has_pc;
    uint64_t pc;
    bool compact;
    bool statistics;
    bool jsonl;
    bool analyses;
};

/* Addresses are always hexadecimal, as in addr2line, since users copy them from other tools. */
static bool parse_address(const char *text, uint64_t *address)
{
    char *end;
    errno = 0;
    *address = strtoull(text, &end, 16);
    return isxdigit((unsigned char)*text) && !*end && !errno;
}

static int parse_request(int argc, char **argv, struct request *request)
{
    enum {
        PC = 1,
        COMPACT,
        STATS,
        ANALYSE,
        ARCH
    };
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"output", required_argument, NULL, 'o'},
        {"pc", required_argument, NULL, PC},      {"compact", no_argument, NULL, COMPACT},
        {"stats", no_argument, NULL, STATS},      {"arch", required_argument, NULL, ARCH},
        {"analyse", no_argument, NULL, ANALYSE},  {"analyze", no_argument, NULL, ANALYSE},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    for (int option; (option = next_option(&verb_table, argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && !(request->jsonl = !strcmp(optarg, "jsonl")) &&
            strcmp(optarg, "text") != 0)
            return fail_usage(&verb_table, "unknown format '%s': use text or jsonl", optarg);
        if (option == PC && !(request->has_pc = parse_address(optarg, &request->pc)))
            return fail_usage(&verb_table, "--pc takes a hexadecimal address, not '%s'", optarg);
        if (option == ARCH && !(request->arch = usp_arch_from_uname(optarg)))
            return fail_usage(&verb_table, "unsupported architecture '%s'", optarg);
        if (option == 'o')
            request->output_path = optarg;
        request->compact |= option == COMPACT;
        request->analyses |= option == ANALYSE;
        request->statistics |= option == STATS;
    }
    if (argc - optind != 1)
        return fail_usage(&verb_table, "table takes one executable or library");
    if (request->statistics && request->has_pc)
        return fail_usage(&verb_table,
                          "--stats is of the whole table, so --pc does not go with it");
    request->path = argv[optind];
    return STATUS_SUCCESS;
}

static void print_table(const struct request *request, struct table_printer *printer)
{
    struct usp_function *functions = NULL;
    struct usp_function function;
    if (!request->has_pc || request->compact)
        functions = usp_unwind_info_list(printer->info, &printer->damage);
    else if (usp_unwind_info_find(printer->info, request->pc, &function))
        arrput(functions, function);
    if (request->statistics)
        print_statistics(printer, functions);
    else if (request->compact)
        print_compact_rows(printer, functions);
    else
        print_rows(printer, functions);
    arrfree(functions);
}

static int report_problems(const struct request *request, const struct table_printer *printer)
{
    const struct usp_damage *damage = &printer->damage;
    if (printer->object->cut)
        usp_say("%s: the file is cut short, or its headers are corrupt", request->path);
    if (damage->count)
        usp_say("%s: %s is damaged at offset 0x%" PRIx64 ": %s; %zu damaged %s left out",
                request->path, damage->format, damage->record, damage->cause, damage->count,
                damage->count == 1 ? "record is" : "records are");
    bool is_partial = damage->count || printer->object->cut;
    if (printer->printed_count)
        return is_partial ? STATUS_PARTIAL : STATUS_SUCCESS;
    if (request->has_pc)
        return fail("%s: no unwind information for 0x%" PRIx64 "; give an address of the file "
                    "itself, not a run-time one%s",
                    request->path, request->pc, request->analyses ? "" : ", or try --analyse");
    if (!is_partial)
        usp_say("%s: it has no unwind information, so the table is empty%s", request->path,
                request->analyses ? "" : "; --analyse derives rows from its code");
    return is_partial ? STATUS_FAILURE : STATUS_SUCCESS;
}

static int tabulate(const struct request *request, const struct usp_object *object)
{
    struct usp_output output;
    if (object->relocatable)
        return fail("%s: an object file has no addresses yet; link it first", request->path);
    if (request->arch && request->arch != object->arch)
        return fail("%s: it is for %s, not %s", request->path, object->arch->name,
                    request->arch->name);
    if (!usp_output_spares(request->output_path, request->path) ||
        !usp_output_open(&output, request->output_path))
        return STATUS_FAILURE;
    USP_AUTO_FREE char *real_path = realpath(request->path, NULL);
    struct usp_unwind_source source = {.object = object,
                                       .root = "",
                                       .path = real_path ? real_path : request->path,
                                       .records_only = !request->analyses};
    struct usp_symbolizer_options naming = {source.root, source.path, .lines = false};
    struct table_printer printer = {
        .object = object,
        .info = usp_unwind_info_create(&source),
        .symbolizer = request->jsonl ? NULL : usp_symbolizer_create(object, &naming),
        .wanted = {request->pc, request->has_pc ? request->pc + 1 : UINT64_MAX},
        .out = output.stream,
    };
    print_table(request, &printer);
    fflush(output.stream);
    int status = report_problems(request, &printer);
    if (status != STATUS_FAILURE && !usp_output_finish(&output))
        status = STATUS_FAILURE;
    usp_output_discard(&output);
    if (printer.symbolizer)
        usp_symbolizer_destroy(printer.symbolizer);
    usp_unwind_info_destroy(printer.info);
    return status;
}

static int run_table(int argc, char **argv)
{
    struct request request = {0};
    if (parse_request(argc, argv, &request))
        return STATUS_FAILURE;
    struct usp_error error;
    struct usp_object *object =
        strcmp(request.path, "[vdso]")
            ? usp_object_open_copying(NULL, request.path, 0, request.arch, &error)
            : usp_object_open_vdso(&error);
    if (!object)
        return fail("%s%s", error.message,
                    strstr(error.message, "name the architecture") ? " with --arch" : "");
    prefer_huge_heap_pages();
    int status = tabulate(&request, object);
    usp_object_destroy(object);
    return status;
}

const struct verb verb_table = {
    .name = "table",
    .purpose = "print a file's unwind rules",
    .usage = "usage: unspool table FILE [OPTIONS]\n"
             "\n"
             "Prints each function's range and rows. FILE may be [vdso] for this kernel's.\n"
             "\n"
             "  --pc ADDRESS       only the row for this hexadecimal address of the file\n"
             "  --analyse          also rows derived from the code that has no unwind information\n"
             "  --compact          the compact table, in which equal neighbours are one row\n"
             "  --stats            the size of the compact table\n"
             "  --arch NAME        the part of a universal file, or what the file must be for\n"
             "  -f, --format NAME  text or jsonl (default: text)\n"
             "  -o, --output OUT   write there, and not to standard output\n",
    .run = run_table,
};
