#include "cfi/expression.h"

#include "base/cursor.h"
#include "cfi/expression_opcodes.h"

enum {
    STACK_DEPTH = 64,
    MOST_STEPS = 1024
};

struct evaluator {
    const struct usp_expression_context *context;
    struct usp_bytes expression;
    struct usp_cursor code;
    enum usp_evaluation outcome;
    uint64_t unreadable_address;
    size_t depth;
    uint64_t stack[STACK_DEPTH];
};

static uint64_t fail(struct evaluator *evaluator, enum usp_evaluation outcome)
{
    if (evaluator->outcome == USP_EVALUATED)
        evaluator->outcome = outcome;
    return 0;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
    if (evaluator->depth == STACK_DEPTH)
        fail(evaluator, USP_EVALUATION_MALFORMED);
    else
        evaluator->stack[evaluator->depth++] =
            evaluator->context->arch->word_size == 4 ? (uint32_t)value : value;
}

static uint64_t peek(struct evaluator *evaluator, size_t below_top)
{
    if (below_top >= evaluator->depth)
        return fail(evaluator, USP_EVALUATION_MALFORMED);
    return evaluator->stack[evaluator->depth - 1 - below_top];
}

static uint64_t pop(struct evaluator *evaluator)
{
    uint64_t value = peek(evaluator, 0);
    evaluator->depth -= evaluator->depth > 0;
    return value;
}

static int64_t as_signed(const struct evaluator *evaluator, uint64_t value)
{
    return evaluator->context->arch->word_size == 4 ? (int32_t)value : (int64_t)value;
}

static void push_register(struct evaluator *evaluator, uint64_t number, int64_t offset)
{
    const struct usp_registers *registers = evaluator->context->registers;
    if (number == evaluator->context->arch->pc)
        push(evaluator, registers->pc + (uint64_t)offset);
    else if (number == USP_VECTOR_GRANULES && registers->vector_granules)
        push(evaluator, registers->vector_granules + (uint64_t)offset);
    else if (usp_register_known(registers, number))
        push(evaluator, registers->value[number] + (uint64_t)offset);
    else
        fail(evaluator, USP_EVALUATION_NO_REGISTER);
}

static void dereference(struct evaluator *evaluator, size_t size)
{
    uint64_t address = pop(evaluator);
    uint64_t value = 0;
    if (size == 0 || size > evaluator->context->arch->word_size) {
        fail(evaluator, USP_EVALUATION_MALFORMED);
    } else if (!usp_memory_read(evaluator->context->memory, address, size, &value)) {
        evaluator->unreadable_address = address;
        fail(evaluator, USP_EVALUATION_UNREADABLE);
    }
    push(evaluator, value);
}

static void branch(struct evaluator *evaluator, bool taken)
{
    int64_t distance = usp_read_signed(&evaluator->code, 2);
    if (taken && !evaluator->code.failed)
        evaluator->code = usp_cursor_at(evaluator->expression,
                                        usp_cursor_offset(&evaluator->code) + (uint64_t)distance);
}

/* Moves the top of the stack down to the `count`th place. */
static void rotate(struct evaluator *evaluator, size_t count)
{
    uint64_t top = peek(evaluator, 0);
    if (evaluator->depth < count) {
        fail(evaluator, USP_EVALUATION_MALFORMED);
        return;
    }
    uint64_t *lowest = &evaluator->stack[evaluator->depth - count];
    memmove(lowest + 1, lowest, (count - 1) * sizeof *lowest);
    *lowest = top;
}

static uint64_t combine(struct evaluator *evaluator, uint8_t operation, uint64_t a, uint64_t b)
{
    int64_t signed_a = as_signed(evaluator, a);
    int64_t signed_b = as_signed(evaluator, b);
    switch (operation) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_div:
        if (signed_b == 0)
            return fail(evaluator, USP_EVALUATION_MALFORMED);
        return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
    case DW_OP_mod:
        return b ? a % b : fail(evaluator, USP_EVALUATION_MALFORMED);
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)(signed_a >> USP_MIN(b, 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_ge:
        return signed_a >= signed_b;
    case DW_OP_gt:
        return signed_a > signed_b;
    case DW_OP_le:
        return signed_a <= signed_b;
    case DW_OP_lt:
        return signed_a < signed_b;
    default:
        return fail(evaluator, USP_EVALUATION_MALFORMED);
    }
}

