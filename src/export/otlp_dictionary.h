/* The tables that all the profiles of one OTLP request share. */
#pragma once

#include "export/catalog.h"
#include "export/message.h"
#include "export/otlp.pb-c.h"

struct usp_otlp_dictionary {
    struct usp_arena arena; /* for all the request's messages */
    struct usp_catalog catalog;
    struct usp_profile *values; /* whose strings are those of attributes */
    /* stb_ds arrays. */
    struct usp_otlp_attribute *attributes;
    Otlp__Stack **stacks;
    struct usp_intern_set attribute_set, stack_set;
};

void usp_otlp_dictionary_init(struct usp_otlp_dictionary *dictionary, struct usp_profile *profile);
void usp_otlp_dictionary_deinit(struct usp_otlp_dictionary *dictionary);

/* These two return an index. An attribute has the text, or the number if that is NULL. */
int32_t usp_otlp_attribute(struct usp_otlp_dictionary *dictionary, const char *key,
                           const char *text, int64_t number);
int32_t usp_otlp_stack(struct usp_otlp_dictionary *dictionary, const struct usp_trace *trace);

Otlp__Value *usp_otlp_text(struct usp_otlp_dictionary *dictionary, const char *text);
/* Nothing may be added afterwards. */
Otlp__Dictionary *usp_otlp_dictionary_finish(struct usp_otlp_dictionary *dictionary);
