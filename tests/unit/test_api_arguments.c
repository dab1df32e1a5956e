/* The public API's answers to wrong arguments, and to callers of other versions. */
#include "unit.h"

#include <limits.h>
#include <string.h>
#include <unspool/unspool.h>

static struct usp_cache *cache;
static struct usp_module *module;
static struct usp_address_space *space;
static struct usp_unwinder *unwinder;

static const uint64_t values[3] = {0x7000, 0x7000, 0x100000};
static const struct usp_perf_state sound_perf = {.struct_size = sizeof sound_perf,
                                                 .machine = USP_MACHINE_X86_64,
                                                 .abi = USP_ABI_64,
                                                 .register_mask = 0x1c0, /* BP, SP and IP */
                                                 .registers = values,
                                                 .register_count = 3};
static const struct usp_dwarf_state sound_dwarf = {.struct_size = sizeof sound_dwarf,
                                                   .machine = USP_MACHINE_X86_64,
                                                   .abi = USP_ABI_64,
                                                   .registers = values,
                                                   .register_count = 3,
                                                   .stack = values,
                                                   .stack_size = sizeof values};
static struct usp_unwind_result result = {.struct_size = sizeof result};

#define REFUSED(call) assert_int_equal(call, USP_ERROR_ARGUMENT)

static int count_row(void *count, const struct usp_unwind_row *row)
{
    assert_int_equal(row->struct_size, sizeof *row);
    return ++*(int *)count == 3 ? 42 : 0;
}

TEST(null_is_refused_by_the_cache_and_its_modules)
{
    struct usp_module *loaded = NULL;
    struct usp_module_info info = {.struct_size = sizeof info};
    struct usp_unwind_row row = {.struct_size = sizeof row};
    struct usp_recovery recovery;
    struct usp_load_options no_id = {.struct_size = sizeof no_id, .build_id_size = 20};
    REFUSED(usp_machine_from_uname(NULL));
    REFUSED(usp_cache_create(NULL, NULL));
    REFUSED(usp_cache_load_file(NULL, "/a", NULL, &loaded));
    REFUSED(usp_cache_load_file(cache, NULL, NULL, &loaded));
    REFUSED(usp_cache_load_file(cache, "/a", NULL, NULL));
    REFUSED(usp_cache_load_file(cache, "/a", &no_id, &loaded));
    REFUSED(usp_cache_load_bytes(NULL, "a", "a", 1, NULL, &loaded));
    REFUSED(usp_cache_load_bytes(cache, NULL, "a", 1, NULL, &loaded));
    REFUSED(usp_cache_load_bytes(cache, "a", NULL, 1, NULL, &loaded));
    REFUSED(usp_cache_load_bytes(cache, "a", "a", SIZE_MAX, NULL, &loaded));
    REFUSED(usp_cache_load_bytes(cache, "a", "a", 1, NULL, NULL));
    assert_null(loaded);
    REFUSED(usp_module_describe(NULL, &info));
    REFUSED(usp_module_describe(module, NULL));
    REFUSED(usp_module_find_row(NULL, 0, &row));
    REFUSED(usp_module_find_row(module, 0, NULL));
    REFUSED(usp_module_find_recovery(NULL, 0, 0, &recovery));
    REFUSED(usp_module_find_recovery(module, 0, 0, NULL));
    REFUSED(usp_module_find_recovery(module, 0, UINT_MAX, &recovery));
    REFUSED(usp_module_each_row(NULL, 0, count_row, NULL));
    REFUSED(usp_module_each_row(module, 0, NULL, NULL));
    usp_cache_destroy(NULL);
}

