#include "process/namer.h"

#include "process/jit_namer.h"
#include "symbol/symbolizer.h"
#include "walk/module.h"

struct usp_namer {
    enum usp_naming naming;
    bool never_waits;
    struct usp_kernel_symbols *kernel;
    struct {
        const struct usp_module *key;
        struct usp_symbolizer *value;
    } * symbolizers;
    struct usp_jit_namer jit;
};

struct usp_namer *usp_namer_create(enum usp_naming naming, struct usp_kernel_symbols *kernel)
{
    struct usp_namer *namer = USP_NEW(struct usp_namer);
    namer->naming = naming;
    namer->kernel = kernel;
    return namer;
}

void usp_namer_destroy(struct usp_namer *namer)
{
    for (size_t i = 0; i < hmlenu(namer->symbolizers); i++)
        usp_symbolizer_destroy(namer->symbolizers[i].value);
    hmfree(namer->symbolizers);
    usp_jit_namer_deinit(&namer->jit);
    if (namer->kernel)
        usp_kernel_symbols_destroy(namer->kernel);
    free(namer);
}

void usp_namer_never_wait(struct usp_namer *namer)
{
    namer->never_waits = true;
}

void usp_namer_see_off(struct usp_namer *namer, struct usp_profile *profile)
{
    USP_EACH (departing, profile->departing) {
        const struct usp_module *module = *departing;
        usp_symbolizer_destroy(hmget(namer->symbolizers, module));
        (void)hmdel(namer->symbolizers, module);
        usp_jit_namer_forget(&namer->jit, module);
        usp_module_destroy(*departing);
    }
    arrfree(profile->departing);
    for (size_t i = 0; i < hmlenu(namer->symbolizers); i++)
        usp_symbolizer_shed(namer->symbolizers[i].value);
}

static struct usp_symbolizer *symbolizer_for(struct usp_namer *namer,
                                             const struct usp_module *module)
{
    struct usp_symbolizer *symbolizer = hmget(namer->symbolizers, module);
    if (!symbolizer) {
        struct usp_symbolizer_options options = {module->finder->root, module->identity.path,
                                                 namer->naming == USP_NAME_LINES};
        symbolizer = usp_symbolizer_create(module->object, &options);
        if (namer->never_waits)
            usp_symbolizer_never_wait(symbolizer);
        hmput(namer->symbolizers, module, symbolizer);
    }
    return symbolizer;
}

static size_t name_kernel(struct usp_namer *namer, struct usp_profile *profile, uint64_t address,
                          struct usp_symbol *symbol)
{
    const char *problem = "the profile is of another kernel; give --kallsyms its /proc/kallsyms";
    if (namer->kernel) {
        *symbol = (struct usp_symbol){.function = usp_kernel_symbol(namer->kernel, address)};
        if (symbol->function)
            return 1;
        problem = usp_kernel_symbols_problem(namer->kernel);
    }
    if (problem) {
        USP_AUTO_FREE char *note = usp_format("kernel frames have no names: %s", problem);
        usp_profile_note(profile, note);
    }
    return 0;
}

static size_t name_jit_code(struct usp_namer *namer, struct usp_profile *profile,
                            const struct usp_location *location, struct usp_symbol *symbol)
{
    *symbol = (struct usp_symbol){.function = usp_jit_namer_name(&namer->jit, profile, location)};
    return symbol->function ? 1 : 0;
}

static size_t name_in_file(struct usp_symbolizer *symbolizer, struct usp_profile *profile,
                           uint64_t address, struct usp_symbol symbols[USP_MAX_INLINED])
{
    size_t count = usp_symbolize(symbolizer, address, symbols);
    if (usp_symbolizer_problem(symbolizer))
        usp_profile_note(profile, usp_symbolizer_problem(symbolizer));
    return count;
}

static void name_location(struct usp_namer *namer, struct usp_profile *profile,
                          struct usp_location *location)
{
    const struct usp_module *module = profile->modules[location->module].live;
    struct usp_symbol symbols[USP_MAX_INLINED];
    size_t count = 0;
    if (usp_location_is_of_runtime(location))
        return;
    if (location->kind == USP_KIND_KERNEL)
        count = name_kernel(namer, profile, location->address, symbols);
    else if (module && module->object)
        count = name_in_file(symbolizer_for(namer, module), profile, location->address, symbols);
    else if (profile->modules[location->module].runner > 0)
        count = name_jit_code(namer, profile, location, symbols);
    location->first_line = (uint32_t)arrlenu(profile->lines);
    location->line_count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        struct usp_line line = {.line = symbols[i].line};
        line.function = usp_profile_string(profile, symbols[i].function);
        line.file = usp_profile_string(profile, symbols[i].file);
        arrput(profile->lines, line);
    }
}

void usp_namer_name(struct usp_namer *namer, struct usp_profile *profile,
                    usp_naming_progress *progress)
{
    enum {
        PROGRESS_STEP = 64
    };
    usp_jit_namer_begin_profile(&namer->jit, profile);
    size_t count = namer->naming == USP_NAME_NOTHING ? 0 : arrlenu(profile->locations);
    for (size_t i = 0; i < count; i++) {
        if (progress && i % PROGRESS_STEP == 0)
            progress(i, count);
        name_location(namer, profile, &profile->locations[i]);
    }
    if (namer->naming == USP_NAME_FUNCTIONS)
        usp_profile_drop_lines(profile); /* those that came with the samples */
}

/* Names the module's locations again, if a debug file of its has arrived. */
static struct usp_download_status update_module(struct usp_namer *namer,
                                                struct usp_profile *profile,
                                                const struct usp_profile_module *module)
{
    const struct usp_module *live = module->live;
    struct usp_symbolizer *symbolizer = hmget(namer->symbolizers, live);
    struct usp_download_status status = {0};
    /* Reading one file can start the download of another, its dwz file. */
    while (symbolizer && usp_symbolizer_update(symbolizer, &status)) {
        USP_EACH (location, profile->locations)
            if (profile->modules[location->module].live == live)
                name_location(namer, profile, location);
        if (namer->naming == USP_NAME_FUNCTIONS)
            usp_profile_drop_lines(profile);
    }
    return status;
}

uint64_t usp_namer_catch_up(struct usp_namer *namer, struct usp_profile *profile)
{
    uint64_t newest_ns = 0;
    USP_EACH (module, profile->modules)
        newest_ns = USP_MAX(newest_ns, update_module(namer, profile, module).awaited_since_ns);
    return newest_ns;
}

/* The note names no file: with a server that hangs, hundreds would crowd out all other notes. */
void usp_namer_note_missing(struct usp_namer *namer, struct usp_profile *profile)
{
    USP_EACH (module, profile->modules) {
        struct usp_download_status status = update_module(namer, profile, module);
        if (!status.awaited_since_ns && !status.cause)
            continue;
        USP_AUTO_FREE char *note =
            usp_format("debuginfod has not sent some debug files (%s), so some frames have only "
                       "the names that local files give",
                       status.cause ? strerror(status.cause) : "it is slow, or hangs");
        usp_profile_note(profile, note);
    }
}
