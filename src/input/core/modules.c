#include "input/core/modules.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/file.h"
#include "object/code_layout.h"

#include <elf.h>

enum {
    HEADER_PAGE_SIZE = 4096,
};

struct usp_object *usp_core_header_at(const struct usp_core_file *core, uint64_t address)
{
    return usp_core_image_at(core, address, HEADER_PAGE_SIZE, "");
}

uint64_t usp_core_bias(const struct usp_object *object, const struct usp_core_load *load)
{
    const struct usp_segment *known = object->segments;
    USP_EACH (segment, object->segments)
        if (load->code_offset && segment->executable &&
            (segment->offset & -USP_SMALLEST_PAGE) <= load->code_offset)
            known = segment;
    return load->dynamic || !known
               ? load->bias
               : load->header - load->code_offset - (known->addresses.start - known->offset);
}

uint64_t usp_core_dynamic_address(const struct usp_object *object, uint64_t bias)
{
    USP_EACH (segment, object->segments) {
        uintptr_t distance = (uintptr_t)object->dynamic.data - (uintptr_t)segment->bytes.data;
        if (object->dynamic.size && distance < segment->bytes.size)
            return segment->addresses.start + distance + bias;
    }
    return 0;
}

/*
 * The entries give the addresses and sizes of code and tables, which nearly every rebuild changes.
 */
static bool has_same_dynamic_section(const struct usp_core_file *core,
                                     const struct usp_object *object, uint64_t bias)
{
    size_t word_size = core->arch->word_size;
    uint64_t address = usp_core_dynamic_address(object, bias);
    struct usp_cursor stored = usp_cursor_over(object->dynamic);
    struct usp_cursor loaded = usp_cursor_over(usp_core_bytes_at(core, address));
    for (;;) {
        uint64_t tag = usp_read_unsigned(&stored, word_size);
        uint64_t value = usp_read_unsigned(&stored, word_size);
        uint64_t loaded_tag = usp_read_unsigned(&loaded, word_size);
        uint64_t change = usp_read_unsigned(&loaded, word_size) - value;
        if (stored.failed || loaded.failed || (tag == DT_NULL && loaded_tag == DT_NULL))
            return true;
        if (tag != loaded_tag || (change && change != bias && tag != DT_DEBUG))
            return false;
    }
}

/* Skips the ELF header, which strip changes. */
static bool has_same_first_page(const struct usp_core_file *core, const struct usp_object *object,
                                uint64_t bias)
{
    if (!object->segments)
        return false;
    uint64_t address = object->segments->addresses.start + sizeof(Elf64_Ehdr);
    struct usp_bytes stored = usp_object_bytes_at(object, address);
    struct usp_bytes loaded = usp_core_bytes_at(core, address + bias);
    size_t size = USP_MIN(USP_MIN(stored.size, loaded.size), HEADER_PAGE_SIZE - sizeof(Elf64_Ehdr));
    return !size || !memcmp(stored.data, loaded.data, size);
}

/* The best check that is possible without a build id. */
static bool has_same_layout(const struct usp_core_file *core, const struct usp_object *object,
                            const struct usp_core_load *load)
{
    uint64_t bias = usp_core_bias(object, load);
    if (!load->header && !load->dynamic)
        return true;
    return (!load->entry || load->entry == object->entry + bias) &&
           (!load->dynamic || load->dynamic == usp_core_dynamic_address(object, bias)) &&
           has_same_dynamic_section(core, object, bias) && has_same_first_page(core, object, bias);
}

static bool has_segment_like(const struct usp_object *object, const struct usp_segment *wanted)
{
    const struct usp_segment *found = usp_object_segment(object, wanted->addresses.end - 1);
    return found && found->executable && found->addresses.end == wanted->addresses.end &&
           found->addresses.start - found->offset == wanted->addresses.start - wanted->offset;
}

/*
 * A build id does not show this, since tools that rewrite a file keep it. The rest of the first
 * page may differ: chrpath changes only a string there.
 */