/* Runs an operation that only pushes a value; false if it is another. */
static bool run_push(struct evaluator *evaluator, uint8_t operation)
{
    struct usp_cursor *code = &evaluator->code;
    switch (operation) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(evaluator, operation - DW_OP_lit0);
        return true;
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = (size_t)1 << (operation - DW_OP_const1u) / 2;
        push(evaluator,
             operation % 2 ? (uint64_t)usp_read_signed(code, size) : usp_read_unsigned(code, size));
        return true;
    }
    case DW_OP_constu:
    case DW_OP_consts:
        push(evaluator, usp_read_leb128(code, operation == DW_OP_consts));
        return true;
    case DW_OP_addr:
        push(evaluator, usp_read_unsigned(code, evaluator->context->arch->word_size) +
                            evaluator->context->bias);
        return true;
    case DW_OP_reg0 ... DW_OP_reg31: /* not allowed here, but libgcc takes it for the value */
        push_register(evaluator, operation - DW_OP_reg0, 0);
        return true;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(evaluator, operation - DW_OP_breg0, usp_read_sleb(code));
        return true;
    case DW_OP_regx:
    case DW_OP_bregx: {
        uint64_t number = usp_read_uleb(code);
        push_register(evaluator, number, operation == DW_OP_bregx ? usp_read_sleb(code) : 0);
        return true;
    }
    default:
        return false;
    }
}

static void run_operation(struct evaluator *evaluator, uint8_t operation)
{
    struct usp_cursor *code = &evaluator->code;
    switch (operation) {
    case DW_OP_nop:
        return;
    case DW_OP_deref:
        return dereference(evaluator, evaluator->context->arch->word_size);
    case DW_OP_deref_size:
        return dereference(evaluator, usp_read_u8(code));
    case DW_OP_dup:
        return push(evaluator, peek(evaluator, 0));
    case DW_OP_over:
        return push(evaluator, peek(evaluator, 1));
    case DW_OP_pick:
        return push(evaluator, peek(evaluator, usp_read_u8(code)));
    case DW_OP_drop:
        return (void)pop(evaluator);
    case DW_OP_swap:
        return rotate(evaluator, 2);
    case DW_OP_rot:
        return rotate(evaluator, 3);
    case DW_OP_abs: {
        uint64_t value = pop(evaluator);
        return push(evaluator, as_signed(evaluator, value) < 0 ? -value : value);
    }
    case DW_OP_neg:
        return push(evaluator, -pop(evaluator));
    case DW_OP_not:
        return push(evaluator, ~pop(evaluator));
    case DW_OP_plus_uconst:
        return push(evaluator, pop(evaluator) + usp_read_uleb(code));
    case DW_OP_skip:
        return branch(evaluator, true);
    case DW_OP_bra:
        return branch(evaluator, pop(evaluator) != 0);
    default: {
        uint64_t top = pop(evaluator);
        return push(evaluator, combine(evaluator, operation, pop(evaluator), top));
    }
    }
}

enum usp_evaluation usp_expression_evaluate(const struct usp_expression_context *context,
                                            struct usp_bytes expression, uint64_t *result)
{
    struct evaluator evaluator = {
        .context = context, .expression = expression, .code = usp_cursor_over(expression)};
    if (context->cfa)
        push(&evaluator, *context->cfa);
    for (unsigned steps = 0; usp_cursor_left(&evaluator.code) && !evaluator.outcome; steps++) {
        uint8_t operation = usp_read_u8(&evaluator.code);
        if (!run_push(&evaluator, operation))
            run_operation(&evaluator, operation);
        if (evaluator.code.failed || steps == MOST_STEPS)
            fail(&evaluator, USP_EVALUATION_MALFORMED);
    }
    *result = pop(&evaluator);
    if (evaluator.outcome == USP_EVALUATION_UNREADABLE)
        *result = evaluator.unreadable_address;
    return evaluator.outcome;
}
