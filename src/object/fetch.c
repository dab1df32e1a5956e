#include "object/object.h"

#include <string.h>

struct usp_bytes usp_object_fetch(const struct usp_object *object, struct usp_bytes part)
{
    (void)object;
    return part;
}

bool usp_object_copy_out(const struct usp_object *object, struct usp_bytes part, void *out)
{
    (void)object;
    if (part.size)
        memcpy(out, part.data, part.size);
    return true;
}
