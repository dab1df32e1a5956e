#include "runtime/hotspot/blob.h"

#include "base/prefix.h"

enum {
    LARGEST_BLOB = 16 << 20,
    LARGEST_HEADER = 512,
    LARGEST_FRAME = 1 << 22,
    IN_USE = 0, /* an nmethod's state */
};

/* A blob's kind is recognised by the start of its name. */
static const struct {
    const char *name;
    enum usp_blob_kind kind;
} kinds[] = {
    {"nmethod", USP_BLOB_METHOD},
    {"native nmethod", USP_BLOB_NATIVE_WRAPPER},
    {"Interpreter", USP_BLOB_INTERPRETER},
    {"StubRoutines", USP_BLOB_STUB_BUFFER},
    {"MethodHandles adapters", USP_BLOB_STUB_BUFFER},
    {"I2C/C2I adapters", USP_BLOB_ADAPTERS},
    {"vtable chunks", USP_BLOB_FRAMELESS},
    {"InlineCacheBuffer", USP_BLOB_FRAMELESS},
    {"native signature handlers", USP_BLOB_FRAMELESS},
    {"DeoptimizationBlob", USP_BLOB_DEOPTIMISER},
    {"UncommonTrapBlob", USP_BLOB_DEOPTIMISER},
    {"ExceptionBlob", USP_BLOB_EXCEPTION},
};

const char *usp_jvm_string(const struct usp_jvm *jvm, uint64_t address)
{
    enum {
        LONGEST = 127
    };
    char buffer[LONGEST + 1] = {0};
    const char *text = usp_libjvm_string(jvm->runtime, address);
    if (!text)
        usp_remote_bytes(jvm->remote, address, LONGEST, buffer);
    return usp_frame_infos_text(jvm->runtime->infos, text ? text : buffer);
}

static enum usp_blob_kind kind_named(const char *name)
{
    for (size_t i = 0; i < USP_COUNT(kinds); i++)
        if (usp_starts_with(name, kinds[i].name))
            return kinds[i].kind;
    return USP_BLOB_STUB;
}

/* Reads the start of the blob. Returns no bytes if its block of the code heap is free. */
static struct usp_bytes read_header(const struct usp_jvm *jvm, uint64_t address,
                                    uint8_t buffer[LARGEST_HEADER])
{
    uint64_t before = jvm->layout.sizeof_block.at;
    struct usp_bytes block =
        usp_remote_bytes(jvm->remote, address - before, LARGEST_HEADER, buffer);
    return usp_jvm_pick(block, jvm->layout.block_is_used) ? usp_bytes_from(block, before)
                                                          : (struct usp_bytes){0};
}

static int64_t pick_signed(const struct usp_blob *blob, struct usp_jvm_field field)
{
    struct usp_cursor cursor = usp_cursor_at(blob->copy, field.at);
    return usp_read_signed(&cursor, field.size);
}

/* Some JDKs store a pointer in the field, and others an offset from `base`. */
static uint64_t pick_address(const struct usp_blob *blob, struct usp_jvm_field field, uint64_t base)
{
    return usp_jvm_pick(blob->copy, field) + (field.size == USP_JVM_WORD ? 0 : base);
}

static struct usp_bytes copy_side_data(const struct usp_jvm *jvm, const struct usp_blob *blob,
                                       struct usp_jvm_field start, struct usp_jvm_field size)
{
    uint64_t address = usp_jvm_pick(blob->copy, start);
    return usp_remote_copy(jvm->remote,
                           (struct usp_range){address, address + usp_jvm_pick(blob->copy, size)},
                           LARGEST_BLOB);
}

static void read_debug_information(const struct usp_jvm *jvm, struct usp_blob *blob)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t start = blob->addresses.start;
    blob->side_copies[0] =
        copy_side_data(jvm, blob, layout->nmethod_fixed_data, layout->nmethod_fixed_size);
    blob->side_copies[1] =
        copy_side_data(jvm, blob, layout->nmethod_moving_data, layout->nmethod_moving_size);
    struct usp_bytes fixed = layout->nmethod_fixed_data.size ? blob->side_copies[0] : blob->copy;
    /* In JDK 23 and 24 the metadata is still in the blob, but counts from the end of the code. */
    struct usp_bytes moving = layout->nmethod_moving_data.size ? blob->side_copies[1]
                              : layout->nmethod_fixed_data.size
                                  ? usp_bytes_from(blob->copy, blob->code.end - start)
                                  : blob->copy;
    uint64_t points = usp_jvm_pick(blob->copy, layout->nmethod_points);
    blob->points =
        usp_slice(fixed, points, usp_jvm_pick(blob->copy, layout->nmethod_points_end) - points);
    blob->scopes = usp_bytes_from(fixed, pick_address(blob, layout->nmethod_scopes, start) - start);
    blob->metadata = usp_bytes_from(moving, usp_jvm_pick(blob->copy, layout->nmethod_metadata));
}

