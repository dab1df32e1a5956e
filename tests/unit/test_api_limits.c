/* What the public cache gives back, and what it must keep. */
#include "small_elf.h"

#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

enum {
    BASE = 0x10000000,
    DEPTH = 3, /* what depth_in gives for a function of three pushes */
    MANY_FILES = 3000,
};

static struct usp_cache *cache;
static struct usp_address_space *space;

static int set_up(__attribute__((unused)) void **state)
{
    return enter_scratch_folder() || usp_cache_create(NULL, &cache) ||
           usp_address_space_create(&space);
}

static int tear_down(__attribute__((unused)) void **state)
{
    usp_address_space_destroy(space);
    usp_cache_destroy(cache);
    return remove_scratch_folder();
}

static void use_limit(size_t limit)
{
    usp_cache_destroy(cache);
    struct usp_cache_options options = {.struct_size = sizeof options, .unused_limit = limit};
    assert_int_equal(usp_cache_create(&options, &cache), USP_OK);
}

static struct usp_cache_info cache_info(void)
{
    struct usp_cache_info info = {.struct_size = sizeof info};
    assert_int_equal(usp_cache_describe(cache, &info), USP_OK);
    return info;
}

struct name {
    char text[ID_SIZE + 1];
};

static struct name name_of(unsigned number)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%08x", number);
    return name;
}

/* Each has its name for a build id. */
static void write_files(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        write_large_elf(name_of(i).text, name_of(i).text, DEPTH);
}

static struct usp_module *load_number(unsigned number)
{
    return load_usable(cache, name_of(number).text);
}

static void map(struct usp_address_space *where, struct usp_module *module)
{
    assert_int_equal(usp_address_space_map(where, BASE, LARGE_SIZE, 0, module), USP_OK);
}

static size_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;
    while (folder && readdir(folder))
        count++;
    assert_true(folder && !closedir(folder));
    return count;
}

static size_t count_file_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t count = 0;
    for (char line[PATH_MAX]; maps && fgets(line, sizeof line, maps);)
        count += strstr(line, "/unspool-files-") != NULL;
    assert_true(maps && !fclose(maps));
    return count;
}

/* A sanitizer replaces the allocator. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-*,readability-*) */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

static size_t heap_size(void)
{
    struct mallinfo2 heap = mallinfo2();
    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
                                                   : heap.uordblks + heap.hblkhd;
}

static void meet_files(unsigned first, unsigned end, bool releases)
{
    for (unsigned i = first; i < end; i++) {
        struct usp_module *module = load_number(i);
        map(space, module);
        assert_int_equal(unlink(name_of(i).text), 0);
        assert_int_equal(depth_in(module), DEPTH);
        if (releases)
            assert_int_equal(usp_cache_release(cache, module), USP_OK);
    }
}

static void check_growth(bool releases, size_t most_for_each_file)
{
    enum {
        WARM = MANY_FILES / 3,
        MOST_CACHED_BY_MALLOC = 256 << 10, /* glibc counts its cache of freed blocks as in use */
        MOST_DESCRIPTORS = 32,
        MOST_OPEN = 64 * 1024 / 128 + 1,
    };
    size_t descriptors = count_descriptors();
    write_files(MANY_FILES);
    meet_files(0, WARM, releases);
    size_t heap = heap_size();
    meet_files(WARM, MANY_FILES, releases);
    assert_in_range(heap_size(), 0,
                    heap + MOST_CACHED_BY_MALLOC + (MANY_FILES - WARM) * most_for_each_file);
    assert_in_range(count_descriptors(), descriptors, descriptors + MOST_DESCRIPTORS);
    assert_in_range(count_file_mappings(), 0, MOST_OPEN);
    assert_in_range(cache_info().unused_size, 1, cache_info().unused_limit);
    assert_int_equal(cache_info().module_count, releases ? MOST_OPEN : MANY_FILES);

    assert_int_equal(usp_address_space_unmap(space, BASE, LARGE_SIZE), USP_OK);
    assert_int_equal(usp_cache_trim(cache, 0), USP_OK);
    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(count_file_mappings(), 0);
    assert_in_range(cache_info().size, 0, releases ? 0 : MANY_FILES * most_for_each_file);
}

