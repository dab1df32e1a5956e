/* The slots of a file's GOT, and what the loader is told to put in each. */
#pragma once

#include "object/object.h"

struct usp_import {
    uint64_t slot;
    const char *symbol; /* points into the object; or NULL if `target` says it all */
    uint64_t target;    /* in this file */
    bool is_indirect;   /* `target` is an IFUNC's resolver, whose result goes into the slot */
};

/* Returns false to stop. */
typedef bool usp_import_visitor(void *context, const struct usp_import *import);

/*
 * Visits the slots that may lead to functions. Those that only move with the file are nearly all
 * of a large library's, so they come last, and only `with_relative`.
 */
void usp_object_imports(const struct usp_object *object, bool with_relative,
                        usp_import_visitor *visit, void *context);

/* The address from which i386 code counts its slots, and which it keeps in ebx. Or 0. */
uint64_t usp_object_got(const struct usp_object *object);
