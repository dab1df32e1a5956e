#include "export/rule_text.h"

#include <inttypes.h>
#include <stdio.h>

static int name_register(const struct usp_arch *arch, unsigned number, char *text, size_t size)
{
    return number < arch->register_count ? snprintf(text, size, "%s", arch->register_names[number])
                                         : snprintf(text, size, "r%u", number);
}

void usp_register_rule_text(const struct usp_arch *arch, const struct usp_register_rule *rule,
                            char *text, size_t size)
{
    if (rule->where == USP_AT_CFA)
        snprintf(text, size, "cfa%+" PRId32, rule->offset);
    else if (rule->where == USP_IN_REGISTER)
        name_register(arch, rule->number, text, size);
    else
        snprintf(text, size, "%s",
                 rule->where <= USP_SAME        ? "same"
                 : rule->where == USP_UNDEFINED ? "undefined"
                                                : "expr");
}

void usp_row_text(const struct usp_arch *arch, const struct usp_row *row,
                  struct usp_rule_text *text)
{
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    if (cfa->kind == USP_CFA_REGISTER) {
        size_t length = (size_t)name_register(arch, cfa->number, text->cfa, sizeof text->cfa);
        snprintf(text->cfa + length, sizeof text->cfa - length, "%+" PRId64, cfa->offset);
    } else {
        snprintf(text->cfa, sizeof text->cfa,
                 cfa->kind == USP_CFA_EXPRESSION ? "expr" : "undefined");
    }
    usp_register_rule_text(arch, &row->rules.registers[arch->fp], text->fp, sizeof text->fp);
    if (row->rules.registers[row->ra].where <= USP_SAME && row->ra != arch->pc)
        name_register(arch, row->ra, text->ra, sizeof text->ra);
    else
        usp_register_rule_text(arch, &row->rules.registers[row->ra], text->ra, sizeof text->ra);
}

void usp_rule_text(const struct usp_arch *arch, const struct usp_rule *rule,
                   struct usp_rule_text *text)
{
    struct usp_row row = {.ra = arch->ra};
    row.rules.cfa = (struct usp_cfa_rule){.kind = USP_CFA_REGISTER,
                                          .number = rule->cfa == USP_RULE_SP ? arch->sp : arch->fp,
                                          .offset = rule->cfa_offset};
    row.rules.registers[arch->fp] = (struct usp_register_rule){
        .where = rule->fp == USP_RULE_FP_SAME ? USP_SAME : USP_AT_CFA, .offset = rule->fp_offset};
    row.rules.registers[row.ra] =
        (struct usp_register_rule){.where = rule->ra == USP_RULE_RA_SAVED     ? USP_AT_CFA
                                            : rule->ra == USP_RULE_RA_IN_LINK ? USP_SAME
                                                                              : USP_UNDEFINED,
                                   .offset = rule->ra_offset};
    usp_row_text(arch, &row, text);
}