TEST(a_profiler_that_releases_its_modules_does_not_grow)
{
    check_growth(true, 0);
}

TEST(one_that_never_does_keeps_only_their_names)
{
    check_growth(false, 1024);
}

TEST(the_least_recently_used_goes_first)
{
    use_limit(2 * 128 << 10);
    write_files(3);
    struct usp_module *modules[] = {load_number(0), load_number(1), NULL};
    assert_int_equal(depth_in(modules[0]), DEPTH);
    modules[2] = load_number(2);
    for (unsigned i = 0; i < 3; i++)
        assert_int_equal(unlink(name_of(i).text), 0);
    assert_int_equal(depth_in(modules[0]), DEPTH);
    assert_int_equal(depth_in(modules[2]), DEPTH);
    assert_int_equal(depth_in(modules[1]), USP_ERROR_UNUSABLE);
}

static int find_expression(void *context, const struct usp_unwind_row *row)
{
    *(uint64_t *)context = row->start;
    return row->cfa.kind == USP_RECOVER_EXPRESSION;
}

TEST(a_module_and_all_that_it_gave_outlast_its_contents)
{
    struct usp_module *module = load_usable(cache, "/lib/x86_64-linux-gnu/libc.so.6");
    struct usp_module_info info = {.struct_size = sizeof info};
    struct usp_unwind_row row = {.struct_size = sizeof row}, again = row;
    uint64_t address;
    assert_int_equal(usp_module_each_row(module, 0, find_expression, &address), 1);
    assert_int_equal(usp_module_describe(module, &info), USP_OK);
    assert_int_equal(usp_module_find_row(module, address, &row), USP_OK);
    uint8_t id[32], expression[64];
    assert_in_range(row.cfa.expression_size, 1, sizeof expression);
    memcpy(id, info.build_id, info.build_id_size);
    memcpy(expression, row.cfa.expression, row.cfa.expression_size);

    size_t size = cache_info().size;
    assert_int_equal(usp_cache_trim(cache, 0), USP_OK);
    assert_in_range(cache_info().size, 1, size / 100);
    assert_string_equal(info.path, "/lib/x86_64-linux-gnu/libc.so.6");
    assert_memory_equal(info.build_id, id, info.build_id_size);
    assert_memory_equal(row.cfa.expression, expression, row.cfa.expression_size);
    assert_int_equal(usp_module_find_row(module, address, &again), USP_OK);
    assert_ptr_equal(again.cfa.expression, row.cfa.expression);
    assert_ptr_equal(load_usable(cache, info.path), module);
}

TEST(any_part_of_a_mapping_in_any_copy_keeps_a_released_module)
{
    write_files(1);
    struct usp_module *module = load_number(0);
    struct usp_address_space *copy;
    map(space, module);
    assert_int_equal(usp_cache_release(cache, module), USP_OK);
    assert_int_equal(usp_cache_release(cache, module), USP_ERROR_ARGUMENT);
    assert_int_equal(unlink(name_of(0).text), 0);
    assert_false(usp_address_space_copy(space, &copy) ||
                 usp_address_space_unmap(copy, BASE + 1, 1) ||
                 usp_address_space_unmap(copy, BASE, 1) ||
                 usp_address_space_unmap(space, BASE, LARGE_SIZE) || usp_cache_trim(cache, 0));
    assert_int_equal(depth_in(module), DEPTH);
    usp_address_space_destroy(copy);
    assert_int_equal(usp_cache_trim(cache, 0), USP_OK);
    assert_int_equal(cache_info().module_count, 0);
}

TEST(dropped_contents_are_never_taken_from_another_file)
{
    write_large_elf("lib.so", "build-01", DEPTH);
    write_large_elf("new.so", "build-01", 2);
    struct usp_module *module = load_usable(cache, "lib.so");
    assert_false(usp_cache_trim(cache, 0) || rename("lib.so", "old.so") ||
                 rename("new.so", "lib.so"));
    map(space, module);
    assert_int_equal(depth_in(module), USP_ERROR_UNUSABLE);
    assert_non_null(problem_of(module));

    assert_false(usp_address_space_unmap(space, BASE, LARGE_SIZE) || rename("old.so", "lib.so"));
    assert_int_equal(depth_in(module), DEPTH);
    assert_null(problem_of(module));
}

