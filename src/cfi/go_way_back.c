#include "cfi/go_way_back.h"

#include <string.h>

/* A thread's stack is left for a goroutine's in a call from one of these. */
static const char *const thread_stack_owners[] = {"runtime.mstart", "crosscall2"};

/* With a CFA on the stack: leaves it there and ends, if the word below it returns into `code`. */
static void put_test(struct usp_expression_writer *writer, const struct usp_arch *arch,
                     struct usp_range code)
{
    enum {
        JUMP_SIZE = 3
    };
    usp_expression_put(writer, DW_OP_dup);
    usp_expression_put(writer, (uint8_t)(DW_OP_lit0 + arch->word_size));
    usp_expression_put(writer, DW_OP_minus);
    usp_expression_put(writer, DW_OP_deref);
    usp_expression_put(writer, DW_OP_addr);
    usp_expression_put_number(writer, code.start + 1, arch->word_size);
    usp_expression_put(writer, DW_OP_minus);
    /* Comparisons are signed, so the sign bit is shifted away. */
    usp_expression_put(writer, DW_OP_lit0 + 1);
    usp_expression_put(writer, DW_OP_shr);
    usp_expression_put(writer, DW_OP_const4s);
    usp_expression_put_number(writer, (code.end - code.start) / 2, sizeof(int32_t));
    usp_expression_put(writer, DW_OP_lt);
    usp_expression_put(writer, DW_OP_bra);
    usp_expression_put_number(writer, sizeof writer->code - writer->size - (JUMP_SIZE - 1),
                              sizeof(int16_t));
}

static bool keep_largest(void *context, struct usp_range addresses, int32_t size)
{
    int32_t *largest = context;
    (void)addresses;
    *largest = USP_MAX(*largest, size);
    return true;
}

void usp_go_way_back_init(struct usp_go_way_back *way_back, const struct usp_arch *arch,
                          const struct usp_pclntab *table)
{
    enum {
        MOST_OWNERS = 3,
        BACK_JUMP_SIZE = 2
    };
    struct usp_expression_writer *writer = &way_back->cfa;
    int32_t starters_size = 0; /* of mstart0's frame */
    *way_back = (struct usp_go_way_back){0};
    usp_expression_put_register(writer, arch->sp, 0);
    int loop = writer->size;
    usp_expression_put(writer, DW_OP_plus_uconst);
    usp_expression_put(writer, arch->word_size);
    struct usp_go_function function;
    for (size_t i = 0, owners = 0; i < usp_pclntab_count(table) && owners < MOST_OWNERS; i++) {
        bool sound = usp_pclntab_function(table, i, &function);
        if (sound && usp_has_link_register(arch) && !strcmp(function.name, "runtime.mstart0"))
            usp_pclntab_frame_sizes(table, &function, keep_largest, &starters_size);
        /* A link register lies a frame below the caller's SP, and only mstart's callee is known. */
        size_t name_count = usp_has_link_register(arch) ? 1 : USP_COUNT(thread_stack_owners);
        for (size_t name = 0; sound && name < name_count; name++) {
            if (strcmp(function.name, thread_stack_owners[name]) != 0)
                continue;
            put_test(writer, arch, function.addresses);
            owners++;
        }
    }
    usp_expression_put(writer, DW_OP_skip);
    usp_expression_put_number(writer, (uint64_t)(loop - writer->size - BACK_JUMP_SIZE),
                              sizeof(int16_t));
    while (writer->size < sizeof writer->code)
        usp_expression_put(writer, DW_OP_nop);
    if (usp_has_link_register(arch))
        way_back->gap = (uint8_t)(starters_size - arch->word_size);
}
