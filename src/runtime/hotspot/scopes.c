#include "runtime/hotspot/scopes.h"

#include "runtime/hotspot/methods.h"
#include "symbol/symbol.h"

/* A PcDesc. */
struct point {
    uint64_t address; /* the end of the code that the point describes */
    uint32_t scope;   /* an offset into the scopes, or 0 */
};

struct scope {
    uint64_t method;
    int64_t index; /* an offset into the method's bytecode */
};

static struct point point_at(const struct usp_jvm *jvm, const struct usp_blob *blob, size_t index)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    struct usp_bytes point =
        usp_slice(blob->points, index * layout->sizeof_point.at, layout->sizeof_point.at);
    int32_t offset = (int32_t)usp_jvm_pick(point, layout->point_offset);
    return (struct point){blob->code.start + (uint64_t)(int64_t)offset,
                          (uint32_t)usp_jvm_pick(point, layout->point_scope)};
}

/* Returns the first point beyond the address that has a scope; all zero if there is none. */
static struct point point_after(const struct usp_jvm *jvm, const struct usp_blob *blob,
                                uint64_t address)
{
    size_t count = blob->points.size / USP_MAX(jvm->layout.sizeof_point.at, 1);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (point_at(jvm, blob, middle).address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < count && !point_at(jvm, blob, low).scope)
        low++;
    return low < count ? point_at(jvm, blob, low) : (struct point){0};
}

uint64_t usp_scopes_next(const struct usp_jvm *jvm, const struct usp_blob *blob, uint64_t address)
{
    return point_after(jvm, blob, address - 1).address;
}

/*
 * Reads the scopes, innermost first (scopeDesc.cpp). Returns their count, or 0 if they are damaged
 * or the outermost is not the blob's own method. JDK 8 clears that method once the code is dead.
 */
static size_t read_scopes(const struct usp_jvm *jvm, const struct usp_blob *blob, uint32_t offset,
                          struct scope scopes[USP_MAX_INLINED])
{
    for (size_t count = 0; offset && count < USP_MAX_INLINED;) {
        struct usp_cursor cursor = usp_cursor_at(blob->scopes, offset);
        offset = usp_jvm_read_packed(jvm, &cursor);
        uint64_t number = usp_jvm_read_packed(jvm, &cursor);
        /* The index counts from -1, which stands for taking a synchronized method's lock. */
        int64_t index = (int64_t)usp_jvm_read_packed(jvm, &cursor) - 1;
        struct usp_cursor entry = usp_cursor_at(blob->metadata, (number - 1) * USP_JVM_WORD);
        scopes[count++] = (struct scope){usp_read_u64(&entry), USP_MAX(index, 0)};
        if (cursor.failed || entry.failed)
            break;
        if (!offset)
            return !blob->method || scopes[count - 1].method == blob->method ? count : 0;
    }
    return 0;
}

bool usp_scopes_are_sound(const struct usp_jvm *jvm, const struct usp_blob *blob)
{
    enum {
        MOST_POINTS = 256
    };
    size_t count = blob->points.size / USP_MAX(jvm->layout.sizeof_point.at, 1);
    uint64_t previous = blob->code.start;
    for (size_t i = 0; i < USP_MIN(count, MOST_POINTS); i++) {
        struct point point = point_at(jvm, blob, i);
        struct scope scopes[USP_MAX_INLINED];
        if (!point.scope)
            continue;
        if (point.address < previous || point.address > blob->code.end ||
            !read_scopes(jvm, blob, point.scope, scopes))
            return false;
        previous = point.address;
    }
    return count > 0; /* even a method without points has two that mark the ends */
}

uint32_t usp_scopes_info(struct usp_jvm *jvm, struct usp_blob *blob, const struct usp_frame *frame,
                         uint64_t reached)
{
    uint64_t instruction = usp_frame_instruction(frame);
    struct usp_traits traits = {.execution = USP_EXECUTION_COMPILED, .tier = blob->tier};
    struct scope scopes[USP_MAX_INLINED];
    size_t count = 0;
    bool is_in_body = instruction >= blob->frame_complete && blob->kind == USP_BLOB_METHOD;
    if (is_in_body) {
        struct point point = point_after(jvm, blob, instruction);
        traits.is_approximate =
            !point.scope || (point.address != instruction + 1 && !jvm->layout.describes_all_code);
        if (traits.is_approximate && reached)
            point = point_after(jvm, blob, reached - 1);
        count = read_scopes(jvm, blob, point.scope, scopes);
        traits.is_approximate |= !count;
        /*
         * The next point in memory may be in an inlined call that never runs, so keep only the
         * outermost method.
         */
        if (traits.is_approximate && !reached && count) {
            scopes[0] = scopes[count - 1];
            count = 1;
        }
    }
    if (!count)
        scopes[count++] = (struct scope){blob->method, 0};
    uint32_t number = 0;
    while (count--) {
        const struct usp_jvm_method *method = usp_jvm_method_at(jvm, scopes[count].method, 0);
        if (!method)
            return 0;
        blob->is_unloadable |= !method->is_permanent;
        struct usp_frame_info info = usp_jvm_method_info(jvm, method, scopes[count].index);
        info.caller = number;
        info.traits = traits;
        number = usp_frame_infos_add(jvm->runtime->infos, info);
    }
    return number;
}
