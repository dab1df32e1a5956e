/* Encodes pprof's format, which Pyroscope also accepts. */
#pragma once

#include "export/origin.h"

/* For Pyroscope's /ingest: each stack once, with no labels. Returns an stb_ds array, gzipped. */
uint8_t *usp_pprof_encode_series(struct usp_profile *profile, const struct usp_series *series);