/* As /proc/PID/root, a sysroot may go while another still leads to the file. */
TEST(a_load_reads_dropped_contents_through_its_own_sysroot)
{
    struct usp_module *first, *second, *third;
    struct usp_load_options options = {.struct_size = sizeof options, .sysroot = "one"};
    assert_int_equal(mkdir("one", 0755), 0);
    write_large_elf("one/lib.so", "build-01", DEPTH);
    assert_false(usp_cache_load_file(cache, "/lib.so", &options, &first) ||
                 usp_cache_trim(cache, 0) || rename("one", "two"));
    options.sysroot = "two";
    assert_int_equal(usp_cache_load_file(cache, "/lib.so", &options, &second), USP_OK);
    assert_ptr_equal(second, first);
    assert_int_equal(depth_in(first), DEPTH);

    assert_false(usp_cache_trim(cache, 0) || rename("two", "three"));
    map(space, first);
    options.sysroot = "three";
    assert_int_equal(usp_cache_load_file(cache, "/lib.so", &options, &third), USP_OK);
    assert_int_equal(depth_in(third), DEPTH);
}

enum {
    THREADS = 4,
    SHARED_FILES = 6,
    TURNS = 1500
};

static atomic_uint faults;

/* The function's return address is 0, where a walk ends. */
static bool walks_through(struct usp_unwinder *unwinder, const struct usp_address_space *where)
{
    uint64_t registers[17] = {[7] = 0x1000};
    uint64_t stack[8] = {0};
    struct usp_dwarf_state state = {.struct_size = sizeof state,
                                    .machine = USP_MACHINE_X86_64,
                                    .abi = USP_ABI_64,
                                    .pc = BASE + LARGE_CODE_OFFSET + 3,
                                    .registers = registers,
                                    .register_count = 17,
                                    .stack_address = 0x1000,
                                    .stack = stack,
                                    .stack_size = sizeof stack};
    struct usp_unwind_result result = {.struct_size = sizeof result};
    return !usp_unwind_dwarf(unwinder, where, &state, &result) &&
           result.stop != USP_STOP_MODULE_MISSING;
}

static void *churn(void *context)
{
    uint64_t seed = 1 + (uintptr_t)context;
    struct usp_address_space *own = NULL;
    struct usp_unwinder *unwinder = NULL;
    faults += usp_address_space_create(&own) || usp_unwinder_create(&unwinder);
    for (unsigned turn = 0; turn < TURNS && !faults; turn++) {
        struct usp_module *module;
        struct usp_cache_info info = {.struct_size = sizeof info};
        uint64_t choice = next_random(&seed) >> 8;
        if (usp_cache_load_file(cache, name_of(choice % SHARED_FILES).text, NULL, &module)) {
            faults++;
            break;
        }
        if (choice & 0x100)
            faults += usp_cache_trim(cache, 0) || usp_cache_describe(cache, &info);
        if (choice & 0x200)
            faults += usp_address_space_map(own, BASE, LARGE_SIZE, 0, module) ||
                      !walks_through(unwinder, own);
        faults += depth_in(module) != DEPTH || usp_cache_release(cache, module);
    }
    usp_unwinder_destroy(unwinder);
    usp_address_space_destroy(own);
    return NULL;
}

TEST(threads_load_map_and_release_while_contents_come_and_go)
{
    use_limit(1);
    write_files(SHARED_FILES);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
    assert_int_equal(usp_cache_trim(cache, 0), USP_OK);
    assert_int_equal(cache_info().module_count, 0);
}

/* An argument picks tests by a pattern. */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        CASE(a_profiler_that_releases_its_modules_does_not_grow),
        CASE(one_that_never_does_keeps_only_their_names),
        CASE(the_least_recently_used_goes_first),
        CASE(a_module_and_all_that_it_gave_outlast_its_contents),
        CASE(any_part_of_a_mapping_in_any_copy_keeps_a_released_module),
        CASE(dropped_contents_are_never_taken_from_another_file),
        CASE(a_load_reads_dropped_contents_through_its_own_sysroot),
        CASE(threads_load_map_and_release_while_contents_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
