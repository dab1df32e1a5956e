/* Files that shrink, change or go under the library. No handler is there to catch a SIGBUS. */
#include "own_process.h"
#include "small_elf.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* What depth_in gives for a function of three pushes, and of two. */
enum {
    OLD = 3,
    NEW = 1
};

static struct usp_cache *cache;
static struct rlimit descriptor_limit;

static int set_up(__attribute__((unused)) void **state)
{
    return enter_scratch_folder() || getrlimit(RLIMIT_NOFILE, &descriptor_limit) ||
           usp_cache_create(NULL, &cache);
}

static int tear_down(__attribute__((unused)) void **state)
{
    usp_cache_destroy(cache);
    return setrlimit(RLIMIT_NOFILE, &descriptor_limit) || remove_scratch_folder();
}

static void limit_descriptors(rlim_t count)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, descriptor_limit.rlim_max}),
                     0);
}

static void cut_to_nothing(const char *path)
{
    assert_int_equal(truncate(path, 0), 0);
}

/* The rest of that page reads as zeros through a mapping, without a fault. */
static void cut_inside_the_code(const char *path)
{
    assert_int_equal(truncate(path, LARGE_CODE_OFFSET + 1), 0);
}

static void overwrite(const char *path)
{
    write_large_elf(path, "build-02", 2);
}

static void overwrite_and_keep_times(const char *path)
{
    struct stat old;
    assert_int_equal(stat(path, &old), 0);
    overwrite(path);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){old.st_atim, old.st_mtim}, 0),
                     0);
}

static void patch_the_code(const char *path)
{
    write_large_elf(path, "build-01", 2);
}

/* With so low a limit the library keeps no descriptor, and must find another way to the file. */
static const rlim_t limits[] = {1024, 16};

static void check_change(void (*change)(const char *path), rlim_t limit, bool renames)
{
    limit_descriptors(limit);
    write_large_elf("lib.so", "build-01", 3);
    struct usp_module *module = load_usable(cache, "lib.so");
    const char *path = renames ? "moved.so" : "lib.so";
    assert_int_equal(rename("lib.so", path), 0);
    change(path);
    assert_int_equal(depth_in(module), USP_ERROR_UNUSABLE);
    assert_non_null(strstr(problem_of(module), "lib.so: it has changed"));
    assert_int_equal(depth_in(module), USP_ERROR_UNUSABLE);
    assert_int_equal(unlink(path), 0);
}

TEST(a_changed_file_gives_an_error_and_never_its_new_rows)
{
    void (*const changes[])(const char *) = {cut_to_nothing, cut_inside_the_code, overwrite,
                                             overwrite_and_keep_times};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++)
        for (size_t way = 0; way < 4; way++)
            check_change(changes[i], limits[way % 2], way / 2);
}

TEST(a_patch_in_the_tick_of_the_load_is_noticed)
{
    for (size_t i = 0; i < 8; i++)
        check_change(patch_the_code, limits[i % 2], false);
    check_change(patch_the_code, limits[0], true);
}

TEST(the_next_load_gives_the_new_file)
{
    write_large_elf("lib.so", "build-01", 3);
    struct usp_module *old = load_usable(cache, "lib.so");
    overwrite("lib.so");
    assert_int_equal(depth_in(load_usable(cache, "lib.so")), NEW);
    assert_int_equal(depth_in(old), USP_ERROR_UNUSABLE);
}

TEST(a_deleted_or_replaced_file_stays_readable)
{
    for (size_t way = 0; way < 4; way++) {
        limit_descriptors(limits[way % 2]);
        write_large_elf("lib.so", "build-01", 3);
        struct usp_module *module = load_usable(cache, "lib.so");
        assert_int_equal(unlink("lib.so"), 0);
        if (way / 2)
            overwrite("lib.so");
        assert_int_equal(depth_in(module), OLD);
        assert_null(problem_of(module));
        unlink("lib.so");
    }
}

TEST(a_host_that_has_no_descriptor_left_still_gets_rows)
{
    limit_descriptors(limits[1]);
    write_large_elf("lib.so", "build-01", 3);
    struct usp_module *module = load_usable(cache, "lib.so");
    limit_descriptors(0);
    int depth = depth_in(module);
    limit_descriptors(limits[0]);
    assert_int_equal(depth, OLD);
}

TEST(a_descriptor_that_the_host_has_reused_is_left_alone)
{
    enum {
        SEARCHED = 64
    };
    write_large_elf("lib.so", "build-01", 3);
    overwrite("other.so");
    struct usp_module *module = load_usable(cache, "lib.so");
    struct stat file, each;
    assert_int_equal(stat("lib.so", &file), 0);
    int kept = 0;
    while (kept < SEARCHED && (fstat(kept, &each) || each.st_ino != file.st_ino))
        kept++;
    assert_int_equal(fcntl(kept, F_GETFD), FD_CLOEXEC);
    int other = open("other.so", O_RDONLY);
    assert_int_equal(dup2(other, kept), kept);
    assert_int_equal(depth_in(module), OLD);
    usp_cache_trim(cache, 0);
    assert_int_equal(close(kept), 0);
    close(other);
}

TEST(a_copy_outlasts_its_file_and_a_trim)
{
    struct usp_cache *copying;
    struct usp_cache_options options = {.struct_size = sizeof options, .largest_copy = LARGE_SIZE};
    assert_int_equal(usp_cache_create(&options, &copying), USP_OK);
    write_large_elf("lib.so", "build-01", 3);
    struct usp_module *module = load_usable(copying, "lib.so");
    cut_to_nothing("lib.so");
    usp_cache_trim(copying, 0);
    assert_int_equal(depth_in(module), OLD);
    usp_cache_destroy(copying);
}

