#include "engine/ebpf/window.h"
#include "unit.h"

#include "base/alloc.h"

#include <dlfcn.h>
#include <stdio.h>

static uint64_t oldest_position;

static struct usp_pool pool_of(size_t budget)
{
    struct usp_pool pool;
    usp_pool_init(&pool, budget);
    size_t bucket_count = pool.bucket_mask + (size_t)1;
    assert_true(pool.size + USP_POOL_LARGEST_RECORD + bucket_count * sizeof *pool.buckets <=
                budget);
    pool.bytes = usp_zalloc(1, pool.size + USP_POOL_LARGEST_RECORD);
    pool.buckets = usp_zalloc(bucket_count, sizeof *pool.buckets);
    oldest_position = 1;
    pool.oldest_position = &oldest_position;
    return pool;
}

/* The truth is what was last written for each key. */
TEST(a_record_is_whole_and_the_latest_or_gone)
{
    enum {
        KEYS = 200,
        MOST_WORDS = 2000
    };
    struct usp_pool pool = pool_of(512 << 10);
    struct {
        uint64_t filling, words, added_by;
    } truths[KEYS] = {0};
    uint64_t seed = 7;
    unsigned evicted_count = 0;
    for (int step = 0; step < 20000; step++) {
        uint64_t number = next_random(&seed) % KEYS;
        uint64_t key = usp_pool_mix(1, number);
        const uint64_t *found = usp_pool_find(&pool, key);
        bool is_recent = pool.added_bytes - truths[number].added_by < pool.size / 2;
        assert_true(truths[number].words ? found || !is_recent : !found);
        evicted_count += truths[number].words && !found;
        for (size_t i = 1; found && i < truths[number].words; i++)
            assert_true(found[i] == truths[number].filling);
        if (step % 7 == 0) {
            usp_pool_withdraw(&pool, key);
            truths[number].words = 0;
        } else if (step % 2) {
            truths[number].filling = next_random(&seed);
            truths[number].words = 2 + next_random(&seed) % MOST_WORDS;
            truths[number].added_by = pool.added_bytes;
            uint64_t *record = usp_pool_begin(&pool, key, truths[number].words * sizeof *record);
            for (size_t i = 1; i < truths[number].words; i++)
                record[i] = truths[number].filling;
            usp_pool_publish(&pool);
        }
    }
    assert_true(evicted_count > 1000);
    free(pool.bytes);
    free(pool.buckets);
}

/* A lazy PLT's entries have 16 bytes, and push a word in the instruction that ends at the 11th. */
static void assert_plt_rule(const struct usp_rule *rule, uint64_t address)
{
    assert_int_equal(rule->cfa, USP_RULE_SP);
    assert_int_equal(rule->cfa_offset, address % 16 < 11 ? 8 : 16);
}

/* Other tests hold the walker's own table against readelf. */
TEST(windows_have_the_walkers_rule_at_each_address_of_libc)
{
    Dl_info libc;
    assert_true(dladdr(stdout, &libc));
    struct usp_object *object = usp_object_open(libc.dli_fname, NULL);
    struct usp_unwind_source source = {
        .object = object, .root = "/nonexistent", .path = object->path, .records_only = true};
    struct usp_module module = {.object = object, .table = usp_lazy_table_create(&source)};
    struct usp_range plt = usp_object_section(object, ".plt")->addresses;
    struct usp_range text = usp_object_section(object, ".text")->addresses;
    struct usp_pool pool = pool_of(512 << 10);
    const struct usp_pool_window *window = NULL;
    for (uint64_t address = plt.start + 16; address < text.end; address++) {
        if (!window || address % USP_BIT(USP_POOL_WINDOW_BITS) == 0)
            window = usp_window_load(&pool, &module, address);
        struct usp_rule rule = usp_pool_window_rule(window, address);
        struct usp_range function;
        struct usp_rule wanted = usp_lazy_table_rule(module.table, address, &function);
        wanted.via |= address + 1 == function.end ? USP_POOL_ENDS_FUNCTION : 0;
        if (address < plt.end)
            assert_plt_rule(&rule, address);
        else if (memcmp(&rule, &wanted, sizeof rule) != 0)
            fail_msg("the rules differ at %#lx", address);
    }
    free(pool.bytes);
    free(pool.buckets);
    free(module.user_data); /* which loading a window has given it */
    usp_lazy_table_destroy(module.table);
    usp_object_destroy(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_whole_and_the_latest_or_gone),
        cmocka_unit_test(windows_have_the_walkers_rule_at_each_address_of_libc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
