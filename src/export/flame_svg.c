#include "export/flame_svg.h"

#include "export/export.h"
#include "export/svg_text.h"
#include "profile/amount.h"
#include "profile/escape.h"
#include "profile/losses.h"

#include <inttypes.h>
#include <math.h>

enum {
    /* In pixels: */
    WIDTH = 1200,
    MARGIN = 10,
    GRAPH_WIDTH = WIDTH - 2 * MARGIN,
    ROW = 16,
    BASELINE = 12,
    PADDING = 3,
    TITLE_HEIGHT = 34,
    HEADING_HEIGHT = 28,

    LINE_COLUMNS = 160,
    TITLE_COLUMNS = 112,
    TOOLTIP_COLUMNS = 300,
    LEAST_LABEL_COLUMNS = 3,

    MOST_BOXES = 8000,
    MOST_ROWS = 400,
    MOST_GRAPHS = 8,
    MOST_NOTE_LINES = 24,
};

#define COLUMN_WIDTH 7.25 /* common monospaced fonts are 0.6 em wide */
#define NARROWEST_BOX 0.3
#define NARROWEST_OMISSION 2.0

struct box {
    uint32_t call;
    uint32_t row;
    double x, width;
    double omitted; /* the width of its callees that are not drawn */
};

/* The calls under one root. A profile has a graph for each event, and a comparison has two. */
struct graph {
    const struct usp_call_tree *tree;
    uint32_t root;
    const char *heading;
    double width;
    struct box *boxes; /* stb_ds array */
    uint32_t row_count;
    bool is_cut; /* at MOST_ROWS */
};

struct color {
    double red, green, blue;
};

static double width_of(const struct graph *graph, uint64_t weight)
{
    return graph->width * (double)weight / (double)graph->tree->calls[graph->root].total_weight;
}

/* No callee comes before its caller. */
static int widest_first(const void *left, const void *right)
{
    const struct box *a = left;
    const struct box *b = right;
    return USP_ORDER(b->width, a->width) ?: USP_ORDER(a->row, b->row) ?: USP_ORDER(a->call, b->call);
}

static void choose_boxes(struct graph *graph, size_t most)
{
    const struct usp_call *calls = graph->tree->calls;
    /* By call: the row of its callees, or 0 if it is not drawn. */
    USP_AUTO_FREE uint32_t *rows_above = usp_zalloc(arrlenu(calls), sizeof *rows_above);
    for (uint32_t call = graph->root; call < arrlenu(calls); call++) {
        uint32_t row = call == graph->root ? 0 : rows_above[calls[call].parent];
        double width = width_of(graph, calls[call].total_weight);
        if (call != graph->root && (!row || width < NARROWEST_BOX))
            continue;
        graph->is_cut |= row == MOST_ROWS;
        if (row == MOST_ROWS)
            continue;
        arrput(graph->boxes, ((struct box){.call = call, .row = row, .width = width}));
        rows_above[call] = row + 1;
    }
    USP_SORT(graph->boxes, widest_first);
    if (arrlenu(graph->boxes) > most)
        arrsetlen(graph->boxes, most);
}

static int by_row_and_name(const void *left, const void *right, void *context)
{
    const struct box *a = left;
    const struct box *b = right;
    const struct usp_call_tree *tree = context;
    return USP_ORDER(a->row, b->row)
               ?: strcmp(tree->infos[tree->calls[a->call].info].name,
                         tree->infos[tree->calls[b->call].info].name)
               ?: USP_ORDER(a->call, b->call);
}

static void lay_out(struct graph *graph, size_t most_boxes)
{
    choose_boxes(graph, most_boxes);
    if (!graph->boxes)
        return;
    qsort_r(graph->boxes, arrlenu(graph->boxes), sizeof *graph->boxes, by_row_and_name,
            (void *)graph->tree);
    /* By call: where its next callee starts. */
    USP_AUTO_FREE double *next = usp_zalloc(arrlenu(graph->tree->calls), sizeof *next);
    USP_EACH (box, graph->boxes) {
        uint32_t parent = graph->tree->calls[box->call].parent;
        box->x = box->row ? next[parent] : MARGIN;
        next[parent] += box->width;
        next[box->call] = box->x;
    }
    USP_EACH (box, graph->boxes) {
        double self = width_of(graph, graph->tree->calls[box->call].self_weight);
        box->omitted = box->x + box->width - self - next[box->call];
        graph->row_count =
            USP_MAX(graph->row_count, box->row + 1 + (box->omitted >= NARROWEST_OMISSION));
    }
}

