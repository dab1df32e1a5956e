#pragma once

#include "cfi/row.h"

/*
 * Turns a row that may lead to another stack into a rule of the kind USP_POOL_RULE_SWITCH
 * (layout.h). Returns false if the kernel could not follow it.
 */
bool usp_switch_rule_of(const struct usp_arch *arch, const struct usp_row *row,
                        struct usp_rule *rule);
