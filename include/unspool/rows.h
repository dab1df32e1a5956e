/*
 * A module's unwind table. Whatever its kinds of unwind information, each row says how to find the
 * caller from a range of the file's own addresses. Registers go by the DWARF numbers of the
 * module's machine. These calls are thread-safe.
 *
 * Each returns USP_ERROR_UNUSABLE for a module that has no file's contents, and if it needs
 * bytes of a file that has changed since it was loaded.
 */
#ifndef UNSPOOL_ROWS_H
#define UNSPOOL_ROWS_H

#include <unspool/module.h>

/* The CFA, or canonical frame address, is the caller's SP unless SP has a rule of its own. */
enum usp_recovery_kind {
    USP_RECOVER_UNDEFINED = 1,    /* lost; for the return address, there is no caller */
    USP_RECOVER_SAME = 2,         /* the register is unchanged */
    USP_RECOVER_REGISTER = 3,     /* value = register `number` + offset */
    USP_RECOVER_CFA = 4,          /* value = CFA + offset */
    USP_RECOVER_AT_CFA = 5,       /* value = *(CFA + offset) */
    USP_RECOVER_EXPRESSION = 6,   /* value = the DWARF expression's */
    USP_RECOVER_AT_EXPRESSION = 7 /* value = *(the DWARF expression's) */
};

/* How to get one of the caller's values. Unused fields are zero. This struct never grows. */
struct usp_recovery {
    int32_t kind; /* enum usp_recovery_kind */
    uint32_t number;
    int64_t offset;
    const uint8_t *expression; /* a register's starts with the CFA on its stack */
    size_t expression_size;
};

enum usp_row_flag {
    USP_ROW_SIGNAL_FRAME = 1,       /* the code is a signal's return trampoline */
    USP_ROW_CALLER_INTERRUPTED = 2, /* the caller made no call: its address is its PC */
    USP_ROW_SIGNED_RETURN = 4       /* the return address has pointer-authentication bits */
};

struct usp_unwind_row {
    size_t struct_size;
    uint64_t start;
    uint64_t end; /* exclusive */
    struct usp_recovery cfa;
    struct usp_recovery stack_pointer;
    struct usp_recovery frame_pointer;
    struct usp_recovery return_address; /* if it is the same, it is in the link register */
    int32_t method;                     /* enum usp_method */
    uint32_t flags;                     /* enum usp_row_flag */
};

/*
 * The row that a walk would use at `address`: a recorded one, or else one that is derived from the
 * machine code. For a return address, ask for the byte before it. Expressions last as long as the
 * module. USP_ERROR_NOT_FOUND or USP_ERROR_DAMAGED if there is no row.
 */
USP_PUBLIC int usp_module_find_row(const struct usp_module *module, uint64_t address,
                                   struct usp_unwind_row *row);

/* What that row says of any general register. USP_ERROR_ARGUMENT for another number. */
USP_PUBLIC int usp_module_find_recovery(const struct usp_module *module, uint64_t address,
                                        unsigned dwarf_number, struct usp_recovery *recovery);

/*
 * Returns 0 to go on, or a positive number to stop. The row and its expressions last until it
 * returns. It may call the library, but must not leave by an exception or longjmp.
 */
typedef int usp_row_callback(void *context, const struct usp_unwind_row *row);

enum usp_each_row_flag {
    USP_EACH_ROW_DERIVED = 1 /* also analyse the code that has no unwind information */
};

/*
 * Calls back with each row, by rising address and without overlap. Returns what stopped it, or
 * USP_OK; or USP_ERROR_DAMAGED once it has given all sound rows, if it had to leave out others.
 * After any other error, the rows that it has given are the right first ones.
 */
USP_PUBLIC int usp_module_each_row(const struct usp_module *module, uint32_t flags,
                                   usp_row_callback *callback, void *context);

#endif
