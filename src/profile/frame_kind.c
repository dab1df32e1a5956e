#include "profile/frame_kind.h"

#include "base/prefix.h"

#include <string.h>

const struct usp_frame_kind usp_standard_kinds[] = {
    [USP_KIND_NATIVE] = {"native", "Native", "native", "orange", .interpreter_files = ""},
    [USP_KIND_KERNEL] = {"kernel", "Kernel", "kernel", "blue", .interpreter_files = ""},
    [USP_KIND_JAVA] = {"java", "Java", "jvm", "green", .interpreter_files = ""},
    [USP_KIND_JS] = {"js", "JavaScript", "v8js", "yellow", "node libnode", .names_need_file = true},
    [USP_KIND_PYTHON] = {"python", "Python", "cpython", "lightblue", "python libpython",
                         .is_off_stack = true, .names_need_file = true},
    [USP_KIND_RUBY] = {"ruby", "Ruby", "ruby", "red", "ruby libruby", .is_off_stack = true,
                       .names_need_file = true, .has_unnamed_code = true},
};

const struct usp_frame_kind usp_unknown_kind = {"unknown", "Unknown runtime", "unknown", "brown",
                                                .interpreter_files = ""};

bool usp_is_interpreter_file(const struct usp_frame_kind *kind, const char *path)
{
    const char *name = basename(path);
    bool is_extension =
        !usp_starts_with(name, "lib") && (strstr(name, ".so") || strstr(name, ".node"));
    for (const char *word = kind->interpreter_files; *word && !is_extension;) {
        size_t length = strcspn(word, " ");
        if (length && !strncmp(name, word, length))
            return true;
        word += length + (word[length] == ' ');
    }
    return false;
}
