/* Reads the JVM's Symbols, which hold the names of classes, methods and files, as UTF-8. */
#pragma once

#include "runtime/hotspot/jvm.h"

/* Returns the text of a constant pool entry, from malloc; or NULL if the entry is no Symbol. */
char *usp_jvm_pool_symbol(const struct usp_jvm *jvm, uint64_t pool, uint64_t index);
/* Returns a Klass's name as Class.getName spells it, from malloc; or NULL. */
char *usp_jvm_class_name(const struct usp_jvm *jvm, uint64_t klass);
