#include "runtime/v8/translation.h"
#include "unit.h"

#include "base/alloc.h"

/* Opcodes of V8 13.6. */
enum {
    FRAME = 1,
    BEGIN = 14,
    OPTIMIZED_OUT = 37,
};

/* A signed operand. */
static void put_number(uint8_t **bytes, unsigned number)
{
    for (number *= 2; number >= 0x80; number >>= 7)
        arrput(*bytes, (uint8_t)(number | 0x80));
    arrput(*bytes, (uint8_t)number);
}

/* Makes a translation in which frame n has literal n, and returns how many frames are read. */
static size_t frames_read(unsigned frame_count, unsigned values_in_each, size_t *budget)
{
    uint8_t *bytes = NULL;
    arrput(bytes, BEGIN);
    for (unsigned i = 0; i < 3; i++)
        put_number(&bytes, i ? frame_count : 0);
    for (unsigned frame = 0; frame < frame_count; frame++) {
        arrput(bytes, FRAME);
        for (unsigned i = 0; i < 4; i++)
            put_number(&bytes, frame);
        for (unsigned i = 0; i < values_in_each; i++)
            arrput(bytes, OPTIMIZED_OUT);
    }
    struct usp_v8_virtual_frame *frames =
        usp_v8_translate((struct usp_bytes){bytes, arrlenu(bytes)}, 0, budget);
    size_t count = arrlenu(frames);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(frames[i].literal, i);
    arrfree(frames);
    arrfree(bytes);
    return count;
}

TEST(more_frames_than_any_compiler_inlines_are_damage)
{
    size_t budget = SIZE_MAX;
    assert_int_equal(frames_read(32, 5, &budget), 32);
    assert_int_equal(frames_read(100000, 0, &budget), 0);
}

TEST(translations_share_one_budget)
{
    size_t budget = 1500;
    assert_int_equal(frames_read(2, 1000, &budget), 2);
    assert_int_equal(frames_read(2, 1000, &budget), 0);
    assert_int_equal(budget, 0);
    assert_int_equal(frames_read(1, 0, &budget), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_frames_than_any_compiler_inlines_are_damage),
        cmocka_unit_test(translations_share_one_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
