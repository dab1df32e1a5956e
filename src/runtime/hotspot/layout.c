#include "runtime/hotspot/layout.h"

#include "arch/aarch64.h"
#include "arch/x86_64.h"
#include "object/symbols.h"

enum {
    MOST_NAMES = 4,
    OLDEST_RELEASE = 8,
};

struct item {
    size_t member;
    uint8_t size; /* of a symbol's variable; 0 for an item of the tables */
    const char *names[MOST_NAMES];
};

#define ITEM(name, ...) {offsetof(struct usp_jvm_layout, name), 0, {__VA_ARGS__}},
#define SYMBOL(name, size, ...) {offsetof(struct usp_jvm_layout, name), size, {__VA_ARGS__}},
static const struct item needed[] = {USP_JVM_NEEDED(ITEM)};
static const struct item optional[] = {USP_JVM_OPTIONAL(ITEM) USP_JVM_SYMBOLS(SYMBOL)};
static const struct item flags[] = {USP_JVM_FLAGS(ITEM)};

static struct usp_jvm_field find(struct usp_vm_structs *structs, const struct usp_runtime *runtime,
                                 const struct item *item)
{
    struct usp_jvm_field field = {0};
    for (size_t i = 0; !field.size && i < MOST_NAMES && item->names[i]; i++) {
        uint64_t symbol =
            item->size
                ? usp_object_symbol_extent(runtime->file->module->object, item->names[i]).start
                : 0;
        field = symbol ? (struct usp_jvm_field){.at = symbol + runtime->bias, .size = item->size}
                       : usp_vm_structs_find(structs, item->names[i]);
    }
    return field;
}

/* JDK 8's HotSpot gives its version as 25, so it is recognised by having only one code heap. */
static unsigned read_release(struct usp_vm_structs *structs, const struct usp_remote *remote)
{
    struct usp_jvm_field version =
        usp_vm_structs_find(structs, "Abstract_VM_Version::_vm_major_version");
    return usp_vm_structs_find(structs, "CodeCache::_heap").size
               ? OLDEST_RELEASE
               : (unsigned)usp_remote_number(remote, version.at, version.size);
}

static bool find_all(struct usp_jvm_layout *layout, struct usp_vm_structs *structs,
                     const struct usp_runtime *runtime, struct usp_error *error)
{
    uint8_t *members = (uint8_t *)layout;
    layout->release = read_release(structs, &runtime->remote);
    for (const struct item *item = needed; item < needed + USP_COUNT(needed); item++) {
        struct usp_jvm_field field = find(structs, runtime, item);
        if (!field.size)
            return usp_fail(error, "its layout is not understood: it has no %s", item->names[0]);
        memcpy(members + item->member, &field, sizeof field);
    }
    layout->has_all_fields = true;
    layout->return_to_call_stub = usp_remote_word(&runtime->remote, layout->call_stub_return.at);
    if (!layout->return_to_call_stub)
        return usp_fail(error, "it has not started, or its process has ended");
    for (const struct item *item = optional; item < optional + USP_COUNT(optional); item++) {
        struct usp_jvm_field field = find(structs, runtime, item);
        memcpy(members + item->member, &field, sizeof field);
    }
    for (const struct item *item = flags; item < flags + USP_COUNT(flags); item++) {
        struct usp_jvm_field field = find(structs, runtime, item);
        members[item->member] = (uint8_t)usp_remote_number(&runtime->remote, field.at, field.size);
    }
    return true;
}

/* JDK 9 gave each frame a slot for its class's mirror, and on aarch64 one more for alignment. */
static void set_x86_64_conventions(struct usp_jvm_layout *layout)
{
    enum {
        USUAL_ALIGNMENT = 32
    };
    layout->bytecode_slot = layout->release == OLDEST_RELEASE ? -7 : -8;
    layout->bytecode_register = layout->sender_sp_register = USP_R13;
    layout->method_register = USP_RBX;
    layout->throwing_pc_register = USP_RDX;
    layout->code_alignment = layout->code_alignment ?: USUAL_ALIGNMENT;
}

static void set_aarch64_conventions(struct usp_jvm_layout *layout)
{
    enum {
        USUAL_ALIGNMENT = 64,
        FIRST_WITH_X19 = 20
    };
    layout->bytecode_slot = layout->release == OLDEST_RELEASE ? -7 : -9;
    layout->bytecode_register = USP_X0 + 22;
    layout->sender_sp_register = layout->release < FIRST_WITH_X19 ? USP_X0 + 13 : USP_X19;
    layout->method_register = USP_X0 + 12;
    layout->throwing_pc_register = USP_X0 + 3;
    layout->code_alignment = layout->code_alignment ?: USUAL_ALIGNMENT;
}

bool usp_jvm_layout_read(struct usp_jvm_layout *layout, const struct usp_runtime *runtime,
                         struct usp_error *error)
{
    const struct usp_arch *arch = runtime->file->module->object->arch;
    if (arch != &usp_arch_x86_64 && arch != &usp_arch_aarch64)
        return usp_fail(error, "it is for %s, and only x86-64 and aarch64 are known", arch->name);
    struct usp_vm_structs structs = {0};
    bool is_found =
        usp_vm_structs_read(&structs, runtime, error) && find_all(layout, &structs, runtime, error);
    usp_vm_structs_deinit(&structs);
    if (!is_found)
        return false;
    if (!layout->release)
        return usp_fail(error, "it does not say which release it is");
    /* These are enumerations, whose size the tables do not always give. */
    layout->nmethod_state.size = layout->nmethod_tier.size = 1;
    if (arch == &usp_arch_x86_64)
        set_x86_64_conventions(layout);
    else
        set_aarch64_conventions(layout);
    return true;
}
