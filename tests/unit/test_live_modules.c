#include "process/modules.h"
#include "unit.h"

/* Opens the mapping twice, and tells whether the second time gave a fresh module. */
static bool is_tried_again(struct usp_mapping_event mapping)
{
    struct usp_modules modules;
    usp_modules_init(&modules, (struct usp_file_finder){.same_machine = true}, NULL);
    struct usp_module *first = usp_modules_open_live(&modules, &mapping);
    assert_true(first->tried);
    assert_null(first->object);
    bool is_fresh = usp_modules_open_live(&modules, &mapping) != first;
    usp_modules_deinit(&modules);
    return is_fresh;
}

/* With no process to copy it from, opening it fails as it does for one that has just ended. */
TEST(a_32_bit_vdso_that_could_not_be_copied_is_tried_again)
{
    assert_true(is_tried_again(
        (struct usp_mapping_event){.addresses = {0x1000, 0x2000}, .identity.path = "[vdso]"}));
}

TEST(a_missing_file_with_no_build_id_is_not)
{
    assert_false(is_tried_again((struct usp_mapping_event){.identity.path = "/no/such/file"}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_32_bit_vdso_that_could_not_be_copied_is_tried_again),
        cmocka_unit_test(a_missing_file_with_no_build_id_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
