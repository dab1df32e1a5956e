/*
 * Allocation, and stb_ds for arrays and maps. These calls end the process with a message when
 * memory runs out, so a size that comes from input must be bounded before it gets here.
 */
#pragma once

#include "base/common.h"

#include <stdlib.h>

/* Passes on what another library allocated, if that succeeded. */
__attribute__((returns_nonnull)) void *usp_allocated(void *memory);
__attribute__((noreturn)) void usp_out_of_memory(void);
__attribute__((returns_nonnull)) void *usp_zalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *usp_realloc(void *memory, size_t size);
__attribute__((returns_nonnull)) char *usp_strdup(const char *text);
__attribute__((returns_nonnull)) USP_PRINTF(1) char *usp_format(const char *format, ...);

#define USP_NEW(type) ((type *)usp_zalloc(1, sizeof(type)))

static inline void usp_free_at(void *pointer)
{
    free(*(void **)pointer);
}
#define USP_AUTO_FREE USP_CLEANUP(usp_free_at)

#define STBDS_REALLOC(context, memory, size) usp_realloc(memory, size)
#define STBDS_FREE(context, memory) free(memory)
#include <stb_ds.h>

/* Runs `item`, a pointer, over an stb_ds array that does not change meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define USP_EACH(item, array)                                                                      \
    for (__typeof__(&*(array)) item = (array); (item) && (item) < (array) + arrlenu(array);        \
         (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* qsort for an stb_ds array, which is NULL when empty. */
#define USP_SORT(array, compare)                                                                   \
    ((array) ? qsort(array, arrlenu(array), sizeof *(array), compare) : (void)0)

/* Empties an stb_ds array and keeps its memory. */
#define USP_CLEAR(array) ((array) ? (void)(stbds_header(array)->length = 0) : (void)0)