static void copy_file(const char *path, const char *copy)
{
    int from = open(path, O_RDONLY);
    int to = open(copy, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_true(sendfile(to, from, NULL, INT_MAX) > LARGE_SIZE);
    close(from);
    close(to);
}

/* Puts a copy of the C library in the place of the real one, through which every stack passes. */
static int map_copy_of_libc(struct dl_phdr_info *object, size_t size, void *context)
{
    if (!strstr(object->dlpi_name, "/libc.so"))
        return 0;
    copy_file(object->dlpi_name, "libc.so");
    char path[PATH_MAX];
    struct dl_phdr_info copy = *object;
    copy.dlpi_name = realpath("libc.so", path);
    return map_own_object(&copy, size, context);
}

static void walk_into_changed_libc(struct own_chain *chain)
{
    struct usp_address_space *space;
    struct usp_unwinder *unwinder = NULL;
    struct usp_unwind_result result = {.struct_size = sizeof result};
    assert_false(usp_address_space_create(&space) || usp_unwinder_create(&unwinder) ||
                 map_own_process(cache, space));
    assert_int_equal(usp_unwind_dwarf(unwinder, space, &chain->state, &result), USP_OK);
    assert_true(is_whole_chain(chain, &result));
    uint64_t truth[OWN_MOST_CALLS];
    size_t count = result.frame_count;
    assert_in_range(count, 1, OWN_MOST_CALLS);
    memcpy(truth, result.addresses, count * sizeof *truth);

    assert_false(dl_iterate_phdr(map_copy_of_libc, &(struct own_mapper){cache, space}));
    assert_int_equal(truncate("libc.so", *(off_t *)chain->context), 0);
    for (int again = 0; again < 2; again++) {
        assert_int_equal(usp_unwind_dwarf(unwinder, space, &chain->state, &result), USP_OK);
        assert_int_equal(result.stop, USP_STOP_MODULE_MISSING);
        assert_in_range(result.frame_count, chain->call_count + 1, count - 1);
        assert_memory_equal(result.addresses, truth, result.frame_count * sizeof *truth);
        assert_non_null(strstr(problem_of(result.stopped_in), "libc.so: it has changed"));
    }
    usp_unwinder_destroy(unwinder);
    usp_address_space_destroy(space);
}

TEST(a_walk_is_right_as_far_as_a_file_that_has_shrunk)
{
    for (off_t size = 0; size < 1 << 20; size += 400000)
        run_chain(&(struct own_chain){.inspect = walk_into_changed_libc, .context = &size}, 5);
}

/* The loader would touch the library at exit, so this needs a process of its own. */
TEST(self_unwinding_starts_though_a_loaded_library_has_shrunk)
{
    void *real = dlopen("libm.so.6", RTLD_NOW);
    struct link_map *loaded = NULL;
    assert_int_equal(dlinfo(real, RTLD_DI_LINKMAP, &loaded), 0);
    for (off_t size = 0; size < 2; size++) {
        copy_file(loaded->l_name, "libm.so");
        pid_t child = fork();
        if (!child) {
            void *frames[4];
            signal(SIGBUS, SIG_DFL);
            _exit(!dlopen("./libm.so", RTLD_NOW) || truncate("libm.so", size * LARGE_SIZE) ||
                  usp_self_init() || !usp_backtrace(frames, 4));
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
}

/* A hostile header may point at any amount of nothing. */
TEST(the_holes_of_a_sparse_file_take_no_memory)
{
    enum {
        HOLE = 128 << 20,
        NAMES = 1 << 20
    };
    write_large_elf("lib.so", "build-01", 3);
    struct small_elf elf = small_elf("build-01");
    elf.header.e_shoff = sizeof elf;
    elf.header.e_shnum = 1;
    elf.header.e_shentsize = sizeof(Elf64_Shdr);
    Elf64_Shdr names = {.sh_type = SHT_STRTAB, .sh_offset = NAMES, .sh_size = HOLE};
    int fd = open("lib.so", O_WRONLY);
    assert_int_equal(writev(fd, (struct iovec[]){{&elf, sizeof elf}, {&names, sizeof names}}, 2),
                     sizeof elf + sizeof names);
    assert_false(ftruncate(fd, NAMES + HOLE) || close(fd));
    load_usable(cache, "lib.so");
    struct usp_cache_info info = {.struct_size = sizeof info};
    assert_int_equal(usp_cache_describe(cache, &info), USP_OK);
    assert_in_range(info.size, 1, HOLE / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_changed_file_gives_an_error_and_never_its_new_rows),
        CASE(a_patch_in_the_tick_of_the_load_is_noticed),
        CASE(the_next_load_gives_the_new_file),
        CASE(a_deleted_or_replaced_file_stays_readable),
        CASE(a_host_that_has_no_descriptor_left_still_gets_rows),
        CASE(a_descriptor_that_the_host_has_reused_is_left_alone),
        CASE(a_copy_outlasts_its_file_and_a_trim),
        CASE(self_unwinding_starts_though_a_loaded_library_has_shrunk),
        CASE(the_holes_of_a_sparse_file_take_no_memory),
        CASE(a_walk_is_right_as_far_as_a_file_that_has_shrunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
