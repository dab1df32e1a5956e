#include "profile_input.h"

#include "input/formats.h"
#include "input/perf_data/header.h"
#include "input/perf_data/parts.h"
#include "process/late_names.h"
#include "profile/frame_filter.h"

#include <elf.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static void show_reading(uint64_t done, uint64_t total)
{
    if (total)
        usp_show_progress("unwinding: %.0f%%", 100.0 * (double)done / (double)total);
    else
        usp_show_progress("unwinding: %.0f MB read", (double)done / 1e6);
}

static void show_naming(size_t done, size_t total)
{
    usp_show_progress("naming: %zu of %zu addresses", done, total);
}

void reading_init(struct reading *reading)
{
    *reading = (struct reading){.perf = {.naming = USP_NAME_LINES,
                                         .reading_progress = show_reading,
                                         .naming_progress = show_naming}};
}

void reading_deinit(struct reading *reading)
{
    selection_deinit(&reading->selection);
}

void take_input_option(int option, struct reading *reading)
{
    if (option == READ_NO_SYMBOLS)
        reading->perf.naming = USP_NAME_NOTHING;
    else if (option == READ_NO_INLINE)
        reading->perf.naming = USP_MIN(reading->perf.naming, USP_NAME_FUNCTIONS);
    else if (option == READ_SYSROOT)
        reading->perf.sysroot = optarg;
    else if (option == READ_KALLSYMS)
        reading->perf.kallsyms = optarg;
}

int take_reading_option(const struct verb *verb, int option, struct reading *reading)
{
    take_input_option(option, reading);
    return take_selection_option(verb, option, &reading->selection);
}

/* A perf.data in directory form is given as the directory, or as the file `data` in it. */
static char *first_file_of(const char *path)
{
    USP_AUTO_FREE char *inner_path = usp_format("%s/data", path);
    struct stat status;
    return usp_strdup(stat(inner_path, &status) == 0 && S_ISREG(status.st_mode) ? inner_path
                                                                                : path);
}

/* Returns the directory that may hold more parts of a perf.data; or NULL. */
static char *directory_of(const char *file)
{
    const char *name = basename(file);
    return strcmp(name, "data") ? NULL : usp_format("%.*s.", (int)(name - file), file);
}

static bool spares_inputs(const struct reading *reading, const char *input, const char *path)
{
    USP_AUTO_FREE char *file = first_file_of(input);
    USP_AUTO_FREE char *directory = directory_of(file);
    if (!usp_output_spares(path, file) || !usp_output_spares(path, reading->perf.kallsyms))
        return false;
    if (!path || !directory || usp_perf_part_number(basename(path)) < 0)
        return true;
    USP_AUTO_FREE char *part = usp_format("%s/%s", directory, basename(path));
    return usp_output_spares(path, part);
}

int check_reading(const struct reading *reading, const char *path, const char *output_path)
{
    const char *kallsyms = reading->perf.kallsyms;
    if (kallsyms && access(kallsyms, R_OK) != 0)
        return fail("--kallsyms %s: %s", kallsyms, strerror(errno));
    return sysroot_exists(reading->perf.sysroot) && spares_inputs(reading, path, output_path)
               ? STATUS_SUCCESS
               : STATUS_FAILURE;
}

/* Explains why a file with a well-known magic number cannot be read. Otherwise returns NULL. */
static const char *why_unsupported(struct usp_bytes start)
{
    static const struct {
        const char *magic;
        const char *problem;
    } kinds[] = {
        {ELFMAG, "an ELF file, not a profile; 'unspool record' profiles a program"},
        {"\x28\xb5\x2f\xfd", "a zstd file; decompress it first"},
        {"\3757zXZ", "an xz file; decompress it first"},
        {"\xff\xfe", "UTF-16 text; convert it first, as with iconv -f UTF-16 -t UTF-8"},
        {"\xfe\xff", "UTF-16 text; convert it first, as with iconv -f UTF-16 -t UTF-8"},
        {"PERFFILE", "a perf.data of the first version, which is not supported"},
    };
    for (size_t i = 0; i < USP_COUNT(kinds); i++)
        if (start.size >= strlen(kinds[i].magic) &&
            !memcmp(start.data, kinds[i].magic, strlen(kinds[i].magic)))
            return kinds[i].problem;
    return start.size ? NULL : "the file is empty";
}

