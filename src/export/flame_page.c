/* Writes the JSON that viewer/profile.js describes and reads. */
#include "export/flame_page.h"

#include "base/alloc.h"
#include "export/escape.h"

#include <inttypes.h>
#include <string.h>

/* The page before and after its profile, from viewer/bundle.py. */
extern const char usp_viewer_head[];
extern const char usp_viewer_tail[];

static const char *const kind_names[] = {
    [USP_LABEL_ALL] = "all",         [USP_LABEL_EVENT] = "event",
    [USP_LABEL_COMMAND] = "command", [USP_LABEL_INCOMPLETE] = "incomplete",
    [USP_LABEL_NATIVE] = "native",   [USP_LABEL_KERNEL] = "kernel",
    [USP_LABEL_JAVA] = "java",       [USP_LABEL_JS] = "js",
    [USP_LABEL_PYTHON] = "python",   [USP_LABEL_RUBY] = "ruby",
};

/* An stb_ds string map, used as a set that numbers its keys in order of arrival. */
struct path {
    const char *key;
};

/* Without a '<', no text can end the script element or open a comment in it. */
static int write_script_safe(const char *json, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (json[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(json[i], (FILE *)out);
    }
    return 0;
}

static void write_text(const char *text, FILE *out)
{
    json_t *string = usp_json_text(text);
    json_dump_callback(string, write_script_safe, out, JSON_ENCODE_ANY);
    json_decref(string);
}

/* Line by line, so that a stray byte in one does not get every newline spelled out. */
static void write_summary(const char *summary, FILE *out)
{
    USP_AUTO_FREE char *copy = usp_strdup(summary);
    fputs(",\n\"summary\":[", out);
    for (char *rest = copy; rest && *rest;) {
        fputs(rest == copy ? "" : ",", out);
        write_text(strsep(&rest, "\n"), out);
    }
    fputs("]", out);
}

static ptrdiff_t path_index(struct path **paths, const char *path)
{
    ptrdiff_t index = shgeti(*paths, path);
    if (index >= 0)
        return index;
    shputs(*paths, (struct path){path});
    return shlen(*paths) - 1;
}

static void write_labels(const struct usp_label *labels, FILE *out)
{
    struct path *paths = NULL;
    fputs(",\n\"labels\":[", out);
    USP_EACH (label, labels) {
        ptrdiff_t module = path_index(&paths, label->module);
        ptrdiff_t file = path_index(&paths, label->file);
        fputs(label == labels ? "\n[" : ",\n[", out);
        write_text(label->name, out);
        fprintf(out, ",%td,%td,\"%s\",%d]", module, file, kind_names[label->kind],
                label->inlined != 0);
    }
    fputs("],\n\"paths\":[", out);
    for (ptrdiff_t i = 0; i < shlen(paths); i++) {
        fputs(i ? ",\n" : "\n", out);
        write_text(paths[i].key, out);
    }
    fputs("]", out);
    shfree(paths);
}

/*
 * A call's own weight, in thousandths of its event's average sample. Events have different units,
 * and this makes each as wide as its number of samples.
 */
static uint64_t width_of(const struct usp_call *call, const struct usp_call *event)
{
    enum {
        PER_SAMPLE = 1000
    };
    if (!call->self)
        return 0;
    double share = (double)call->self_weight / (double)event->total_weight;
    return USP_MAX((uint64_t)(share * (double)event->total * PER_SAMPLE + 0.5), 1);
}

/* A caller is usually the call just before, so its distance is shorter to write than its index. */
static void write_calls(const struct usp_call_tree *tree, FILE *out)
{
    const struct usp_call *calls = tree->calls;
    USP_AUTO_FREE uint32_t *events = usp_zalloc(arrlenu(calls), sizeof *events);
    fputs(",\n\"calls\":[", out);
    for (uint32_t i = 0; i < arrlenu(calls); i++) {
        bool is_event = tree->labels[calls[i].label].kind == USP_LABEL_EVENT;
        events[i] = is_event ? i : events[calls[i].parent];
        fprintf(out, "%s%" PRIu32 ",%" PRIu32 ",%" PRIu64 ",%" PRIu64, i ? "," : "",
                i - calls[i].parent, calls[i].label, calls[i].self,
                calls[0].is_off_cpu ? calls[i].self_weight
                                    : width_of(&calls[i], &calls[events[i]]));
    }
    fputs(calls[0].is_off_cpu ? "],\n\"offCpu\":true" : "]", out);
}

void usp_flame_page_write(const struct usp_call_tree *tree, const char *title, const char *summary,
                          FILE *out)
{
    flockfile(out);
    fputs(usp_viewer_head, out);
    fputs("{\"title\":", out);
    write_text(title, out);
    write_summary(summary, out);
    write_labels(tree->labels, out);
    write_calls(tree, out);
    fputs("}", out);
    fputs(usp_viewer_tail, out);
    funlockfile(out);
}
