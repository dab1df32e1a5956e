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

/* No more chunks will come. */
void scribe_close(struct scribe *scribe);
/* Waits a moment, and returns true once the output is complete. */
bool scribe_wait(struct scribe *scribe);
/* Has the rest stored with no names, even a chunk whose naming has begun and may never end. */
void scribe_hurry(struct scribe *scribe);
/*
 * Once the output is complete: frees the scribe, and gives its summary. Returns false if a thread
 * was left naming; the modules must then stay, and the process must end with _exit.
 */
bool scribe_finish(struct scribe *scribe, struct usp_summary *summary);
