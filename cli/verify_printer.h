/* Prints verify's findings as text or as jsonl. */
#pragma once

#include "verify/findings.h"

#include <stdio.h>

/* Unless `all` is set, only the worst functions and faults are listed. */
void print_findings_text(const struct usp_findings *findings, const struct usp_scoreboard *board,
                         bool all, FILE *out);
void print_findings_jsonl(const struct usp_findings *findings, const struct usp_scoreboard *board,
                          FILE *out);
