#include "profile_input.h"

#include "input/folded.h"
#include "input/perf_data/header.h"
#include "input/perf_data/parts.h"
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
    usp_filter_deinit(&reading->filter);
}

static bool parse_ids(const char *text, int32_t **ids)
{
    USP_AUTO_FREE char *copy = usp_strdup(text);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        int id;
        if (!parse_whole_number(word, &id))
            return false;
        arrput(*ids, id);
    }
    return true;
}

static int take_filter_option(const struct verb *verb, int option, struct usp_filter *filter)
{
    if ((option == READ_PID && !parse_ids(optarg, &filter->pids)) ||
        (option == READ_TID && !parse_ids(optarg, &filter->tids)))
        return fail_usage(verb, "--pid and --tid take numbers, such as 12 or 12,34, not '%s'",
                          optarg);
    if ((option == READ_FROM && !parse_seconds(optarg, &filter->from_ns)) ||
        (option == READ_TO && !(parse_seconds(optarg, &filter->to_ns) && filter->to_ns)))
        return fail_usage(verb, "--from and --to take seconds, such as 30 or 0.5, not '%s'",
                          optarg);
    if (filter->to_ns && filter->from_ns >= filter->to_ns)
        return fail_usage(verb, "--from must be earlier than --to");
    struct usp_error error;
    if (option == READ_MATCHING && !usp_filter_add_expression(filter, optarg, &error))
        return fail_usage(verb, "--matching '%s': %s", optarg, error.message);
    if (option == READ_COMM)
        arrput(filter->comms, optarg);
    if (option == READ_FUNCTION)
        arrput(filter->functions, optarg);
    return STATUS_SUCCESS;
}

int take_reading_option(const struct verb *verb, int option, struct reading *reading)
{
    if (option == READ_NO_SYMBOLS)
        reading->perf.naming = USP_NAME_NOTHING;
    else if (option == READ_NO_INLINE)
        reading->perf.naming = USP_MIN(reading->perf.naming, USP_NAME_FUNCTIONS);
    else if (option == READ_HIDE_INTERPRETER)
        reading->hides_interpreter = true;
    else if (option == READ_SYSROOT)
        reading->perf.sysroot = optarg;
    else if (option == READ_KALLSYMS)
        reading->perf.kallsyms = optarg;
    else if (option == READ_EVENT)
        reading->event = optarg;
    return take_filter_option(verb, option, &reading->filter);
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
        {"\x1f\x8b", "a gzip file; decompress it first"},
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

static enum usp_outcome read_named(const struct reading *reading, struct usp_input *input,
                                   struct usp_profile **profile, struct usp_error *error)
{
    if (!usp_input_make_mapped(input, error))
        return USP_NOTHING;
    *profile = usp_profile_create(reading->perf.keeps_samples);
    if (!usp_is_recording(input->bytes))
        return usp_folded_read(input->bytes, reading->lists_samples, *profile, error);
    enum usp_outcome outcome = usp_recording_read(input->bytes, *profile, error);
    if (reading->perf.naming == USP_NAME_NOTHING)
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
    reading.perf.keeps_samples |= reading.lists_samples || usp_filter_has_times(&reading.filter);
    struct usp_input input;
    if (!usp_input_open(&input, file, error))
        return USP_NOTHING;
    struct usp_bytes start = usp_input_peek(&input, LONGEST_MAGIC);
    const char *problem = why_unsupported(start);
    enum usp_outcome outcome = USP_NOTHING;
    if (!usp_is_perf_data(start))
        inherit_permissions(file, output);
    if (usp_is_perf_data(start))
        outcome = usp_perf_data_read(&input, &reading.perf, profile, error);
    else if (!problem && (usp_is_recording(start) ||
                          usp_is_folded(usp_input_peek(&input, USP_INPUT_MOST_PEEKED))))
        outcome = read_named(&reading, &input, profile, error);
    else
        usp_fail(error, "%s",
                 problem ?: "neither an Unspool recording nor a perf.data nor folded stacks");
    usp_input_close(&input);
    return outcome;
}

static int keep_wanted(const struct reading *reading, const char *path, struct usp_profile *profile)
{
    if (usp_filter_has_times(&reading->filter) && profile->sample_count && !profile->times.end)
        return fail("%s: its samples have no times, so --from and --to cannot apply", path);
    bool had_samples = profile->sample_count;
    if (reading->event && !usp_profile_keep_event(profile, reading->event))
        return fail("%s: no samples of an event '%s'; the text report names the events", path,
                    reading->event);
    usp_profile_filter(profile, &reading->filter);
    if (had_samples && !profile->sample_count)
        return fail("%s: no sample passes the filters", path);
    if (reading->hides_interpreter)
        usp_profile_hide_interpreters(profile);
    if (!profile->title)
        profile->title = usp_profile_string(profile, path);
    return STATUS_SUCCESS;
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