TEST(null_and_wrong_ranges_are_refused_by_address_spaces)
{
    struct usp_address_space *copy;
    struct usp_address_info place = {.struct_size = sizeof place};
    REFUSED(usp_address_space_create(NULL));
    REFUSED(usp_address_space_copy(NULL, &copy));
    REFUSED(usp_address_space_copy(space, NULL));
    REFUSED(usp_address_space_map(NULL, 1, 1, 0, module));
    REFUSED(usp_address_space_map(space, 1, 1, 0, NULL));
    REFUSED(usp_address_space_map(space, 1, 0, 0, module));
    REFUSED(usp_address_space_map(space, 2, UINT64_MAX, 0, module));
    REFUSED(usp_address_space_unmap(NULL, 1, 1));
    REFUSED(usp_address_space_unmap(space, 2, UINT64_MAX));
    REFUSED(usp_address_space_locate(NULL, 0, &place));
    REFUSED(usp_address_space_locate(space, 0, NULL));
    usp_address_space_destroy(NULL);
}

TEST(null_is_refused_by_unwinders)
{
    REFUSED(usp_unwinder_create(NULL));
    REFUSED(usp_unwind_perf(NULL, space, &sound_perf, &result));
    REFUSED(usp_unwind_perf(unwinder, NULL, &sound_perf, &result));
    REFUSED(usp_unwind_perf(unwinder, space, NULL, &result));
    REFUSED(usp_unwind_perf(unwinder, space, &sound_perf, NULL));
    REFUSED(usp_unwind_dwarf(NULL, space, &sound_dwarf, &result));
    REFUSED(usp_unwind_dwarf(unwinder, NULL, &sound_dwarf, &result));
    REFUSED(usp_unwind_dwarf(unwinder, space, NULL, &result));
    REFUSED(usp_unwind_dwarf(unwinder, space, &sound_dwarf, NULL));
    usp_unwinder_destroy(NULL);
}

/* The status of a walk from the sound state with one field changed. */
#define WALK_WITH(kind, field, value)                                                              \
    ({                                                                                             \
        struct usp_##kind##_state changed = sound_##kind;                                          \
        changed.field = value;                                                                     \
        usp_unwind_##kind(unwinder, space, &changed, &result);                                     \
    })

TEST(each_field_of_a_state_is_checked)
{
    assert_int_equal(WALK_WITH(perf, flags, USP_UNWIND_IN_KERNEL), USP_OK);
    assert_int_equal(result.addresses[0], values[2]);
    REFUSED(WALK_WITH(perf, registers, NULL));
    REFUSED(WALK_WITH(perf, register_count, 2));
    REFUSED(WALK_WITH(perf, register_count, SIZE_MAX));
    REFUSED(WALK_WITH(perf, stack_size, 8));
    assert_int_equal(WALK_WITH(perf, flags, 8), USP_ERROR_TOO_NEW);
    assert_int_equal(WALK_WITH(perf, machine, 243), USP_ERROR_UNSUPPORTED);
    assert_int_equal(WALK_WITH(perf, machine, USP_MACHINE_I386), USP_ERROR_UNSUPPORTED);
    assert_int_equal(WALK_WITH(perf, abi, 3), USP_ERROR_UNSUPPORTED);
    assert_int_equal(WALK_WITH(perf, register_mask, 7), USP_ERROR_NOT_IN_MASK);
    assert_int_equal(WALK_WITH(perf, abi, USP_ABI_NONE), USP_OK);
    assert_int_equal(result.stop, USP_STOP_NO_USER_STACK);
    assert_int_equal(result.frame_count, 0);

    assert_int_equal(WALK_WITH(dwarf, flags, USP_UNWIND_IN_KERNEL), USP_OK);
    REFUSED(WALK_WITH(dwarf, registers, NULL));
    REFUSED(WALK_WITH(dwarf, stack, NULL));
    REFUSED(WALK_WITH(dwarf, stack_size, 0));
    assert_int_equal(WALK_WITH(dwarf, flags, 2), USP_ERROR_TOO_NEW);
    assert_int_equal(WALK_WITH(dwarf, machine, -1), USP_ERROR_UNSUPPORTED);
    assert_int_equal(WALK_WITH(dwarf, abi, USP_ABI_NONE), USP_ERROR_UNSUPPORTED);
}

