#include "unit.h"

#include "base/common.h"

/* As a target's memory can be: harmless when it is checked, and not when it is used. */
static int changing(int *readings, int first, int later)
{
    return (*readings)++ ? later : first;
}

TEST(a_bound_holds_for_a_value_that_changes)
{
    int readings = 0;
    assert_int_equal(USP_MIN(changing(&readings, 5, INT32_MAX), 100), 5);
    readings = 0;
    assert_int_equal(USP_MAX(0, USP_MAX(changing(&readings, 5, -1), 1)), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bound_holds_for_a_value_that_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
