/* The JVM's names, in UTF-8. */
#pragma once

#include "runtime/hotspot/jvm.h"

/* A Symbol's text, from malloc; NULL if there is none at that address. */
char *usp_jvm_symbol(const struct usp_jvm *jvm, uint64_t symbol);
/* The same for an entry of a constant pool. */
char *usp_jvm_pool_symbol(const struct usp_jvm *jvm, uint64_t pool, uint64_t index);
/* The same for a Klass, as Class.getName gives it. */
char *usp_jvm_class_name(const struct usp_jvm *jvm, uint64_t klass);
