/* Builds one thread's tables in the Firefox Profiler's format. Each is an object of columns. */
#pragma once

#include "export/catalog.h"

#include <jansson.h>

/* The profile's `libs`, which all its threads share. */
struct usp_firefox_libraries {
    json_t *list;
    json_t *indexes; /* by path and build id */
};

struct usp_firefox_thread {
    struct usp_catalog catalog;
    struct usp_firefox_stack *stacks; /* stb_ds array */
    struct usp_intern_set stack_set;
};

void usp_firefox_thread_init(struct usp_firefox_thread *thread, struct usp_profile *profile);
void usp_firefox_thread_deinit(struct usp_firefox_thread *thread);

/* Returns the index of the trace's stack in the stack table. */
uint32_t usp_firefox_stack(struct usp_firefox_thread *thread, const struct usp_trace *trace);
/* Adds all tables but the samples and markers to the thread's object. A frame's category is its
 * kind. */
void usp_firefox_add_tables(const struct usp_firefox_thread *thread,
                            struct usp_firefox_libraries *libraries, json_t *object);

/* Returns an empty table. `columns` ends with NULL. */
json_t *usp_firefox_table(const char *const *columns);
/* Takes ownership of `row`, an array. */
void usp_firefox_add_row(json_t *table, json_t *row);
