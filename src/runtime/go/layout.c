#include "runtime/go/layout.h"

#include "arch/instruction.h"
#include "base/cursor.h"

#include <string.h>

enum {
    LONGEST_FUNCTION = 4096,
};

/* Goes through a function's instructions in the order of their addresses. */
struct reader {
    const struct usp_object *object;
    struct usp_range left;
    struct usp_bytes bytes; /* of the instruction */
    struct usp_instruction instruction;
};

static struct reader reader_of(const struct usp_object *object, struct usp_range code)
{
    code.end = USP_MIN(code.end, code.start + LONGEST_FUNCTION);
    return (struct reader){.object = object, .left = code};
}

static bool read_next(struct reader *reader)
{
    if (reader->left.start >= reader->left.end)
        return false;
    struct usp_bytes code = usp_object_bytes_at(reader->object, reader->left.start);
    reader->object->arch->decode(code, reader->left.start, &reader->instruction);
    reader->bytes = usp_slice_up_to(code, 0, reader->instruction.length);
    reader->left.start += reader->instruction.length;
    return true;
}

static bool is_field(const struct usp_operation *operation, enum usp_operation_kind kind)
{
    return operation->kind == kind && operation->offset >= 0 && operation->offset <= UINT16_MAX;
}

/* The last three fields through which a register got its value, as in g.m.g0.sched.sp. */
struct path {
    uint16_t first, second, third;
};

/* The path to the value that SP has at the end of `code`. The calls in it leave g alone. */
static struct path path_to_sp(const struct usp_object *object, struct usp_range code)
{
    struct path paths[USP_MAX_REGISTERS] = {0};
    for (struct reader reader = reader_of(object, code); read_next(&reader);) {
        const struct usp_operation *move = &reader.instruction.operations[0];
        if (move->value >= USP_MAX_REGISTERS || move->base >= USP_MAX_REGISTERS)
            continue;
        struct path from = paths[move->base];
        if (is_field(move, USP_OP_LOAD))
            paths[move->value] = (struct path){from.second, from.third, (uint16_t)move->offset};
        else if (move->kind == USP_OP_SET)
            paths[move->value] = from;
    }
    return paths[object->arch->sp];
}

/* systemstack sets SP to g.m.g0.sched.sp, and later to g.m.curg.sched.sp. */
static bool read_systemstack(const struct usp_object *object, struct usp_go_layout *layout)
{
    const struct usp_go_switch *function = &layout->switches[USP_GO_CALLS_SYSTEM];
    struct path out =
        path_to_sp(object, (struct usp_range){function->code.start, function->away.start});
    struct path back = path_to_sp(object, function->away);
    layout->config.g_m = out.first;
    layout->config.m_g0 = out.second;
    layout->config.m_curg = back.second;
    layout->config.g_sched = out.third;
    return out.first && out.third && out.first == back.first && out.third == back.third &&
           out.second != back.second;
}

/* nanotime1 stores m.vdsoPC and then m.vdsoSP. Its other stores are to the stack. */
static bool read_nanotime(const struct usp_object *object, struct usp_range code,
                          struct usp_go_config *config)
{
    unsigned count = 0;
    for (struct reader reader = reader_of(object, code); count < 2 && read_next(&reader);) {
        const struct usp_operation *store = &reader.instruction.operations[0];
        if (is_field(store, USP_OP_STORE) && store->base != object->arch->sp) {
            config->m_vdso_sp = (uint16_t)store->offset;
            count++;
        }
    }
    return count == 2;
}

/* Back on the thread's stack, cgocallback first loads the old value of g0.sched.sp. */
static bool read_cgocallback(const struct usp_object *object, struct usp_go_layout *layout)
{
    const struct usp_go_switch *function = &layout->switches[USP_GO_CALLS_BACK];
    struct reader reader =
        reader_of(object, (struct usp_range){function->away.end, function->code.end});
    const struct usp_operation *load = &reader.instruction.operations[0];
    if (!read_next(&reader) || !is_field(load, USP_OP_LOAD) || load->base != object->arch->sp)
        return false;
    layout->callback_link = (uint16_t)load->offset;
    layout->config.callback_return =
        usp_has_link_register(object->arch) ? 0 : (uint16_t)function->frame_size;
    return load->offset < function->frame_size;
}

static bool read_aarch64_morestack(const struct usp_object *object, struct usp_go_layout *layout)
{
    struct reader reader = reader_of(object, layout->switches[USP_GO_GROWS_STACK].code);
    while (read_next(&reader)) {
        const struct usp_operation *store = &reader.instruction.operations[0];
        if (is_field(store, USP_OP_STORE) && store->base == USP_GO_AARCH64_G &&
            store->value == USP_GO_PROLOGUE_LINK && store->offset > layout->config.g_sched) {
            layout->config.gobuf_lr = (uint16_t)(store->offset - layout->config.g_sched);
            return true;
        }
    }
    return false;
}

