/* Writes a comparison as JSON objects: one for the whole, and then one for each function. */
#include "export/comparison_change.h"
#include "profile/escape.h"

#include <math.h>

static json_t *amount_json(const struct usp_changes *changes, double amount)
{
    if (changes->options.compares_shares || fabs(amount) >= 0x1p63)
        return json_real(amount);
    return json_integer(llround(amount));
}

static json_t *change_json(const struct usp_changes *changes, uint32_t info, enum usp_scope scope)
{
    const struct usp_change *change = &changes->functions[info][scope];
    double difference = usp_difference(change);
    json_t *object = json_pack(
        "{sososososo sb}", "before", amount_json(changes, change->before), "after",
        amount_json(changes, change->after), "change", amount_json(changes, difference), "percent",
        change->before > 0 ? json_real(100 * difference / change->before) : json_null(), "noise",
        amount_json(changes, change->noise), "significant", usp_is_significant(change));
    if (changes->options.has_gate)
        json_object_set_new(object, "regression", json_boolean(change->is_regression));
    return object;
}

static void write_line(json_t *object, FILE *out)
{
    json_dumpf(object, out, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    fputc('\n', out);
    json_decref(object);
}

static void set_known(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new(object, key, usp_json_text(text));
}

static json_t *summary_json(const struct usp_changes *changes, const char *notes)
{
    static const char *const verdicts[] = {[USP_NO_GATE] = "",
                                           [USP_PASSED] = "passed",
                                           [USP_INCONCLUSIVE] = "inconclusive",
                                           [USP_FAILED] = "failed"};
    const struct usp_comparison *comparison = changes->comparison;
    json_t *object = json_pack("{ss}", "type", "summary");
    set_known(object, "event", comparison->type.event);
    set_known(object, "unit", changes->options.compares_shares ? "percent" : comparison->type.unit);
    json_object_set_new(object, "samples",
                        json_pack("{sIsI}", "before",
                                  (json_int_t)comparison->trees[USP_BEFORE].calls->total, "after",
                                  (json_int_t)comparison->trees[USP_AFTER].calls->total));
    json_object_set_new(object, "total", change_json(changes, 0, USP_TOTAL));
    set_known(object, "gate", verdicts[changes->verdict]);
    json_t *lines = json_array();
    for (const char *end; (end = strchr(notes, '\n')); notes = end + 1)
        json_array_append_new(lines, json_stringn(notes, (size_t)(end - notes)));
    json_object_set_new(object, "notes", lines);
    return object;
}

static const char *status_of(const struct usp_changes *changes, uint32_t info)
{
    const struct usp_change *both = changes->functions[info];
    const struct usp_change *change =
        &both[usp_is_significant(&both[USP_TOTAL]) ? USP_TOTAL : USP_SELF];
    if (usp_presence(changes, info))
        return usp_presence(changes, info);
    return !usp_is_significant(change) ? "same" : usp_difference(change) > 0 ? "grew" : "shrank";
}

void usp_changes_write_jsonl(const struct usp_changes *changes, const char *notes, FILE *out)
{
    write_line(summary_json(changes, notes), out);
    uint32_t *ranking = usp_rank_changes(changes, USP_SELF);
    USP_EACH (index, ranking) {
        const struct usp_call_info *info = &changes->comparison->trees->infos[*index];
        json_t *object =
            json_pack("{ssso}", "type", "function", "function", usp_json_text(info->name));
        set_known(object, "file", info->file);
        set_known(object, "module", info->module);
        set_known(object, "status", status_of(changes, *index));
        json_object_set_new(object, "self", change_json(changes, *index, USP_SELF));
        json_object_set_new(object, "total", change_json(changes, *index, USP_TOTAL));
        write_line(object, out);
    }
    arrfree(ranking);
}