TEST(a_size_that_no_version_has_is_refused)
{
    const size_t sizes[] = {0, sizeof(size_t), SIZE_MAX};
    for (size_t i = 0; i < 3; i++) {
        struct usp_cache *other;
        struct usp_module *loaded;
        REFUSED(WALK_WITH(perf, struct_size, sizes[i]));
        REFUSED(WALK_WITH(dwarf, struct_size, sizes[i]));
        REFUSED(usp_cache_create(&(struct usp_cache_options){.struct_size = sizes[i]}, &other));
        struct usp_load_options options = {.struct_size = sizes[i]};
        REFUSED(usp_cache_load_file(cache, "/a", &options, &loaded));
        REFUSED(usp_module_describe(module, &(struct usp_module_info){.struct_size = sizes[i]}));
        REFUSED(usp_module_find_row(module, 0, &(struct usp_unwind_row){.struct_size = sizes[i]}));
        struct usp_unwind_result unsized = {.struct_size = sizes[i]};
        REFUSED(usp_unwind_perf(unwinder, space, &sound_perf, &unsized));
    }
}

TEST(a_newer_caller_is_served_unless_it_asks_for_something_new)
{
    struct {
        struct usp_perf_state known;
        uint64_t newer;
    } argument = {sound_perf, 0};
    struct {
        struct usp_unwind_result known;
        uint64_t newer;
    } answer = {{.struct_size = sizeof answer}, 7};
    argument.known.struct_size = sizeof argument;
    assert_int_equal(usp_unwind_perf(unwinder, space, &argument.known, &answer.known), USP_OK);
    assert_int_equal(answer.known.frame_count, 1);
    assert_int_equal(answer.known.struct_size, sizeof answer);
    assert_int_equal(answer.newer, 0);
    argument.newer = UINT64_C(1) << 63;
    assert_int_equal(usp_unwind_perf(unwinder, space, &argument.known, &result), USP_ERROR_TOO_NEW);
    assert_int_equal(usp_module_each_row(module, 2, count_row, NULL), USP_ERROR_TOO_NEW);
}

TEST(a_callback_stops_the_rows)
{
    int count = 0;
    assert_int_equal(usp_module_each_row(module, 0, count_row, &count), 42);
    assert_int_equal(count, 3);
}

TEST(every_number_has_a_name_and_any_other_is_unknown)
{
    const int others[] = {INT_MIN, -100, 100, INT_MAX};
    for (size_t i = 0; i < 4; i++) {
        assert_string_equal(usp_status_text(others[i]), "unknown status");
        assert_string_equal(usp_method_name(others[i]), "unknown");
        assert_string_equal(usp_stop_name(others[i]), "unknown");
        assert_string_equal(usp_machine_name(others[i]), "unknown");
    }
    for (int status = USP_OK; status >= USP_ERROR_DAMAGED; status--)
        assert_null(strstr(usp_status_text(status), "unknown"));
    for (int method = USP_METHOD_REGISTERS; method <= USP_METHOD_COMPACT_UNWIND; method++)
        assert_string_not_equal(usp_method_name(method), "unknown");
    for (int stop = USP_STOP_ROOT; stop <= USP_STOP_EVENT_SKID; stop++)
        assert_string_not_equal(usp_stop_name(stop), "unknown");
}

static int set_up(__attribute__((unused)) void **state)
{
    return usp_cache_create(NULL, &cache) || usp_address_space_create(&space) ||
           usp_unwinder_create(&unwinder) ||
           usp_cache_load_file(cache, "/proc/self/exe", NULL, &module);
}

static int tear_down(__attribute__((unused)) void **state)
{
    usp_unwinder_destroy(unwinder);
    usp_address_space_destroy(space);
    usp_cache_destroy(cache);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_refused_by_the_cache_and_its_modules),
        cmocka_unit_test(null_and_wrong_ranges_are_refused_by_address_spaces),
        cmocka_unit_test(null_is_refused_by_unwinders),
        cmocka_unit_test(each_field_of_a_state_is_checked),
        cmocka_unit_test(a_size_that_no_version_has_is_refused),
        cmocka_unit_test(a_newer_caller_is_served_unless_it_asks_for_something_new),
        cmocka_unit_test(a_callback_stops_the_rows),
        cmocka_unit_test(every_number_has_a_name_and_any_other_is_unknown),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