static bool has_code_in_same_places(const struct usp_core_file *core,
                                    const struct usp_object *object,
                                    const struct usp_core_load *load)
{
    struct usp_object *header = usp_core_header_at(core, load->header);
    bool is_same =
        !header || usp_code_layouts_match(usp_code_layout(header), usp_code_layout(object));
    USP_EACH (segment, header ? header->segments : NULL)
        if (segment->executable && segment->addresses.start < segment->addresses.end)
            is_same &= has_segment_like(object, segment);
    usp_object_destroy(header);
    return is_same;
}

struct place {
    const char *root;
    char *path; /* from malloc */
};

static struct usp_object *open_at(struct usp_core_modules *modules, const struct place *place,
                                  const struct usp_module_identity *identity,
                                  struct usp_error *error)
{
    const struct usp_core_file *core = modules->core;
    struct usp_core_load load = shget(modules->loads, identity->path);
    struct usp_module_identity moved = *identity;
    moved.path = place->path;
    modules->tasks->modules.files.sysroot = place->root;
    struct usp_module_finder finder = usp_file_finder_interface(&modules->tasks->modules.files);
    struct usp_object *object = finder.open(finder.context, &moved, error);
    if (!object)
        return NULL;
    if (object->arch != core->arch)
        usp_fail(error, "%s: not the file that ran: it is for %s, not %s", object->path,
                 object->arch->name, core->arch->name);
    else if (identity->build_id.size ? !has_code_in_same_places(core, object, &load)
                                     : !has_same_layout(core, object, &load))
        usp_fail(error, "%s: not the file that ran: it differs from what the core holds of it",
                 object->path);
    else
        return object;
    usp_object_destroy(object);
    return NULL;
}

/* Adds where a relative path would lead if the process had run in the folder of `neighbour`. */
static void add_places_beside(struct place **places, const char *neighbour, const char *path)
{
    if (!neighbour)
        return;
    const char *slash = strrchr(neighbour, '/');
    USP_AUTO_FREE char *folder =
        usp_format("%.*s", slash ? (int)(slash + 1 - neighbour) : 0, neighbour);
    arrput(*places, ((struct place){NULL, usp_path_under(folder, path)}));
    const char *name = strrchr(path, '/');
    if (name)
        arrput(*places, ((struct place){NULL, usp_path_under(folder, name + 1)}));
}

/* Returns the places where the file may be, as an stb_ds array. */
static struct place *places_of(const struct usp_core_modules *modules, const char *path)
{
    const struct usp_core_options *options = &modules->options;
    bool is_exe = options->exe_path && !strcmp(path, options->exe_path);
    struct place *places = NULL;
    if (options->sysroot && !is_exe)
        arrput(places, ((struct place){options->sysroot, usp_strdup(path)}));
    /* A core with no mappings is from qemu, which takes from the host what its sysroot lacks. */
    if (places && modules->core->notes.mappings)
        return places;
    arrput(places, ((struct place){NULL, usp_strdup(path)}));
    if (*path != '/' && !is_exe) {
        add_places_beside(&places, options->exe_path, path);
        add_places_beside(&places, options->path, path);
    }
    return places;
}

/*
 * Tries each place. The error is about the first file that exists, since the reason for refusing a
 * file tells the user more than that another place has none.
 */
static struct usp_object *search(struct usp_core_modules *modules,
                                 const struct usp_module_identity *identity,
                                 struct usp_error *error)
{
    struct place *places = places_of(modules, identity->path);
    struct usp_object *object = NULL;
    bool has_found_file = false;
    USP_EACH (place, places) {
        struct stat status;
        bool is_first_found = !has_found_file && *identity->path != '/' &&
                              usp_stat_in(place->root, place->path, &status);
        has_found_file |= is_first_found;
        if (!object)
            object =
                open_at(modules, place, identity, place == places || is_first_found ? error : NULL);
        free(place->path);
    }
    arrfree(places);
    return object;
}

static bool wants_sysroot(struct usp_core_modules *modules, const char *path)
{
    return !modules->options.sysroot && *path == '/' && !shget(modules->loads, path).entry &&
           modules->core->arch != usp_arch_of_host();
}

