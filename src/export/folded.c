/* Writes folded stacks, as flamegraph.pl reads them: "outer;inner count" for each stack. */
#include "base/clock.h"
#include "export/call_tree.h"
#include "export/export.h"
#include "profile/escape.h"

#include <inttypes.h>

struct piece {
    char *text;
    size_t length;
};

static struct piece piece_for(const struct usp_call_info *info)
{
    char *text = usp_printable(info->name);
    for (char *semicolon = text; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ':';
    return (struct piece){text, strlen(text)};
}

/* Time is in microseconds, as in the output of offcputime and similar tools. */
static uint64_t count_of(const struct usp_call_tree *tree, const struct usp_call *call)
{
    const struct usp_value_type *type = usp_measured_type(tree, call);
    if (type && usp_value_has_unit(type, USP_UNIT_NANOSECONDS))
        return usp_add_weights(call->self_weight, USP_NS_PER_US / 2) / USP_NS_PER_US;
    return type ? call->self_weight : call->self;
}

static void write_stacks(struct usp_profile *profile, bool sums_periods, FILE *out)
{
    struct usp_call_tree tree;
    usp_call_tree_init(&tree, profile, USP_MERGE_BY_NAME);
    struct piece *pieces = NULL;
    USP_EACH (info, tree.infos)
        arrput(pieces, piece_for(info));

    uint32_t *path = NULL;
    for (uint32_t leaf = 1; leaf < arrlenu(tree.calls) && !ferror_unlocked(out); leaf++) {
        if (!tree.calls[leaf].self)
            continue;
        for (uint32_t call = leaf; call; call = tree.calls[call].parent)
            arrput(path, tree.calls[call].info);
        while (arrlenu(path)) {
            const struct piece *piece = &pieces[arrpop(path)];
            fwrite_unlocked(piece->text, 1, piece->length, out);
            fputc_unlocked(arrlenu(path) ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n",
                sums_periods ? tree.calls[leaf].self_weight : count_of(&tree, &tree.calls[leaf]));
    }

    arrfree(path);
    USP_EACH (piece, pieces)
        free(piece->text);
    arrfree(pieces);
    usp_call_tree_deinit(&tree);
}

void usp_write_folded(struct usp_profile *profile, FILE *out)
{
    if (usp_profile_has_uneven_periods(profile))
        usp_profile_note(profile, "the samples' periods are uneven, so these counts of samples "
                                  "mislead; 'unspool report -f folded --periods' weights them");
    write_stacks(profile, false, out);
}

void usp_write_folded_periods(struct usp_profile *profile, FILE *out)
{
    write_stacks(profile, true, out);
}
