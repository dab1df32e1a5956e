/* Gives a profile's locations their names. It may run on another thread than the walker. */
#pragma once

#include "profile/profile.h"
#include "symbol/kernel.h"

/* How much is named. */
enum usp_naming {
    USP_NAME_NOTHING,
    USP_NAME_FUNCTIONS,
    USP_NAME_LINES
};

/* Takes over `kernel`, which may be NULL. Destroy the namer before the modules that it has seen. */
struct usp_namer *usp_namer_create(enum usp_naming naming, struct usp_kernel_symbols *kernel);
void usp_namer_destroy(struct usp_namer *namer);

/* Before it names anything: debuginfod's files are to be fetched in the background. */
void usp_namer_never_wait(struct usp_namer *namer);

/* Is told how many of the locations are done. */
typedef void usp_naming_progress(size_t done, size_t total);

/* `progress` may be NULL. */
void usp_namer_name(struct usp_namer *namer, struct usp_profile *profile,
                    usp_naming_progress *progress);
/*
 * For a profile that it has just named: names again the locations whose debug files have arrived.
 * Returns when the newest of those that are still on their way was asked for, or 0 if none is.
 */
uint64_t usp_namer_catch_up(struct usp_namer *namer, struct usp_profile *profile);
/* Tells the profile's reader of the debug files that it has to do without. */
void usp_namer_note_missing(struct usp_namer *namer, struct usp_profile *profile);
/* Destroys the profile's departing modules, and all that was read of them. Old DWARF goes too. */
void usp_namer_see_off(struct usp_namer *namer, struct usp_profile *profile);