static struct color blend(struct color from, struct color to, double part)
{
    return (struct color){from.red + (to.red - from.red) * part,
                          from.green + (to.green - from.green) * part,
                          from.blue + (to.blue - from.blue) * part};
}

/* Shades vary by name, so that neighbours differ and a function looks the same everywhere. */
static struct color color_of_kind(const struct usp_call_info *info)
{
    static const struct {
        const char *name;
        struct color color;
    } colors[] = {
        {"orange", {248, 160, 90}}, {"blue", {125, 185, 235}},      {"green", {115, 205, 125}},
        {"yellow", {205, 215, 95}}, {"lightblue", {105, 208, 195}}, {"red", {240, 150, 190}},
    };
    if (!info->frame_kind)
        return info->kind == USP_CALL_INCOMPLETE ? (struct color){251, 208, 211}
                                                 : (struct color){208, 213, 221};
    struct color color = {195, 170, 235};
    for (size_t i = 0; i < USP_COUNT(colors); i++)
        if (!strcmp(colors[i].name, info->frame_kind->color))
            color = colors[i].color;
    double shade = usp_hash_bytes(info->name, strlen(info->name)) / (double)UINT32_MAX;
    return blend(color, (struct color){255, 245, 200}, 0.45 * shade);
}

static double share_of(const struct usp_call_tree *tree, uint32_t root, uint32_t call)
{
    return 100 * (double)tree->calls[call].total_weight / (double)tree->calls[root].total_weight;
}

static double size_of(const struct usp_flame_image *image, const struct usp_call_tree *tree,
                      uint32_t call)
{
    return image->type ? (double)tree->calls[call].total_weight : share_of(tree, 0, call);
}

/* The colour is full for what is new or gone, and half as strong for what doubled or halved. */
static struct color color_of_change(const struct usp_flame_image *image, uint32_t call)
{
    double before = size_of(image, image->before, call);
    double after = size_of(image, image->tree, call);
    struct color extreme =
        after > before ? (struct color){248, 95, 84} : (struct color){85, 160, 245};
    return blend((struct color){226, 229, 233}, extreme,
                 fabs(after - before) / fmax(before, after));
}

/* Returns such as "1.25 s, 1249 samples", from malloc. */
static char *amount_text(const struct usp_call_tree *tree, const struct usp_call *call)
{
    const struct usp_value_type *type = &tree->value_types[call->type];
    struct usp_amount amount = usp_amount_of(type, call->total_weight);
    if (!usp_value_is_periodic(type))
        return usp_format("%s %s", amount.text, type->verb);
    bool is_time =
        usp_value_has_unit(type, USP_UNIT_NANOSECONDS) && call->total_weight > call->total;
    return usp_format("%" PRIu64 " sample%s%s%s", call->total, usp_plural(call->total),
                      is_time ? ", " : "", is_time ? amount.text : "");
}

/* From malloc. */
static char *change_text(const struct usp_flame_image *image, uint32_t call)
{
    double before = size_of(image, image->before, call);
    double after = size_of(image, image->tree, call);
    if (!image->type)
        return usp_format("%.2f%% before, %.2f%% after, %+.2f points", before, after,
                          after - before);
    USP_AUTO_FREE char *percent = before > 0 && after > 0
                                      ? usp_format("%+.1f%%", 100 * (after - before) / before)
                                      : usp_strdup(after > 0 ? "new" : "gone");
    return usp_format("%s before, %s after, %s",
                      usp_amount_of(image->type, image->before->calls[call].total_weight).text,
                      usp_amount_of(image->type, image->tree->calls[call].total_weight).text,
                      percent);
}

