/* pprof's format, which Pyroscope also takes. */
#pragma once

#include "profile/profile.h"

/* Of an stb_ds array of traces. Returns one of gzipped bytes. Details are labels, and the title. */
uint8_t *usp_pprof_encode(struct usp_profile *profile, const usp_id *traces, bool has_details);
