/* Encodes OpenTelemetry profiles as an ExportProfilesServiceRequest, which is also ProfilesData. */
#pragma once

#include "export/origin.h"

struct usp_otlp_options {
    const char *service;        /* see origin.h */
    const struct usp_tag *tags; /* stb_ds array of attributes for each resource */
    bool is_gzipped;
};

/* Returns an stb_ds array. */
uint8_t *usp_otlp_encode(struct usp_profile *profile, const struct usp_otlp_options *options);
/*
 * Encodes one series in the form that Pyroscope files correctly. Samples have no attributes,
 * because each attribute would start a new series. CPU time is a count of samples with a period.
 */
uint8_t *usp_otlp_encode_series(struct usp_profile *profile, const struct usp_series *series,
                                const struct usp_otlp_options *options);