static void write_tooltip(const struct usp_flame_image *image, const struct graph *graph,
                          uint32_t call, FILE *out)
{
    const struct usp_call_tree *tree = graph->tree;
    const struct usp_call_info *info = &tree->infos[tree->calls[call].info];
    USP_AUTO_FREE char *facts =
        image->before ? change_text(image, call) : amount_text(tree, &tree->calls[call]);
    fputs("<title>", out);
    usp_svg_write_text(info->name, TOOLTIP_COLUMNS, out);
    fputs(" (", out);
    usp_svg_write_text(facts, LINE_COLUMNS, out);
    if (!image->before)
        fprintf(out, ", %.2f%%", share_of(tree, graph->root, call));
    fputs(*info->file || *info->module ? ")\n" : ")", out);
    usp_svg_write_text(*info->file ? info->file : info->module, LINE_COLUMNS, out);
    fputs("</title>", out);
}

static void write_box(const struct usp_flame_image *image, const struct graph *graph,
                      const struct box *box, int y, FILE *out)
{
    const struct usp_call_info *info = &graph->tree->infos[graph->tree->calls[box->call].info];
    struct color color = image->before ? color_of_change(image, box->call) : color_of_kind(info);
    double gap = box->width > 2 ? 0.5 : 0;
    fputs("<g>", out);
    write_tooltip(image, graph, box->call, out);
    fprintf(out, "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"#%02x%02x%02x\"/>",
            box->x, y, box->width - gap, ROW - 1, (int)color.red, (int)color.green,
            (int)color.blue);
    int columns = (int)((box->width - 2 * PADDING) / COLUMN_WIDTH);
    if (columns >= LEAST_LABEL_COLUMNS) {
        fprintf(out, "<text x=\"%.1f\" y=\"%d\">", box->x + PADDING, y + BASELINE - 1);
        usp_svg_write_name(info, columns, out);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

/* Without this box, time in many small callees would look like the caller's own. */
static void write_omission(const struct graph *graph, const struct box *caller, int y, FILE *out)
{
    double self = width_of(graph, graph->tree->calls[caller->call].self_weight);
    fprintf(out,
            "<g><title>calls that are too small or deep to draw (%.2f%%)</title><rect x=\"%.2f\" "
            "y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"#e6e8ec\"/></g>\n",
            100 * caller->omitted / graph->width,
            caller->x + caller->width - self - caller->omitted, y, caller->omitted, ROW - 1);
}

static void write_line(const char *text, int y, int columns, const char *attributes, FILE *out)
{
    fprintf(out, "<text x=\"%d\" y=\"%d\" %s>", MARGIN, y, attributes);
    usp_svg_write_text(text, columns, out);
    fputs("</text>\n", out);
}

/* From malloc. */
static char *heading_of(const struct usp_flame_image *image, const struct graph *graph)
{
    const struct usp_call *root = &graph->tree->calls[graph->root];
    bool is_scaled = image->type && strcmp(image->type->name, "samples") != 0;
    USP_AUTO_FREE char *amount =
        is_scaled ? usp_format("%s of %s", usp_amount_of(image->type, root->total_weight).text,
                               image->type->event)
                  : amount_text(graph->tree, root);
    USP_AUTO_FREE char *cut =
        graph->is_cut ? usp_format("; only the outer %d frames are drawn", MOST_ROWS) : NULL;
    return usp_format("%s%s%s%s", graph->heading, *graph->heading ? ": " : "", amount, cut ?: "");
}

static int height_of(const struct graph *graph)
{
    return HEADING_HEIGHT + (int)graph->row_count * ROW;
}

static void write_graph(const struct usp_flame_image *image, const struct graph *graph, int top,
                        FILE *out)
{
    USP_AUTO_FREE char *heading = heading_of(image, graph);
    write_line(heading, top + HEADING_HEIGHT - 8, LINE_COLUMNS, "font-weight=\"bold\"", out);
    USP_EACH (box, graph->boxes) {
        int y = top + height_of(graph) - (int)(box->row + 1) * ROW;
        write_box(image, graph, box, y, out);
        if (box->omitted >= NARROWEST_OMISSION)
            write_omission(graph, box, y - ROW, out);
    }
}

/* Returns an stb_ds array. Amounts that are compared are drawn to one scale. */
static struct graph *graphs_of(const struct usp_flame_image *image)
{
    const struct usp_call_tree *tree = image->tree;
    struct graph *graphs = NULL;
    if (image->before) {
        double before = size_of(image, image->before, 0);
        double after = size_of(image, tree, 0);
        double scale = GRAPH_WIDTH / fmax(before, after);
        arrput(graphs, ((struct graph){image->before, 0, "Before", .width = before * scale}));
        arrput(graphs, ((struct graph){tree, 0, "After", .width = after * scale}));
        return graphs;
    }
    for (uint32_t call = 0; call < arrlenu(tree->calls); call++) {
        const struct usp_call_info *info = &tree->infos[tree->calls[call].info];
        if (info->kind == USP_CALL_EVENT)
            arrput(graphs, ((struct graph){tree, call, info->name, .width = GRAPH_WIDTH}));
    }
    if (!graphs && tree->calls->total)
        arrput(graphs, ((struct graph){tree, 0, tree->value_types[tree->calls->type].event,
                                       .width = GRAPH_WIDTH}));
    return graphs;
}

void usp_flame_image_write(const struct usp_flame_image *image, FILE *out)
{
    struct graph *graphs = graphs_of(image);
    size_t graph_count = USP_MIN(arrlenu(graphs), MOST_GRAPHS);
    USP_AUTO_FREE char *notes =
        usp_format("%s%s",
                   !graphs                         ? "No samples\n"
                   : arrlenu(graphs) > MOST_GRAPHS ? "Not all events are drawn; see --event\n"
                                                   : "",
                   image->notes);
    char **lines = usp_svg_wrap(notes, LINE_COLUMNS, MOST_NOTE_LINES);
    int height = TITLE_HEIGHT + (int)arrlenu(lines) * ROW + MARGIN;
    for (size_t i = 0; i < graph_count; i++) {
        lay_out(&graphs[i], MOST_BOXES / graph_count);
        height += height_of(&graphs[i]);
    }
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" font-size=\"12\" fill=\"#16181d\" "
            "font-family=\"'DejaVu Sans Mono', Menlo, Consolas, monospace\">\n<title>",
            WIDTH, height, WIDTH, height);
    usp_svg_write_text(image->title, TOOLTIP_COLUMNS, out);
    fputs("</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
    write_line(image->title, TITLE_HEIGHT - MARGIN, TITLE_COLUMNS, "font-size=\"17\"", out);
    int top = TITLE_HEIGHT;
    USP_EACH (line, lines) {
        write_line(*line, top + BASELINE, LINE_COLUMNS, "fill=\"#4a505c\"", out);
        top += ROW;
        free(*line);
    }
    for (size_t i = 0; i < graph_count; i++) {
        write_graph(image, &graphs[i], top, out);
        top += height_of(&graphs[i]);
        arrfree(graphs[i].boxes);
    }
    fputs("</svg>\n", out);
    arrfree(lines);
    arrfree(graphs);
}

void usp_write_svg(struct usp_profile *profile, FILE *out)
{
    usp_note_weighted_shares(profile);
    USP_AUTO_FREE char *losses = usp_losses_text(profile, "Note: ");
    USP_AUTO_FREE char *filters = usp_printable(profile->strings[profile->filters]);
    USP_AUTO_FREE char *notes =
        usp_format("%s%s\n%s", *filters ? "Filtered by: " : "", filters, losses);
    struct usp_call_tree tree;
    usp_call_tree_init(&tree, profile, USP_MERGE_BY_FUNCTION);
    struct usp_flame_image image = {profile->strings[profile->title], notes, &tree, NULL, NULL};
    usp_flame_image_write(&image, out);
    usp_call_tree_deinit(&tree);
}
