#include "runtime/v8/walk.h"

#include "base/clock.h"
#include "runtime/v8/top_frame.h"
#include "runtime/v8/trial.h"

enum {
    /* On aarch64, JSEntry saves 18 registers above its frame record. */
    ENTRY_SAVED_SIZE = 18 * USP_V8_WORD,
};

/* V8 may map its builtins a second time, near its generated code, so this compares paths. */
static bool is_builtin(const struct usp_v8_walk *walk, const struct usp_mapping *mapping,
                       uint64_t address)
{
    const struct usp_module *module = walk->v8->runtime->file->module;
    uint64_t file_address;
    return !strcmp(mapping->module->identity.path, module->identity.path) &&
           usp_mapping_file_address(mapping, address, &file_address) &&
           usp_range_holds(walk->v8->layout.builtins, file_address);
}

static bool owns(const struct usp_plugin *plugin, uint64_t address)
{
    const struct usp_v8_walk *walk = (const struct usp_v8_walk *)plugin;
    const struct usp_mapping *mapping = usp_space_find(walk->snapshot->space, address);
    return mapping && (mapping->module->anonymous || is_builtin(walk, mapping, address));
}

static struct usp_row row_by_frame_pointer(const struct usp_v8_walk *walk, int32_t type)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    const struct usp_v8_layout *layout = &walk->v8->layout;
    bool is_entry = type == layout->entry_frame_type || type == layout->construct_entry_frame_type;
    int32_t size =
        2 * USP_V8_WORD + (is_entry && usp_has_link_register(arch) ? ENTRY_SAVED_SIZE : 0);
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_RUNTIME};
    row.rules.cfa =
        (struct usp_cfa_rule){.kind = USP_CFA_REGISTER, .number = arch->fp, .offset = size};
    USP_EACH_BIT (number, arch->callee_saved)
        row.rules.registers[number].where = USP_UNDEFINED;
    row.rules.registers[arch->fp] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = -size};
    row.rules.registers[arch->ra] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = USP_V8_WORD - size};
    return row;
}

/* On x86-64, baseline code calls a builtin to build its frame. */
static uint64_t prologue_end(const struct usp_v8_code *code)
{
    return code && code->tier == USP_V8_BASELINE && arrlenu(code->positions) > 1
               ? code->addresses.start + code->positions[1].start
               : 0;
}

/* Steps to the caller if the interrupted code has no frame. Returns whether it has done so. */
static bool leave_unbuilt(struct usp_v8_walk *walk, struct usp_slow_path *path,
                          const struct usp_v8_frame *frame)
{
    const struct usp_snapshot *snapshot = walk->snapshot;
    struct usp_frame *own = usp_slow_path_frame(path);
    uint64_t end = usp_has_link_register(snapshot->arch) ? 0 : prologue_end(frame->code);
    struct usp_row row;
    if (own->is_return_address || !usp_v8_lacks_frame(snapshot, own->address, end, &row) ||
        usp_slow_path_try(path, &row, 0))
        return false;
    own->info = usp_v8_frame_info(walk, frame);
    return true;
}

static enum usp_end leave(struct usp_v8_walk *walk, struct usp_slow_path *path)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    const struct usp_registers *registers = &path->state.registers;
    struct usp_v8_frame frame = {.frame = usp_slow_path_frame(path), .registers = registers};
    uint64_t address = usp_frame_instruction(frame.frame);
    frame.is_builtin = !usp_space_find(walk->snapshot->space, address)->module->anonymous;
    frame.code = frame.is_builtin ? NULL : usp_v8_code_at(walk->v8, address, walk->time_ns);
    if (leave_unbuilt(walk, path, &frame))
        return USP_END_NOT_YET;
    bool has_fp = usp_register_known(registers, arch->fp);
    frame.is_built = has_fp && registers->value[arch->fp] >= registers->value[arch->sp];
    usp_slow_path_frame(path)->info = usp_v8_frame_info(walk, &frame);
    if (has_fp && !frame.is_built)
        return USP_END_NO_UNWIND_INFO;
    struct usp_row row = row_by_frame_pointer(walk, usp_v8_frame_type(walk, &frame));
    return usp_slow_path_try(path, &row, 0);
}

static enum usp_end walk_frames(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    struct usp_v8_walk *walk = (struct usp_v8_walk *)plugin;
    if (!walk->has_met_v8 && walk->v8->standing == USP_V8_ON_TRIAL)
        usp_v8_trial_continue(walk, path->state.registers.value[walk->snapshot->arch->fp]);
    walk->has_met_v8 = true;
    enum usp_end end;
    do
        end = leave(walk, path);
    while (!end && usp_plugin_owns(plugin, usp_slow_path_frame(path)));
    return end;
}

struct usp_plugin *usp_v8_begin_walk(struct usp_v8_walk *walk, struct usp_v8 *v8,
                                     const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment)
{
    usp_lazy_table_cede(v8->runtime->file->module->table, v8->layout.builtins);
    usp_capturer_forget(&v8->reader.capturer);
    *walk = (struct usp_v8_walk){.plugin = {.owns = owns, .walk = walk_frames},
                                 .v8 = v8,
                                 .snapshot = snapshot,
                                 .moment = moment,
                                 .time_ns = moment->time_ns ?: usp_now_ns()};
    return &walk->plugin;
}