static struct usp_object *open_module(void *context, const struct usp_module_identity *identity,
                                      struct usp_error *error)
{
    struct usp_core_modules *modules = context;
    const char *path = identity->path;
    if (!strcmp(path, "[vdso]")) {
        usp_fail(error, "[vdso]: the core does not hold it");
        return usp_core_image_at(modules->core, shget(modules->loads, path).header,
                                 USP_LARGEST_VDSO, path);
    }
    struct usp_object *object = search(modules, identity, error);
    if (!object && error && wants_sysroot(modules, path))
        usp_fail(error, "%s; --sysroot names the folder with the %s libraries", error->message,
                 modules->core->arch->name);
    return object;
}

void usp_core_modules_init(struct usp_core_modules *modules, const struct usp_core_file *core,
                           const struct usp_core_options *options)
{
    *modules = (struct usp_core_modules){.core = core, .options = *options};
    struct usp_module_finder finder = {open_module, modules,
                                       options->sysroot ? options->sysroot : ""};
    modules->tasks = usp_tasks_create(
        &(struct usp_tasks_options){.finder = &finder, .collecting.keeps_samples = true});
    sh_new_arena(modules->loads);
}

void usp_core_modules_deinit(struct usp_core_modules *modules)
{
    usp_tasks_destroy(modules->tasks);
    shfree(modules->loads);
}

/*
 * Returns a copy from malloc. A deleted file may be back, which its build id or layout will show.
 */
static char *without_deletion_mark(const char *path)
{
    static const char mark[] = " (deleted)";
    char *copy = usp_strdup(path);
    size_t length = strlen(copy);
    if (length > strlen(mark) && !strcmp(copy + length - strlen(mark), mark))
        copy[length - strlen(mark)] = '\0';
    return copy;
}

static struct usp_module *module_at(struct usp_core_modules *modules, const char *path,
                                    struct usp_core_load load)
{
    struct usp_module_identity identity = {.path = path, .pid = modules->core->notes.pid};
    struct usp_object *header = usp_core_header_at(modules->core, load.header);
    if (header)
        identity.build_id = header->build_id;
    usp_object_destroy(header);
    shput(modules->loads, identity.path, load);
    return usp_module_cache_get(modules->tasks->modules.cache, &identity);
}

/* Tries the path without " (deleted)" first, and then with it, since it may be part of the name. */
static struct usp_module *module_named(struct usp_core_modules *modules, const char *path,
                                       struct usp_core_load load)
{
    USP_AUTO_FREE char *unmarked = without_deletion_mark(path);
    struct usp_module *module = module_at(modules, unmarked, load);
    if (!strcmp(unmarked, path) || usp_module_open(module))
        return module;
    struct usp_module *literal = module_at(modules, path, load);
    return usp_module_open(literal) ? literal : module;
}

struct usp_module *usp_core_module(struct usp_core_modules *modules, const char *path,
                                   struct usp_core_load load)
{
    const char *exe_path = load.entry ? modules->options.exe_path : NULL;
    struct usp_module *module =
        exe_path ? module_at(modules, exe_path, load) : module_named(modules, path, load);
    if (load.entry)
        modules->program = module;
    return module;
}

struct usp_module *usp_core_embedded_module(struct usp_core_modules *modules, const char *path,
                                            const struct usp_core_mapping *code)
{
    struct usp_module_identity identity = {
        .path = path, .offsets = {code->offset, code->offset + 1}, .is_embedded = true};
    struct usp_core_load outer = shget(modules->loads, path);
    struct usp_core_load load = {.header = code->addresses.start, .code_offset = code->offset};
    shput(modules->loads, path, load);
    struct usp_module *module = usp_module_cache_get(modules->tasks->modules.cache, &identity);
    bool is_open = usp_module_open(module);
    shput(modules->loads, path, outer);
    return is_open ? module : NULL;
}

void usp_core_map(struct usp_core_modules *modules, struct usp_mapping mapping)
{
    if (arrlenu(modules->space->mappings) < USP_MOST_MAPPINGS)
        usp_space_map(modules->space, mapping);
    else
        modules->has_too_many_mappings = true;
}
