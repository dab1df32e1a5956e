/* Prints an object's unwind rows, as they are in the file or as the compact table has them. */
#pragma once

#include "export/rule_text.h"
#include "table/builder.h"

#include <stdio.h>

struct table_printer {
    const struct usp_object *object;
    struct usp_unwind_info *info;
    struct usp_symbolizer *symbolizer; /* for text; NULL for jsonl */
    struct usp_range wanted;           /* only rows that touch these addresses */
    FILE *out;
    size_t printed_count;
    struct usp_damage damage;
};

/* `functions` is a sorted stb_ds array. */
void print_rows(struct table_printer *printer, const struct usp_function *functions);
void print_compact_rows(struct table_printer *printer, const struct usp_function *functions);
void print_statistics(struct table_printer *printer, const struct usp_function *functions);