/* Without addresses, --no-symbols would leave nothing. */
static bool has_addresses(const struct usp_profile *profile)
{
    USP_EACH (location, profile->locations)
        if (location->address)
            return true;
    return false;
}

static bool has_build_ids(const struct usp_profile *profile)
{
    USP_EACH (module, profile->modules)
        if (module->build_id)
            return true;
    return false;
}

static enum usp_outcome read_named(const struct reading *reading, struct usp_input *input,
                                   struct usp_profile **profile, struct usp_error *error)
{
    struct usp_bytes start = usp_input_peek(input, USP_INPUT_MOST_PEEKED);
    const char *problem = why_unsupported(start);
    if (problem || !usp_is_named_profile(start)) {
        usp_fail(error, "%s",
                 problem
                     ?: "neither an Unspool recording nor a perf.data, pprof, perf script text, "
                        "jsonl or folded stacks");
        return USP_NOTHING;
    }
    if (!usp_input_make_mapped(input, error))
        return USP_NOTHING;
    *profile = usp_profile_create(reading->perf.keeps_samples);
    enum usp_outcome outcome =
        usp_named_profile_read(input->bytes, reading->lists_samples, *profile, error);
    if ((*profile)->was_named && reading->perf.naming != USP_NAME_NOTHING)
        usp_name_late(*profile, reading->perf.sysroot, reading->perf.naming == USP_NAME_LINES);
    else if (reading->perf.sysroot && !(*profile)->was_named && has_build_ids(*profile))
        usp_profile_note(*profile, "--sysroot can name only a recording or a perf.data");
    if (reading->perf.naming == USP_NAME_NOTHING && has_addresses(*profile))
        usp_profile_drop_names(*profile);
    else if (reading->perf.naming == USP_NAME_FUNCTIONS)
        usp_profile_drop_lines(*profile);
    return outcome;
}

/*
 * Not used for a perf.data: perf makes that private for its raw stack bytes, which no report has.
 */
static void inherit_permissions(const char *path, const struct usp_output *output)
{
    struct stat input;
    if ((strcmp(path, "-") ? stat(path, &input) : fstat(STDIN_FILENO, &input)) == 0 &&
        S_ISREG(input.st_mode))
        usp_output_restrict(output, &input);
}

static enum usp_outcome read_file(struct reading reading, const char *path,
                                  const struct usp_output *output, struct usp_profile **profile,
                                  struct usp_error *error)
{
    enum {
        LONGEST_MAGIC = 8
    };
    USP_AUTO_FREE char *file = first_file_of(path);
    USP_AUTO_FREE char *directory = directory_of(file);
    reading.perf.directory = directory;
    reading.perf.keeps_samples |=
        reading.lists_samples || usp_filter_has_times(&reading.selection.filter);
    struct usp_input input;
    if (!usp_input_open(&input, file, error))
        return USP_NOTHING;
    bool is_perf_data = usp_is_perf_data(usp_input_peek(&input, LONGEST_MAGIC));
    if (!is_perf_data)
        inherit_permissions(file, output);
    enum usp_outcome outcome = is_perf_data
                                   ? usp_perf_data_read(&input, &reading.perf, profile, error)
                                   : read_named(&reading, &input, profile, error);
    usp_input_close(&input);
    return outcome;
}

static int keep_wanted(const struct reading *reading, const char *path, struct usp_profile *profile)
{
    if (!profile->title)
        profile->title = usp_profile_string(profile, path);
    return apply_selection(&reading->selection, path, profile);
}

int read_profile(const struct reading *reading, const char *path, const struct usp_output *output,
                 struct usp_profile **profile)
{
    struct usp_error error;
    *profile = NULL;
    enum usp_outcome outcome = read_file(*reading, path, output, profile, &error);
    usp_clear_progress();
    if (outcome != USP_WHOLE)
        usp_say("%s: %s%s", path, error.message,
                outcome == USP_PARTIAL ? "; all that could be read is reported" : "");
    if (outcome != USP_NOTHING && !keep_wanted(reading, path, *profile))
        return (int)outcome;
    usp_profile_destroy(*profile);
    *profile = NULL;
    return STATUS_FAILURE;
}
