/*
 * A file that has replaced the recorded one, with its build id, may be the same code installed
 * again or another build. Only the sampled addresses can tell, and only against it.
 */
#pragma once

#include "process/file_finder.h"
#include "process/raw_profile.h"

/*
 * Call this before naming. Notes each such file that has a frame, and lets go of those in which the
 * frames' addresses are neither instructions nor ends of calls.
 */
void usp_replaced_files_review(const struct usp_file_finder *finder, struct usp_raw_profile *raw);
