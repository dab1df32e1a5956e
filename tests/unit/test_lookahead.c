#include "cfi/code/lookahead.h"
#include "unit.h"

#include <string.h>

enum {
    FRAME_SIZE = 64,
    LONGEST_BODY = 400,
    NOP = 0x90,
};

static bool describes_nothing(void *context, uint64_t pc, uint64_t return_address)
{
    (void)context, (void)pc, (void)return_address;
    return false;
}

/* The search has a budget of steps, which may run out at any instruction of the epilogue. */
TEST(a_method_has_its_frame_however_far_its_return_is)
{
    static const uint8_t epilogue[] = {
        0x48, 0x83, 0xc4, FRAME_SIZE - 16, /* add $48, %rsp */
        0x5d,                              /* pop %rbp */
        0x49, 0x3b, 0x27,                  /* cmp (%r15), %rsp */
        0x77, 0x01,                        /* ja past the return */
        0xc3,                              /* ret */
        0xf4,                              /* hlt */
    };
    const struct usp_arch *arch = &usp_arch_x86_64;
    uint8_t code[LONGEST_BODY + sizeof epilogue];
    memset(code, NOP, LONGEST_BODY);
    memcpy(code + LONGEST_BODY, epilogue, sizeof epilogue);
    struct usp_row declared = {
        .ra = arch->ra,
        .rules.cfa = {.kind = USP_CFA_REGISTER, .number = arch->sp, .offset = FRAME_SIZE}};
    declared.rules.registers[arch->ra] = (struct usp_register_rule){-8, .where = USP_AT_CFA};
    struct usp_lookahead task = {.arch = arch,
                                 .address = 0x1000,
                                 .code = {code, sizeof code},
                                 .body_row = &declared,
                                 .is_in_body = describes_nothing};
    for (uint64_t offset = 0; offset <= LONGEST_BODY; offset++) {
        struct usp_row row;
        assert_true(usp_look_ahead(&task, task.address + offset, &row));
        assert_int_equal(row.rules.cfa.number, arch->sp);
        assert_int_equal(row.rules.cfa.offset, FRAME_SIZE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_method_has_its_frame_however_far_its_return_is)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
