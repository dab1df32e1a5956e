#include "runtime/recognition.h"

#include "object/symbols.h"

enum {
    /* Searching larger symbol tables would delay sampling. Runtimes export their symbols anyway. */
    LARGEST_SEARCHED_TABLE = 4 << 20
};

#define RUNTIME(name) extern const struct usp_runtime_kind name;
#include "runtime/list.inc"
#undef RUNTIME

#define RUNTIME(name) &(name),
static const struct usp_runtime_kind *const kinds[] = {
#include "runtime/list.inc"
};

static bool contains_runtime(const struct usp_module *module, const struct usp_runtime_kind *kind,
                             bool is_program)
{
    size_t most = usp_is_interpreter_file(kind->frame_kind, module->identity.path) ? SIZE_MAX
                  : is_program ? LARGEST_SEARCHED_TABLE
                               : 0;
    for (size_t i = 0; i < USP_COUNT(kind->symbols) && kind->symbols[i]; i++)
        if (usp_object_defines(module->object, kind->symbols[i], most))
            return true;
    return kind->is_in && kind->is_in(module);
}

struct usp_runtime_file *usp_runtime_files_of(struct usp_module *module, bool is_program)
{
    struct usp_runtime_file *files = NULL;
    for (size_t i = 0; i < USP_COUNT(kinds); i++) {
        if (!contains_runtime(module, kinds[i], is_program))
            continue;
        struct usp_runtime_file file = {.kind = kinds[i], .rank = i, .module = module};
        struct usp_error error;
        if (kinds[i]->read_file && !(file.data = kinds[i]->read_file(module, &error)))
            file.problem = usp_strdup(error.message);
        arrput(files, file);
    }
    return files;
}

void usp_runtime_files_free(struct usp_runtime_file *files)
{
    USP_EACH (file, files) {
        if (file->data && file->kind->free_file)
            file->kind->free_file(file->data);
        free(file->problem);
    }
    arrfree(files);
}

bool usp_is_named_like_interpreter(const char *path)
{
    for (size_t i = 0; i < USP_COUNT(kinds); i++)
        if (usp_is_interpreter_file(kinds[i]->frame_kind, path))
            return true;
    return false;
}
