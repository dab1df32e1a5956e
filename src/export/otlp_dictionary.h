/* The tables that all the profiles of one OTLP request share. */
#pragma once

#include "export/catalog.h"
#include "export/message.h"
#include "export/otlp.pb-c.h"

struct usp_otlp_dictionary {
    struct usp_arena arena; /* for all the request's messages */
    struct usp_catalog catalog;
    struct usp_profile *values;            /* used only to intern the attributes' strings */
    struct usp_otlp_attribute *attributes; /* stb_ds array */
    struct usp_intern_set attribute_set;
};

void usp_otlp_dictionary_init(struct usp_otlp_dictionary *dictionary, struct usp_profile *profile);
void usp_otlp_dictionary_deinit(struct usp_otlp_dictionary *dictionary);

/* Returns the attribute's index. Its value is `text`, or `number` if `text` is NULL. */
int32_t usp_otlp_attribute(struct usp_otlp_dictionary *dictionary, const char *key,
                           const char *text, int64_t number);

Otlp__Value *usp_otlp_text(struct usp_otlp_dictionary *dictionary, const char *text);
/* Nothing may be added afterwards. */
Otlp__Dictionary *usp_otlp_dictionary_finish(struct usp_otlp_dictionary *dictionary);
