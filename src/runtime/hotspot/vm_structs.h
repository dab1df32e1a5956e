/* The tables in which HotSpot describes its own types to debuggers, and its table of flags. */
#pragma once

#include "runtime/runtime.h"

/* A member's offset, a static's address, a type's size or a constant's value. */
struct usp_jvm_field {
    uint64_t at;
    uint8_t size;   /* in bytes; 0 if this JVM has no such thing */
    bool is_handle; /* an OopHandle: it points to a slot that holds an object */
};

/* A zeroed table is empty. */
struct usp_vm_structs {
    struct {
        char *key;
        struct usp_jvm_field value;
    } * entries;
};

/* Call usp_vm_structs_deinit whatever the result. */
bool usp_vm_structs_read(struct usp_vm_structs *structs, const struct usp_runtime *runtime,
                         struct usp_error *error);
void usp_vm_structs_deinit(struct usp_vm_structs *structs);

/* Looks up "Type::member", "Type", a constant's name, or "-XX:Flag" for a flag's lowest byte. */
struct usp_jvm_field usp_vm_structs_find(struct usp_vm_structs *structs, const char *name);

/* Returns the string at a run-time address if it is in libjvm.so's file, or else NULL. */
const char *usp_libjvm_string(const struct usp_runtime *runtime, uint64_t address);
