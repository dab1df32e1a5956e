/* Rows for code that has no unwind information, worked out from its instructions. */
#pragma once

#include "cfi/row.h"

struct usp_code {
    const struct usp_arch *arch;
    uint64_t address;
    struct usp_bytes bytes;
    const uint64_t *entries; /* functions known to start here; any outside the code are ignored */
    size_t entry_count;
    bool starts_function; /* at its first byte, in whatever mode */
    uint64_t root;        /* where the program starts, or 0 */
};

struct usp_derived_row {
    struct usp_range addresses;
    uint32_t shape;
    uint8_t mode_bit;
};

/* All are stb_ds arrays. An instruction whose caller cannot be found has no row. */
struct usp_derivation {
    struct usp_derived_row *rows;
    struct usp_row *shapes; /* the distinct rows, without their addresses */
    uint64_t *function_starts;
    uint8_t *expressions;
};

/* It is left empty after a failure (base/failure.h). */
void usp_derivation_init(struct usp_derivation *derivation, const struct usp_code *code);
void usp_derivation_deinit(struct usp_derivation *derivation);
size_t usp_derivation_memory(const struct usp_derivation *derivation);

/* Visits the rows within `addresses`, cut to them. Returns false if the visitor did. */
bool usp_derivation_rows(const struct usp_derivation *derivation, struct usp_range addresses,
                         usp_row_visitor *visit, void *context);
