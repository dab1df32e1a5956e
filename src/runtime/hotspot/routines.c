#include "runtime/hotspot/routines.h"

#include "base/search.h"

static void list_codelets(const struct usp_jvm *jvm, struct usp_blob *blob)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t queue = usp_jvm_read(jvm, 0, layout->interpreter);
    uint64_t start = usp_jvm_read(jvm, queue, layout->queue_start);
    uint64_t end = start + usp_jvm_read(jvm, queue, layout->queue_length);
    uint64_t alignment = layout->code_alignment;
    for (uint64_t size = UINT32_MAX; size > layout->sizeof_codelet.at && start < end;
         start += size) {
        struct usp_range header = {start, start + layout->sizeof_codelet.at};
        struct usp_bytes codelet = usp_blob_bytes(blob, header);
        size = (uint32_t)usp_jvm_pick(codelet, layout->codelet_size);
        struct usp_routine routine = {
            {(header.end + alignment - 1) / alignment * alignment, start + size},
            usp_jvm_string(jvm, usp_jvm_pick(codelet, layout->codelet_name))};
        arrput(blob->routines, routine);
    }
}

/* StubCodeDesc, in stubCodeGenerator.hpp. JDK 8's has an index before the addresses. */
static void list_stubs(const struct usp_jvm *jvm, struct usp_blob *blob)
{
    enum {
        NEXT,
        NAME = 2,
        START,
        WORDS = START + 3,
        MOST_STUBS = 4096,
        LAST_WITH_INDEX = 8
    };
    size_t start = START + (jvm->layout.release == LAST_WITH_INDEX);
    uint64_t address = usp_jvm_read(jvm, 0, jvm->layout.stub_list);
    for (unsigned i = 0; address && i < MOST_STUBS; i++) {
        uint64_t words[WORDS] = {0};
        usp_remote_bytes(jvm->remote, address, sizeof words, words);
        struct usp_range code = {words[start], words[start + 1]};
        if (usp_blob_bytes(blob, code).size)
            arrput(blob->routines, ((struct usp_routine){code, usp_jvm_string(jvm, words[NAME])}));
        address = words[NEXT];
    }
    USP_SORT_BY_START(blob->routines);
}

struct usp_routine usp_routine_at(const struct usp_jvm *jvm, struct usp_blob *blob,
                                  uint64_t address)
{
    bool is_interpreter = blob->kind == USP_BLOB_INTERPRETER;
    if ((is_interpreter || blob->kind == USP_BLOB_STUB_BUFFER) &&
        (!arrlenu(blob->routines) || address >= arrlast(blob->routines).code.end)) {
        usp_blob_copy_again(jvm, blob);
        USP_CLEAR(blob->routines);
        (is_interpreter ? list_codelets : list_stubs)(jvm, blob);
    }
    const struct usp_routine *routine = USP_FLOOR(blob->routines, address);
    return routine && usp_range_holds(routine->code, address)
               ? *routine
               : (struct usp_routine){blob->code, blob->name};
}