/*
 * A program has `mov %fs:OFFSET, %reg`. Position-independent code has `mov %fs:(%reg), %reg`, after
 * an instruction that sets the register to a constant or loads it from the GOT.
 */
static bool read_x86_64_tls(const struct usp_object *object, struct usp_range code,
                            struct usp_go_config *config)
{
    enum {
        FS_PREFIX = 0x64,
        ABSOLUTE_LOAD_LENGTH = 9,
        SETUP_LENGTH = 7,
        LOAD_OPCODE = 0x8b,
    };
    struct usp_bytes before = {0};
    for (struct reader reader = reader_of(object, code); read_next(&reader);
         before = reader.bytes) {
        if (!reader.bytes.size || reader.bytes.data[0] != FS_PREFIX)
            continue;
        bool is_absolute = reader.bytes.size == ABSOLUTE_LOAD_LENGTH;
        if (!is_absolute && before.size != SETUP_LENGTH)
            return false;
        struct usp_bytes holder = is_absolute ? reader.bytes : before;
        int64_t number =
            (int32_t)usp_unsigned_at(holder, holder.size - sizeof(int32_t), sizeof(int32_t));
        if (!is_absolute && before.data[1] == LOAD_OPCODE)
            config->tls_slot = reader.left.start - reader.bytes.size + (uint64_t)number;
        else
            config->tls_offset = number;
        return true;
    }
    return false;
}

/* After it has read the thread pointer, load_g has movz and maybe movk, or else adrp and ldr. */
static bool read_aarch64_tls(const struct usp_object *object, struct usp_range code,
                             struct usp_go_config *config)
{
    const uint32_t read_thread_pointer = 0xd53bd040;
    bool has_begun = false;
    uint64_t page = 0;
    for (struct reader reader = reader_of(object, code); read_next(&reader);) {
        uint32_t word = (uint32_t)usp_unsigned_at(reader.bytes, 0, sizeof word);
        if (!has_begun) {
            has_begun = (word & ~0x1fU) == read_thread_pointer;
        } else if ((word & 0xdf800000) == 0xd2800000) { /* movz or movk */
            config->tls_offset |= (int64_t)((uint64_t)(word >> 5 & 0xffff) << (word >> 17 & 0x30));
        } else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
            int32_t pages = (int32_t)((word >> 5 << 2 | (word >> 29 & 3)) << 11) >> 11;
            page = ((reader.left.start - sizeof word) & ~UINT64_C(0xfff)) + ((uint64_t)pages << 12);
        } else if (page && is_field(reader.instruction.operations, USP_OP_LOAD)) {
            config->tls_slot = page + (uint64_t)reader.instruction.operations[0].offset;
            break;
        }
    }
    return config->tls_offset || config->tls_slot;
}

/* A wrapper for the other ABI has the same name, and comes later. */
static void keep_first(const struct usp_go_function *function, const char *name,
                       struct usp_range *code)
{
    if (!code->end && !strcmp(function->name, name))
        *code = function->addresses;
}

void usp_go_layout_read(const struct usp_object *object, const struct usp_pclntab *table,
                        struct usp_go_layout *layout)
{
    *layout = (struct usp_go_layout){0};
    struct usp_go_config *config = &layout->config;
    struct usp_range nanotime = {0};
    struct usp_range load_g = {0};
    for (size_t i = 0; i < usp_pclntab_count(table); i++) {
        struct usp_go_function function;
        struct usp_go_switch found;
        if (!usp_pclntab_function(table, i, &function))
            continue;
        if (usp_go_switch_of(object, table, &function, &found) && found.kind != USP_GO_CALLS_VDSO)
            layout->switches[found.kind] = found;
        keep_first(&function, "runtime.schedule", &layout->schedule);
        keep_first(&function, "runtime.stoplockedm", &layout->stoplockedm);
        keep_first(&function, "runtime.systemstack_switch", &layout->systemstack_switch);
        keep_first(&function, "crosscall2", &config->crosscall2);
        keep_first(&function, "runtime.nanotime1", &nanotime);
        keep_first(&function, "runtime.load_g", &load_g);
    }
    bool is_aarch64 = object->arch == &usp_arch_aarch64;
    if (object->arch->word_size != sizeof(uint64_t) || !read_systemstack(object, layout) ||
        !layout->systemstack_switch.end ||
        (!is_aarch64 &&
         !read_x86_64_tls(object, layout->switches[USP_GO_CALLS_SYSTEM].code, config)))
        layout->unknown_function = "systemstack";
    else if (!read_nanotime(object, nanotime, config))
        layout->unknown_function = "nanotime1";
    else if (config->crosscall2.end && !read_cgocallback(object, layout))
        layout->unknown_function = "cgocallback";
    else if (!layout->schedule.end || (is_aarch64 && !read_aarch64_morestack(object, layout)))
        layout->unknown_function = "morestack";
    else if (is_aarch64 && !read_aarch64_tls(object, load_g, config))
        layout->unknown_function = "load_g";
}
