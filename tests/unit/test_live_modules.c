#include "os/live.h"
#include "unit.h"

/* With no process to copy it from, opening it fails as it does for one that has just ended. */
TEST(a_32_bit_vdso_that_could_not_be_copied_is_tried_again)
{
    struct usp_live_modules modules;
    usp_live_modules_init(&modules);
    struct usp_module_identity vdso = {.path = "[vdso]", .is_32_bit_vdso = true};
    struct usp_module *first = usp_live_module(modules.cache, &vdso);
    assert_ptr_equal(usp_live_module(modules.cache, &vdso), first);
    assert_false(usp_module_open(first));
    assert_false(usp_live_module(modules.cache, &vdso)->tried);
    usp_live_modules_deinit(&modules);
}

TEST(a_missing_file_with_no_build_id_is_not)
{
    struct usp_live_modules modules;
    usp_live_modules_init(&modules);
    struct usp_module_identity file = {.path = "/no/such/file"};
    struct usp_module *first = usp_live_module(modules.cache, &file);
    assert_false(usp_module_open(first));
    assert_ptr_equal(usp_live_module(modules.cache, &file), first);
    usp_live_modules_deinit(&modules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_32_bit_vdso_that_could_not_be_copied_is_tried_again),
        cmocka_unit_test(a_missing_file_with_no_build_id_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
