/* What `report` and `stack --core` read. Whatever they make of it must be fit to write. */
#include "fuzz.h"

#include "export/export.h"
#include "input/core/core.h"
#include "input/folded.h"
#include "input/formats.h"
#include "input/perf_data/header.h"
#include "input/perf_data/perf_data.h"
#include "profile/chunk.h"
#include "profile/recording.h"
#include "symbol/jitdump.h"
#include "symbol/perf_map.h"

#include <fcntl.h>
#include <unistd.h>

static size_t format_for(struct usp_bytes input)
{
    return input.size ? input.data[input.size / 2] + input.size : 0;
}

void fuzz_perf_data(struct usp_bytes bytes)
{
    struct usp_input input;
    struct usp_error error;
    if (!usp_is_perf_data(bytes) || !usp_input_take(&input, fuzz_file_of(bytes), &error))
        return;
    struct usp_perf_data_options options = {.sysroot = fuzz_fixtures(),
                                            .kallsyms = "/dev/null",
                                            .naming = USP_NAME_FUNCTIONS,
                                            .keeps_samples = true};
    struct usp_profile *profile = NULL;
    if (usp_perf_data_read(&input, &options, &profile, &error) != USP_NOTHING) {
        fuzz_export(profile, format_for(bytes));
        usp_profile_destroy(profile);
    }
    usp_input_close(&input);
}

void fuzz_core(struct usp_bytes input)
{
    int fd = fuzz_file_of(input);
    USP_AUTO_FREE char *path = usp_format("/proc/self/fd/%d", fd);
    struct usp_error error;
    struct usp_core *core =
        usp_core_open(&(struct usp_core_options){.path = path, .sysroot = fuzz_fixtures()}, &error);
    close(fd);
    if (!core)
        return;
    struct usp_namer_options naming = {.naming = USP_NAME_FUNCTIONS, .sysroot = fuzz_fixtures()};
    struct usp_profile *profile = usp_name_profile(usp_core_collect(core), &naming);
    FILE *out = fopen("/dev/null", "we");
    usp_write_backtraces(profile, out);
    fclose(out);
    usp_profile_destroy(profile);
    usp_core_close(core);
}

/* No mutation gets past a chunk's checksum, so an input may also be the contents of one. */
void fuzz_recording(struct usp_bytes input)
{
    struct usp_profile *profile = usp_profile_create(true);
    struct usp_error error;
    if (usp_is_recording(input))
        usp_recording_read(input, profile, &error);
    else
        usp_chunk_decode(input, profile);
    for (size_t i = 0; i < 3; i++)
        fuzz_export(profile, format_for(input) + 3 * i);
    usp_profile_destroy(profile);
}

/* Whatever is read must also fit in a recording. */
void fuzz_named_profile(struct usp_bytes input)
{
    struct usp_profile *profile = usp_profile_create(true);
    struct usp_error error;
    if (usp_named_profile_read(input, false, profile, &error) != USP_NOTHING) {
        char *saved;
        size_t size;
        FILE *out = usp_allocated(open_memstream(&saved, &size));
        usp_export_named("usp")->write(profile, out);
        fclose(out);
        struct usp_profile *copy = usp_profile_create(false);
        struct usp_bytes recording = {(const uint8_t *)saved, size};
        FUZZ_CHECK(usp_recording_read(recording, copy, &error) == USP_WHOLE);
        FUZZ_CHECK(copy->sample_count == arrlenu(profile->samples));
        usp_profile_destroy(copy);
        free(saved);
        fuzz_export(profile, format_for(input));
    }
    usp_profile_destroy(profile);
}

static void read_as_names(struct usp_bytes input)
{
    static const uint64_t addresses[] = {0x1000, 0x1234, UINT64_C(0xffffffff81000010), UINT64_MAX};
    USP_AUTO_FREE char *path = usp_format("%s/tmp/perf-%d.map", fuzz_fixtures(), getpid());
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct usp_perf_map *map = usp_perf_map_create(fuzz_fixtures(), getpid());
    /* It may be read in the middle of a line. */
    for (size_t done = 0, size = input.size / 2 + 1; done < input.size; done += size) {
        FUZZ_CHECK(write(fd, input.data + done, USP_MIN(size, input.size - done)) > 0);
        usp_perf_map_update(map);
    }
    struct usp_kernel_symbols *kernel = usp_kernel_symbols_create(path, "_text", addresses[2]);
    for (size_t i = 0; i < USP_COUNT(addresses); i++)
        free(usp_format("%s %s", usp_perf_map_find(map, addresses[i]) ?: "",
                        usp_kernel_symbol(kernel, addresses[i]) ?: ""));
    usp_kernel_symbols_destroy(kernel);
    usp_perf_map_destroy(map);
    close(fd);
    unlink(path);
}

/* Folded stacks, a JIT's perf map and the kernel's symbols. */
void fuzz_text(struct usp_bytes input)
{
    if (!usp_is_folded(input)) {
        read_as_names(input);
        return;
    }
    struct usp_profile *profile = usp_profile_create(false);
    struct usp_error error;
    usp_folded_read(input, false, profile, &error);
    fuzz_export(profile, format_for(input));
    usp_profile_destroy(profile);
}

/* The file grows between two readings. Each word in it serves as an address and as a time. */
void fuzz_jitdump(struct usp_bytes input)
{
    int fd = fuzz_file_of(usp_slice(input, 0, input.size / 2));
    struct usp_jitdump *dump = usp_jitdump_create(fd);
    usp_jitdump_update(dump);
    FUZZ_CHECK(!input.size || pwrite(fd, input.data, input.size, 0) == (ssize_t)input.size);
    usp_jitdump_update(dump);
    for (size_t offset = 0; offset < USP_MIN(input.size, (size_t)4096); offset++) {
        uint64_t time = usp_u64_at(input, offset - 24);
        struct usp_jitdump_query query = {usp_u64_at(input, offset) + offset % 3,
                                          offset % 2 ? time : 0, offset % 4 ? time : UINT64_MAX, 0};
        uint32_t function;
        if (usp_jitdump_find(dump, query, &function) != USP_JITDUMP_FUNCTION)
            continue;
        FUZZ_CHECK(usp_range_holds(usp_jitdump_extent(dump, function), query.address));
        struct usp_symbol symbol = usp_jitdump_symbol(dump, function, query.address);
        FUZZ_CHECK(*symbol.function && (!symbol.file || *symbol.file));
        uint8_t byte;
        usp_jitdump_read_code(dump, function, (struct usp_range){query.address, query.address + 1},
                              &byte);
    }
    usp_jitdump_destroy(dump);
}
