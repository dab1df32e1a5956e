#include "runtime/hotspot/release_check.h"

#include "runtime/hotspot/methods.h"
#include "runtime/hotspot/scopes.h"

enum {
    HIGHEST_TIER = 4,
    /* A JVM is refused if more than one blob fails for so many that pass. */
    PASSES_PER_FAILED_BLOB = 8,
    /* A walk can also fail by bad luck, so it takes this many, and more than have passed. */
    LEAST_FAILED_WALKS = 3,
};

static const unsigned tested_releases[] = {8, 11, 17, 21, 22, 23, 24, 25};

/* Returns what sets the release apart, or NULL if it is tested or has not been read. */
static const char *standing_of(unsigned release)
{
    for (size_t i = 0; i < USP_COUNT(tested_releases); i++)
        if (release <= tested_releases[i])
            return release && release < tested_releases[i] ? "has not been tested" : NULL;
    return "is newer than any known release";
}

void usp_release_check_explain(const struct usp_jvm_layout *layout, struct usp_error *error)
{
    const char *standing = standing_of(layout->release);
    if (standing)
        usp_fail(error, "it is JDK %u, which %s, and %s", layout->release, standing,
                 error->message);
}

void usp_release_check_init(struct usp_jvm *jvm)
{
    struct usp_runtime *runtime = jvm->runtime;
    const char *standing = standing_of(jvm->layout.release);
    jvm->check.is_needed = standing;
    if (standing && !runtime->warning)
        runtime->warning = usp_format(
            "%s is JDK %u, which %s, so its layout was checked against the running process",
            runtime->file->module->identity.path, jvm->layout.release, standing);
}

static void refuse(struct usp_jvm *jvm, const char *fault)
{
    struct usp_error error;
    usp_fail(&error, "%s", fault);
    usp_release_check_explain(&jvm->layout, &error);
    free(jvm->runtime->warning);
    jvm->runtime->warning = NULL;
    usp_runtime_warn(jvm->runtime, "%s", error.message);
    jvm->check = (struct usp_release_check){.has_failed = true};
}

static const char *fault_of(struct usp_jvm *jvm, const struct usp_blob *blob)
{
    if (blob->kind == USP_BLOB_STUB &&
        usp_jvm_method_at(jvm, usp_jvm_pick(blob->copy, jvm->layout.nmethod_method), 0))
        return "its compiled methods cannot be told from its stubs";
    if (blob->kind != USP_BLOB_METHOD)
        return NULL;
    if (!usp_range_holds(blob->code, blob->verified_entry) || blob->stubs < blob->verified_entry ||
        blob->stubs > blob->code.end || !blob->tier || blob->tier > HIGHEST_TIER)
        return "the header of a compiled method does not fit its code";
    return usp_scopes_are_sound(jvm, blob)
               ? NULL
               : "the debug information of a compiled method does not lead to that method";
}

bool usp_release_check_blob(struct usp_jvm *jvm, struct usp_blob *blob)
{
    struct usp_jvm_tally *tally = &jvm->check.blobs;
    if (!jvm->check.is_needed || blob->is_checked)
        return !jvm->check.has_failed;
    const char *fault = fault_of(jvm, blob);
    blob->is_checked = !fault;
    tally->passed += !fault && blob->kind == USP_BLOB_METHOD;
    /* A blob that was freed while it was copied says nothing about the layout. */
    if (!fault || blob->is_faulty || !usp_blob_confirm(jvm, blob))
        return !fault;
    blob->is_faulty = true;
    if (++tally->failed * PASSES_PER_FAILED_BLOB > tally->passed)
        refuse(jvm, fault);
    return false;
}

void usp_release_check_walk(struct usp_jvm *jvm, enum usp_end end)
{
    struct usp_jvm_tally *tally = &jvm->check.walks;
    if (!jvm->check.is_needed)
        return;
    tally->passed += end == USP_END_NOT_YET;
    tally->failed += end == USP_END_BAD_RETURN_ADDRESS || end == USP_END_BAD_RULE ||
                     end == USP_END_NO_UNWIND_INFO;
    if (tally->failed >= LEAST_FAILED_WALKS && tally->failed > tally->passed)
        refuse(jvm, "its frames do not lead to real methods and their callers");
}
