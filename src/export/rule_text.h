/* Formats unwind rules as text: "rsp+16", "cfa-8", "same". */
#pragma once

#include "cfi/row.h"

struct usp_rule_text {
    char cfa[40];
    char fp[24];
    char ra[24];
};

void usp_row_text(const struct usp_arch *arch, const struct usp_row *row,
                  struct usp_rule_text *text);
void usp_register_rule_text(const struct usp_arch *arch, const struct usp_register_rule *rule,
                            char *text, size_t size);
/* The rule's CFA must be based on SP or FP. */
void usp_rule_text(const struct usp_arch *arch, const struct usp_rule *rule,
                   struct usp_rule_text *text);
