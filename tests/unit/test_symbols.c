/* usp_object_defines takes a short cut through the hash table. The dynamic linker is the truth. */
#include "object/symbols.h"
#include "unit.h"

#include "base/alloc.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>

TEST(the_hash_table_finds_what_the_dynamic_linker_does)
{
    struct link_map *map;
    void *library = dlopen(LIBM_SO, RTLD_NOW);
    assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &map), 0);
    struct usp_object *object = usp_object_open(map->l_name, NULL);
    assert_non_null(object);
    struct usp_object_symbol *symbols = NULL;
    usp_object_symbols_starting(object, "", &symbols);
    size_t checked_count = 0;
    USP_EACH (symbol, symbols) {
        USP_AUTO_FREE char *longer = usp_format("%s_", symbol->name);
        assert_true(usp_object_defines(object, symbol->name, 0));
        assert_int_equal(usp_object_defines(object, longer, 0), dlsym(library, longer) != NULL);
        checked_count += dlsym(library, symbol->name) != NULL;
    }
    assert_true(checked_count > 500);
    assert_false(usp_object_defines(object, "fputs", SIZE_MAX)); /* which it only imports */
    arrfree(symbols);
    usp_object_destroy(object);
}

TEST(a_table_with_no_hash_is_searched_only_if_it_is_small)
{
    struct usp_object *object = usp_object_open("/proc/self/exe", NULL);
    assert_true(usp_object_defines(object, "usp_object_defines", SIZE_MAX));
    assert_false(usp_object_defines(object, "usp_object_defines", 16));
    usp_object_destroy(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hash_table_finds_what_the_dynamic_linker_does),
        cmocka_unit_test(a_table_with_no_hash_is_searched_only_if_it_is_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