static void read_nmethod(const struct usp_jvm *jvm, struct usp_blob *blob)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t start = blob->addresses.start;
    blob->method = usp_jvm_pick(blob->copy, layout->nmethod_method);
    blob->verified_entry = pick_address(blob, layout->nmethod_entry, blob->code.start);
    blob->frame_complete =
        blob->code.start + (uint64_t)pick_signed(blob, layout->blob_frame_complete);
    blob->stubs = blob->code.end;
    blob->may_go_uncounted = usp_jvm_pick(blob->copy, layout->nmethod_state) != IN_USE;
    if (blob->kind == USP_BLOB_NATIVE_WRAPPER)
        return;
    blob->tier = (uint8_t)usp_jvm_pick(blob->copy, layout->nmethod_tier);
    blob->stubs = pick_address(blob, layout->nmethod_stubs, start);
    blob->exception_handler = pick_address(blob, layout->nmethod_exception, start);
    blob->deopt_handlers[0] = pick_address(blob, layout->nmethod_deopt, start);
    blob->deopt_handlers[1] = pick_address(blob, layout->nmethod_handle_deopt, start);
    blob->original_pc_offset = (int32_t)pick_signed(blob, layout->nmethod_original_pc);
    read_debug_information(jvm, blob);
}

struct usp_blob *usp_blob_read(struct usp_jvm *jvm, uint64_t address)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint8_t buffer[LARGEST_HEADER];
    uint64_t size = usp_jvm_pick(read_header(jvm, address, buffer), layout->blob_size);
    struct usp_range addresses = {address, address + size};
    struct usp_bytes copy = usp_remote_copy(jvm->remote, addresses, LARGEST_BLOB);
    if (!copy.size)
        return NULL;
    struct usp_blob *blob = USP_NEW(struct usp_blob);
    blob->addresses = addresses;
    blob->copy = copy;
    blob->name = usp_jvm_string(jvm, usp_jvm_pick(copy, layout->blob_name));
    blob->kind = kind_named(blob->name);
    blob->code = (struct usp_range){pick_address(blob, layout->blob_code, address),
                                    pick_address(blob, layout->blob_code_end, address)};
    uint64_t frame_words = usp_jvm_pick(copy, layout->blob_frame_words);
    blob->frame_size =
        frame_words < LARGEST_FRAME / USP_JVM_WORD ? (int32_t)frame_words * USP_JVM_WORD : 0;
    blob->has_oop_maps = usp_jvm_pick(copy, layout->blob_oop_maps);
    blob->may_go_uncounted = blob->kind == USP_BLOB_STUB;
    if (usp_blob_is_nmethod(blob))
        read_nmethod(jvm, blob);
    /*
     * Adapters and frameless stubs are never freed, but may take the place of code that was. The
     * remaining kinds need no age, as they are made when the JVM starts.
     */
    if (usp_blob_is_nmethod(blob) || blob->may_go_uncounted)
        blob->age = usp_jvm_age_of_new(jvm, &jvm->freshness.code);
    else if (blob->kind == USP_BLOB_ADAPTERS || blob->kind == USP_BLOB_FRAMELESS)
        blob->age.since_ns = usp_jvm_age_of_new(jvm, &jvm->freshness.code).since_ns;
    return blob;
}

void usp_blob_destroy(struct usp_blob *blob)
{
    free((void *)blob->copy.data);
    for (size_t i = 0; i < USP_COUNT(blob->side_copies); i++)
        free((void *)blob->side_copies[i].data);
    arrfree(blob->routines);
    free(blob);
}

size_t usp_blob_memory(const struct usp_blob *blob)
{
    return sizeof *blob + blob->copy.size + blob->side_copies[0].size + blob->side_copies[1].size;
}

static bool agree(struct usp_bytes a, struct usp_bytes b, struct usp_jvm_field field)
{
    return usp_jvm_pick(a, field) == usp_jvm_pick(b, field);
}

bool usp_blob_confirm(const struct usp_jvm *jvm, struct usp_blob *blob)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint8_t buffer[LARGEST_HEADER];
    struct usp_bytes header = read_header(jvm, blob->addresses.start, buffer);
    if (!agree(header, blob->copy, layout->blob_size) ||
        !agree(header, blob->copy, layout->blob_name))
        return false;
    if (!usp_blob_is_nmethod(blob))
        return true;
    blob->may_go_uncounted = usp_jvm_pick(header, layout->nmethod_state) != IN_USE;
    return agree(header, blob->copy, layout->nmethod_id);
}

void usp_blob_copy_again(const struct usp_jvm *jvm, struct usp_blob *blob)
{
    usp_remote_bytes(jvm->remote, blob->addresses.start, blob->copy.size, (void *)blob->copy.data);
}
