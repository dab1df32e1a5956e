/* The public cache, over small ELF files that the tests write. */
#include "small_elf.h"

#include <sys/stat.h>

static char folder[] = "/tmp/unspool-modules-XXXXXX";
static struct usp_cache *cache;

/* As a linker does. */
static void replace_library(const char *build_id)
{
    struct small_elf elf = small_elf(build_id);
    write_file("new.so", &elf, sizeof elf);
    assert_int_equal(rename("new.so", "lib.so"), 0);
}

static int set_up(__attribute__((unused)) void **state)
{
    return usp_cache_create(NULL, &cache);
}

static int tear_down(__attribute__((unused)) void **state)
{
    usp_cache_destroy(cache);
    unlink("lib.so");
    return 0;
}

/* Loads /lib.so with the folder as its sysroot. */
static struct usp_module *load(const char *build_id, int status)
{
    struct usp_load_options options = {sizeof options,         folder, build_id,
                                       build_id ? ID_SIZE : 0, 0,      0};
    struct usp_module *module = NULL;
    assert_int_equal(usp_cache_load_file(cache, "/lib.so", &options, &module), status);
    return module;
}

static struct usp_module_info info_of(const struct usp_module *module)
{
    struct usp_module_info info = {.struct_size = sizeof info};
    assert_int_equal(usp_module_describe(module, &info), USP_OK);
    return info;
}

static void assert_problem(const struct usp_module *module, const char *words)
{
    struct usp_unwind_row row = {.struct_size = sizeof row};
    assert_non_null(strstr(info_of(module).problem, "/lib.so: "));
    assert_non_null(strstr(info_of(module).problem, words));
    assert_int_equal(usp_module_find_row(module, LOADED_AT, &row), USP_ERROR_UNUSABLE);
}

TEST(one_file_is_one_module_until_it_is_replaced)
{
    replace_library("11111111");
    struct usp_module *first = load(NULL, USP_OK);
    assert_ptr_equal(load("11111111", USP_OK), first);
    struct usp_module *by_another_root;
    struct usp_load_options options = {.struct_size = sizeof options, .sysroot = "."};
    assert_int_equal(usp_cache_load_file(cache, "/lib.so", &options, &by_another_root), USP_OK);
    assert_ptr_equal(by_another_root, first);

    replace_library("22222222");
    assert_memory_equal(info_of(load(NULL, USP_OK)).build_id, "22222222", ID_SIZE);
    struct usp_module_info info = info_of(first);
    assert_memory_equal(info.build_id, "11111111", ID_SIZE);
    assert_int_equal(info.build_id_size, ID_SIZE);
    assert_string_equal(info.path, "/lib.so");
    assert_int_equal(info.machine, USP_MACHINE_X86_64);
    assert_null(info.problem);
}

TEST(another_build_is_refused_even_if_it_is_in_the_cache)
{
    replace_library("11111111");
    struct usp_module *stand_in = load("22222222", USP_ERROR_BUILD_ID);
    assert_problem(stand_in, "its build id is 3131313131313131, not 3232323232323232");
    assert_memory_equal(info_of(stand_in).build_id, "22222222", ID_SIZE);
    assert_ptr_not_equal(load(NULL, USP_OK), stand_in);
    assert_ptr_equal(load("22222222", USP_ERROR_BUILD_ID), stand_in);

    struct small_elf elf = small_elf("11111111");
    struct usp_load_options options = {sizeof options, NULL, "22222222", ID_SIZE, 0, 0};
    assert_int_equal(usp_cache_load_bytes(cache, "/lib.so", &elf, sizeof elf, &options, &stand_in),
                     USP_ERROR_BUILD_ID);
    assert_problem(stand_in, "not the file that ran");
}

