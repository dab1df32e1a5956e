#include "unit.h"
#include "walk/space.h"

enum {
    PAGES = 64
};

/* The truth is a plain array with one entry a page. */
TEST(random_mappings_agree_with_a_page_table)
{
    static struct usp_module modules[3];
    struct usp_mapping pages[PAGES] = {0};
    struct usp_space space = {0};
    uint64_t seed = 5;
    for (int step = 0; step < 20000; step++) {
        uint64_t start = next_random(&seed) % PAGES;
        uint64_t end = start + next_random(&seed) % (PAGES - start + 1) / (1 + step % 4);
        uint64_t offset = next_random(&seed) % 1000;
        struct usp_module *module = step % 5 ? &modules[step % 3] : NULL;
        uint64_t stamp = space.stamp;
        if (module)
            usp_space_map(&space, (struct usp_mapping){{start, end}, offset, module});
        else
            usp_space_unmap(&space, (struct usp_range){start, end});

        for (uint64_t page = start; page < end; page++) {
            if (pages[page].module)
                assert_int_not_equal(space.stamp, stamp);
            pages[page] = (struct usp_mapping){.offset = offset + page - start, .module = module};
        }
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct usp_mapping *found = usp_space_find(&space, page);
            assert_ptr_equal(found ? found->module : NULL, pages[page].module);
            if (found)
                assert_int_equal(found->offset + page - found->addresses.start, pages[page].offset);
        }
    }
    usp_space_deinit(&space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_mappings_agree_with_a_page_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
