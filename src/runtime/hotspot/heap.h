/*
 * Reads Java objects. A collector may move an object at any time, so each read checks the object's
 * class. Every function accepts a null object, and returns 0 or NULL for what it cannot read.
 */
#pragma once

#include "runtime/hotspot/jvm.h"

enum usp_java_field {
    USP_THREAD_NAME,
    USP_THREAD_CONTINUATION,
    USP_STRING_VALUE,
    USP_STRING_CODER,
    USP_CONTINUATION_TAIL,
    USP_CHUNK_PARENT,
    USP_CHUNK_SIZE,
    USP_CHUNK_SP,
    USP_CHUNK_BOTTOM,
    USP_CHUNK_ARGUMENTS,
    USP_JAVA_FIELD_COUNT
};

struct usp_java_fields *usp_java_fields_create(void);

/* Returns the object that a member of one of the JVM's C++ structures refers to. */
uint64_t usp_java_root(const struct usp_jvm *jvm, uint64_t base, struct usp_jvm_field member);
uint64_t usp_java_object(struct usp_jvm *jvm, uint64_t object, enum usp_java_field field);
uint32_t usp_java_int(struct usp_jvm *jvm, uint64_t object, enum usp_java_field field);
/* Returns up to 256 characters of a String, in UTF-8, from malloc. */
char *usp_java_string(struct usp_jvm *jvm, uint64_t string);

/* Whether the Klass is never unloaded, because a loader of the JVM or its launcher loaded it. */
bool usp_java_class_is_permanent(struct usp_jvm *jvm, uint64_t klass, const char *name);

/* No object has moved between two calls that return the same number. 0 means that any may move. */
uint64_t usp_java_heap_epoch(const struct usp_jvm *jvm);