TEST(an_unusable_file_is_named_and_tried_again)
{
    assert_problem(load(NULL, USP_ERROR_UNUSABLE), "No such file");
    assert_int_equal(mkfifo("lib.so", 0644), 0);
    assert_problem(load(NULL, USP_ERROR_UNUSABLE), "not a regular file");
    unlink("lib.so");
    write_file("lib.so", "text", 4);
    assert_problem(load(NULL, USP_ERROR_UNUSABLE), "not an ELF file");
    struct small_elf elf = small_elf("11111111");
    elf.header.e_machine = EM_RISCV;
    write_file("lib.so", &elf, sizeof elf);
    assert_problem(load(NULL, USP_ERROR_UNUSABLE), "unsupported architecture");
    elf = small_elf("11111111");
    elf.header.e_type = ET_REL;
    write_file("lib.so", &elf, sizeof elf);
    assert_problem(load(NULL, USP_ERROR_UNUSABLE), "object file");
    replace_library("11111111");
    load(NULL, USP_OK);
}

TEST(a_copied_file_may_be_cut_short)
{
    usp_cache_destroy(cache);
    struct usp_cache_options options = {sizeof options, .largest_copy = sizeof(struct small_elf)};
    assert_int_equal(usp_cache_create(&options, &cache), USP_OK);
    replace_library("11111111");
    struct usp_module *module = load(NULL, USP_OK);
    assert_int_equal(truncate("lib.so", 0), 0);
    struct usp_unwind_row row = {.struct_size = sizeof row};
    assert_int_equal(usp_module_find_row(module, LOADED_AT + 1, &row), USP_OK);
    assert_int_equal(row.method, USP_METHOD_CODE_ANALYSIS);
    assert_int_equal(row.cfa.offset, 16);
}

TEST(bytes_that_are_cut_anywhere_get_an_answer)
{
    struct small_elf elf = small_elf("11111111");
    for (size_t size = 0; size < sizeof elf; size++) {
        struct usp_module *module;
        struct usp_unwind_row row = {.struct_size = sizeof row};
        int status = usp_cache_load_bytes(cache, "cut", &elf, size, NULL, &module);
        assert_int_equal(info_of(module).problem != NULL, status == USP_ERROR_UNUSABLE);
        if (size <= offsetof(struct small_elf, code))
            assert_true(usp_module_find_row(module, LOADED_AT, &row) < 0);
    }
}

TEST(an_address_is_located_in_what_is_left_of_a_mapping)
{
    struct usp_address_space *space;
    struct usp_module *generated;
    struct usp_address_info place = {.struct_size = sizeof place};
    uint64_t code = offsetof(struct small_elf, code);
    replace_library("11111111");
    struct usp_module *library = load(NULL, USP_OK);
    assert_int_equal(usp_cache_load_file(cache, "//anon", NULL, &generated), USP_OK);
    assert_true(info_of(generated).is_generated && !info_of(library).is_generated);
    assert_int_equal(usp_address_space_create(&space), USP_OK);
    assert_int_equal(usp_address_space_map(space, 0x7000, 0x1000, 0, library), USP_OK);
    assert_int_equal(usp_address_space_unmap(space, 0x7010, 0x10), USP_OK);
    assert_int_equal(usp_address_space_map(space, 0x7800, 0x10, 0, generated), USP_OK);

    assert_int_equal(usp_address_space_locate(space, 0x7010, &place), USP_ERROR_NOT_FOUND);
    assert_int_equal(usp_address_space_locate(space, 0x7002 + code, &place), USP_OK);
    assert_ptr_equal(place.module, library);
    assert_int_equal(place.file_offset, code + 2);
    assert_int_equal(place.file_address, LOADED_AT + 2);
    assert_int_equal(usp_address_space_locate(space, 0x780f, &place), USP_OK);
    assert_ptr_equal(place.module, generated);
    assert_int_equal(place.file_address, USP_NO_ADDRESS);
    usp_address_space_destroy(space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(one_file_is_one_module_until_it_is_replaced),
        CASE(another_build_is_refused_even_if_it_is_in_the_cache),
        CASE(an_unusable_file_is_named_and_tried_again),
        CASE(a_copied_file_may_be_cut_short),
        CASE(bytes_that_are_cut_anywhere_get_an_answer),
        CASE(an_address_is_located_in_what_is_left_of_a_mapping),
    };
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return rmdir(folder) != 0 || failed;
}
