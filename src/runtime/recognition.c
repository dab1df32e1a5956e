#include "runtime/recognition.h"

#include "object/symbols.h"

enum {
    /* Searching larger symbol tables would delay sampling. Most runtimes export their symbols. */
    LARGEST_SEARCHED_NAMES = 32 << 20
};

#define RUNTIME(name) extern const struct usp_runtime_kind name;
#include "runtime/list.inc"
#undef RUNTIME

#define RUNTIME(name) &(name),
static const struct usp_runtime_kind *const kinds[] = {
#include "runtime/list.inc"
};

static bool contains_runtime(const struct usp_module *module, const struct usp_runtime_kind *kind)
{
    size_t most = usp_is_interpreter_file(kind->frame_kind, module->identity.path)
                      ? SIZE_MAX
                      : LARGEST_SEARCHED_NAMES;
    for (size_t i = 0; i < USP_COUNT(kind->symbols) && kind->symbols[i]; i++)
        if (usp_object_defines(module->object, kind->symbols[i], most))
            return true;
    return kind->is_in && kind->is_in(module);
}

struct usp_runtime_file *usp_runtime_files_of(struct usp_module *module, bool only_off_stack)
{
    struct usp_runtime_file *files = NULL;
    for (size_t i = 0; i < USP_COUNT(kinds); i++) {
        const struct usp_runtime_kind *kind = kinds[i];
        if ((only_off_stack && !kind->frame_kind->is_off_stack && !kind->only_joins_stacks) ||
            !contains_runtime(module, kind))
            continue;
        struct usp_runtime_file file = {.kind = kind, .rank = i, .module = module};
        file.evaluator = kind->find_evaluator ? kind->find_evaluator(module) : NULL;
        arrput(files, file);
    }
    return files;
}

void usp_runtime_file_read(struct usp_runtime_file *file)
{
    struct usp_error error;
    if (!file->was_read && file->kind->read_file &&
        !(file->data = file->kind->read_file(file->module, &error)))
        file->problem = usp_strdup(error.message);
    file->was_read = true;
}

void usp_runtime_files_free(struct usp_runtime_file *files)
{
    USP_EACH (file, files) {
        if (file->data && file->kind->free_file)
            file->kind->free_file(file->data);
        free(file->problem);
        arrfree(file->evaluator);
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
