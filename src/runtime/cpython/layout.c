#include "runtime/cpython/layout.h"

#include "base/cursor.h"
#include "object/symbols.h"

static const struct usp_cpython_release releases[] = {
#include "runtime/cpython/releases.inc"
};

static struct usp_bytes bytes_of(const struct usp_object *object, const char *variable)
{
    uint64_t address = usp_object_symbol_extent(object, variable).start;
    return address ? usp_object_bytes_at(object, address) : (struct usp_bytes){0};
}

/*
 * Returns the top two bytes of PY_VERSION_HEX, or 0 before 3.9. Py_Version exists only from 3.11,
 * so older releases are recognised by the symbols that they added.
 */
static unsigned version_of(const struct usp_object *object)
{
    uint64_t stated = usp_u64_at(bytes_of(object, "Py_Version"), 0);
    if (stated)
        return (uint16_t)(stated >> 16);
    if (usp_object_symbol_extent(object, "PyExc_EncodingWarning").start)
        return 3 << 8 | 10;
    return usp_object_symbol_extent(object, "PyCMethod_Type").start ? 3 << 8 | 9 : 0;
}

/* _Py_DebugOffsets is the start of _PyRuntime. It is initialised data, so the file has it. */
static bool read_debug_offsets(struct usp_bytes offsets, struct usp_cpython_release *release,
                               struct usp_error *error)
{
    static const char cookie[] = "xdebugpy";
    if (offsets.size < strlen(cookie) || memcmp(offsets.data, cookie, strlen(cookie)) != 0)
        return usp_fail(error, "this Python 3.%u has no _Py_DebugOffsets", release->minor);
    if (usp_u64_at(offsets, release->debug_free_threaded))
        return usp_fail(error, "this Python 3.%u is free-threaded, which is not supported",
                        release->minor);
    uint16_t numbers[sizeof release->layout / sizeof(uint16_t)];
    memcpy(numbers, &release->layout, sizeof numbers);
    for (size_t i = 0; i < USP_COUNT(numbers); i++)
        numbers[i] = numbers[i] ? (uint16_t)usp_u64_at(offsets, numbers[i]) : 0;
    memcpy(&release->layout, numbers, sizeof numbers);
    return true;
}

bool usp_cpython_release_of(const struct usp_object *object, struct usp_cpython_release *release,
                            struct usp_error *error)
{
    unsigned version = version_of(object);
    for (size_t i = 0; i < USP_COUNT(releases); i++) {
        *release = releases[i];
        if (version == (3U << 8 | release->minor))
            return !release->debug_free_threaded ||
                   read_debug_offsets(bytes_of(object, "_PyRuntime"), release, error);
    }
    return usp_fail(error, "it is Python %u.%u%s, and only 3.%u to 3.%u are known",
                    version ? version >> 8 : 3, version ? version & 0xff : 8,
                    version ? "" : " or older", releases[0].minor, release->minor);
}
