/* The two formats of verify's findings. */
#pragma once

#include "verify/findings.h"

#include <stdio.h>

/* Unless `all`, the lists of functions and faults are cut after the worst. */
void print_findings_text(const struct usp_findings *findings, const struct usp_scoreboard *board,
                         bool all, FILE *out);
void print_findings_jsonl(const struct usp_findings *findings, const struct usp_scoreboard *board,
                          FILE *out);
