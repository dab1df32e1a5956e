/* The JVM's names, in UTF-8. */
#pragma once

#include "runtime/hotspot/jvm.h"

/* The text of an entry of a constant pool, from malloc; NULL if it is no Symbol. */
char *usp_jvm_pool_symbol(const struct usp_jvm *jvm, uint64_t pool, uint64_t index);
/* The same for a Klass, as Class.getName gives it. */
char *usp_jvm_class_name(const struct usp_jvm *jvm, uint64_t klass);
