#include "cfi/expression.h"
#include "unit.h"

#include "arch/x86_64.h"

static const uint64_t stack_words[] = {0x1122334455667788, 0x7008};

static enum usp_evaluation evaluate(const void *code, size_t size, uint64_t *result)
{
    struct usp_registers registers = {.pc = 0x102b};
    usp_register_set(&registers, USP_RSP, 0x7000);
    usp_register_set(&registers, USP_R9, 1);
    struct usp_memory memory = {.stack_address = 0x7000,
                                .stack = {(const uint8_t *)stack_words, sizeof stack_words}};
    struct usp_expression_context context = {&usp_arch_x86_64, &registers, &memory, 0x500000, NULL};
    return usp_expression_evaluate(&context, (struct usp_bytes){code, size}, result);
}

#define EXPECT(outcome, code) assert_int_equal(evaluate(code, sizeof(code) - 1, &result), outcome)
#define EXPECT_VALUE(value, code)                                                                  \
    do {                                                                                           \
        uint64_t result;                                                                           \
        EXPECT(USP_EVALUATED, code);                                                               \
        assert_int_equal(result, value);                                                           \
    } while (0)

TEST(constants)
{
    EXPECT_VALUE(31, "\x4f");
    EXPECT_VALUE(0xff, "\x08\xff");
    EXPECT_VALUE(-1, "\x09\xff");
    EXPECT_VALUE(0xfffe, "\x0a\xfe\xff");
    EXPECT_VALUE(-2, "\x0b\xfe\xff");
    EXPECT_VALUE(0xfffffffd, "\x0c\xfd\xff\xff\xff");
    EXPECT_VALUE(-3, "\x0d\xfd\xff\xff\xff");
    EXPECT_VALUE(0x0807060504030201, "\x0e\1\2\3\4\5\6\7\x08");
    EXPECT_VALUE(12857, "\x10\xb9\x64"); /* DWARF 5, tables 7.7 and 7.8 */
    EXPECT_VALUE(-129, "\x11\xff\x7e");
    EXPECT_VALUE(0x500010, "\x03\x10\0\0\0\0\0\0\0");
}

TEST(arithmetic)
{
    EXPECT_VALUE(4, "\x37\x33\x1c");
    EXPECT_VALUE(21, "\x37\x33\x1e");
    EXPECT_VALUE(-2, "\x37\x1f\x33\x1b");
    EXPECT_VALUE(1, "\x37\x33\x1d");
    EXPECT_VALUE(7, "\x37\x1f\x19");
    EXPECT_VALUE(~UINT64_C(7), "\x37\x20");
    EXPECT_VALUE(6 | 3, "\x36\x33\x21");
    EXPECT_VALUE(6 ^ 3, "\x36\x33\x27");
    EXPECT_VALUE(-4, "\x38\x1f\x31\x26");
    EXPECT_VALUE(UINT64_MAX >> 1, "\x30\x20\x31\x25");
    EXPECT_VALUE(0, "\x31\x08\x40\x24");
    EXPECT_VALUE(1, "\x31\x1f\x30\x2d"); /* comparisons are signed */
    EXPECT_VALUE(0, "\x31\x1f\x30\x2b");
    EXPECT_VALUE(1, "\x31\x31\x2c");
    EXPECT_VALUE(1, "\x31\x31\x29");
    EXPECT_VALUE(0, "\x31\x31\x2e");
    EXPECT_VALUE(UINT64_C(1) << 63, "\x31\x08\x3f\x24\x31\x1f\x1b"); /* INT64_MIN / -1 */
}

TEST(stack_operations_and_branches)
{
    EXPECT_VALUE(6, "\x33\x12\x22");
    EXPECT_VALUE(1, "\x31\x32\x13\x96");
    EXPECT_VALUE(1, "\x31\x32\x14");
    EXPECT_VALUE(1, "\x31\x32\x33\x15\x02");
    EXPECT_VALUE(1, "\x31\x32\x16");
    EXPECT_VALUE(2, "\x31\x32\x33\x17");
    EXPECT_VALUE(3, "\x31\x32\x33\x17\x13\x13");
    EXPECT_VALUE(1, "\x31\x2f\x01\x00\x32");
    EXPECT_VALUE(0, "\x35\x31\x1c\x12\x28\xfa\xff"); /* counts down from five */
}

TEST(registers_and_memory)
{
    EXPECT_VALUE(0x7010, "\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"); /* a lazy PLT entry */
    EXPECT_VALUE(0x7010, "\x77\x00\x79\x00\x38\x1e\x22\x06\x23\x08");     /* *(rsp+r9*8)+8 */
    EXPECT_VALUE(0x7788, "\x92\x07\x00\x94\x02");
}

TEST(failures)
{
    uint64_t result;
    EXPECT(USP_EVALUATION_MALFORMED, "");
    EXPECT(USP_EVALUATION_MALFORMED, "\x31\x22");
    EXPECT(USP_EVALUATION_MALFORMED, "\x31\x30\x1b");
    EXPECT(USP_EVALUATION_MALFORMED, "\x0c\x01");
    EXPECT(USP_EVALUATION_MALFORMED, "\x2f\xfd\xff");
    EXPECT(USP_EVALUATION_MALFORMED, "\x31\x2f\xfc\xff");
    EXPECT(USP_EVALUATION_MALFORMED, "\x31\x2f\x00\x80");
    EXPECT(USP_EVALUATION_MALFORMED, "\x77\x00\x94\x09");
    EXPECT(USP_EVALUATION_MALFORMED, "\x31\x31\x9c");
    EXPECT(USP_EVALUATION_NO_REGISTER, "\x73\x00");
    EXPECT(USP_EVALUATION_UNREADABLE, "\x77\x09\x06");
    assert_int_equal(result, 0x7009);
}

TEST(random_bytes_end)
{
    uint64_t seed = 1;
    unsigned evaluated = 0;
    for (int trial = 0; trial < 200000; trial++) {
        uint8_t code[8];
        for (size_t i = 0; i < sizeof code; i++)
            code[i] = (uint8_t)(next_random(&seed) % (trial % 2 ? 0x98 : 0x38));
        uint64_t result;
        evaluated += evaluate(code, 1 + trial % sizeof code, &result) == USP_EVALUATED;
    }
    assert_in_range(evaluated, 1000, 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants),
        cmocka_unit_test(arithmetic),
        cmocka_unit_test(stack_operations_and_branches),
        cmocka_unit_test(registers_and_memory),
        cmocka_unit_test(failures),
        cmocka_unit_test(random_bytes_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
