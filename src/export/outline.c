#include "export/outline.h"

#include <stdio.h>

enum {
    /* In a deeper outline, a branch with no siblings is not indented, or it would not fit. */
    MOST_PLAIN_DEPTH = 20,
    INDENT = 3,
    MOST_INDENT = 300,
};

struct choice {
    double priority;
    uint32_t branch;
};

struct links {
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t indent; /* the columns before its title */
};

/* A parent never has a lower priority than its child, and is earlier, so it comes first. */
static int by_priority(const void *left, const void *right)
{
    const struct choice *a = left;
    const struct choice *b = right;
    return USP_ORDER(b->priority, a->priority) ?: USP_ORDER(a->branch, b->branch);
}

/* Returns the branches to show below the root, heaviest first. An stb_ds array. */
static struct choice *choose(const struct usp_branch *branches,
                             const struct usp_outline_options *options)
{
    struct choice *choices = NULL;
    for (uint32_t i = 1; i < arrlenu(branches); i++) {
        double weight = (double)branches[i].weight;
        if (100 * weight >= options->threshold * (double)branches->weight)
            arrput(choices, ((struct choice){
                                options->favours_near ? weight / branches[i].depth : weight, i}));
    }
    USP_SORT(choices, by_priority);
    size_t room = options->rows - !options->hides_root;
    if (arrlenu(choices) > room)
        arrsetlen(choices, room);
    return choices;
}

static void add_row(struct usp_outline_row **rows, char *const *titles,
                    const struct usp_branch *branch, const char *lead)
{
    const char *mark = branch->is_recursive ? " [recursive]" : "";
    struct usp_outline_row row = {branch, usp_format("%s%s%s", lead, titles[branch->info], mark)};
    arrput(*rows, row);
}

struct usp_outline_row *usp_outline(char *const *titles, const struct usp_branch *branches,
                                    const struct usp_outline_options *options)
{
    struct choice *choices = choose(branches, options);
    USP_AUTO_FREE struct links *links = usp_zalloc(arrlenu(branches), sizeof *links);
    bool is_deep = false;
    while (arrlenu(choices)) {
        uint32_t id = arrpop(choices).branch;
        links[id].next_sibling = links[branches[id].parent].first_child;
        links[branches[id].parent].first_child = id;
        is_deep |= branches[id].depth > MOST_PLAIN_DEPTH;
    }
    arrfree(choices);

    struct usp_outline_row *rows = NULL;
    if (!options->hides_root)
        add_row(&rows, titles, branches, "");
    char lead[MOST_INDENT + INDENT + 1];
    for (uint32_t id = links->first_child; id;) {
        const struct links *parent = &links[branches[id].parent];
        bool is_last = !links[id].next_sibling;
        bool is_flush = (is_deep && is_last && parent->first_child == id) ||
                        (options->hides_root && parent == links);
        uint32_t at = USP_MIN(parent->indent, MOST_INDENT);
        links[id].indent = is_flush ? at : at + INDENT;
        snprintf(lead + at, INDENT + 1, "%s", is_flush ? "" : is_last ? "`- " : "|- ");
        add_row(&rows, titles, &branches[id], lead);
        memcpy(lead + at, is_last ? "   " : "|  ", INDENT + 1);
        uint32_t next = links[id].first_child;
        for (; id && !next; id = branches[id].parent)
            next = links[id].next_sibling;
        id = next;
    }
    return rows;
}

void usp_outline_free(struct usp_outline_row *rows)
{
    USP_EACH (row, rows)
        free(row->text);
    arrfree(rows);
}
