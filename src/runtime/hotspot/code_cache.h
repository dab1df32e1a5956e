/* The JVM's generated code. Finds the blob at an address, and caches the blobs that samples hit. */
#pragma once

#include "runtime/hotspot/blob.h"

/* NULL if the JVM has no code cache. */
struct usp_code_cache *usp_code_cache_create(const struct usp_jvm *jvm);
void usp_code_cache_destroy(struct usp_code_cache *cache);

struct usp_range usp_code_cache_extent(const struct usp_code_cache *cache);

/* The blob whose code held the address at the time of the sample, or NULL. */
struct usp_blob *usp_code_cache_find(struct usp_jvm *jvm, uint64_t address);
/* Whether a blob that was found for an earlier sample is still valid for the current one. */
bool usp_code_cache_still_has(struct usp_jvm *jvm, struct usp_blob *blob);

/* Whether the cached blobs take so much memory that the cache should be emptied. */
bool usp_code_cache_is_full(const struct usp_code_cache *cache);
/* Destroys every blob. */
void usp_code_cache_empty(struct usp_code_cache *cache);
