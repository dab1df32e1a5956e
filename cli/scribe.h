/* Names and stores a recording's chunks on a thread of its own, so that sampling never waits. */
#pragma once

#include "export/export.h"
#include "export/summary.h"
#include "profile/namer.h"

/* With no `report` format, chunks go to `out` as they come; with one, the report does at the end.
 */
struct scribe *scribe_start(const struct usp_export *report, enum usp_naming naming, FILE *out);
/* Takes over `chunk`. */
void scribe_submit(struct scribe *scribe, struct usp_profile *chunk);
/* Why the output cannot be written, as an errno; 0 while it can. */
int scribe_error(struct scribe *scribe);
/* Completes the output, frees the scribe, and returns as scribe_error does. */
int scribe_finish(struct scribe *scribe, struct usp_summary *summary);
