#include "verify/findings.h"

#include "base/alloc.h"

void usp_findings_deinit(struct usp_findings *findings)
{
    arrfree(findings->instructions);
    arrfree(findings->faults);
    hmfree(findings->fault_numbers);
}

void usp_findings_add_fault(struct usp_findings *findings, const struct usp_fault *fault)
{
    struct usp_fault_key key = {fault->place, fault->outcome};
    if (hmgeti(findings->fault_numbers, key) < 0) {
        hmput(findings->fault_numbers, key, arrlenu(findings->faults));
        arrput(findings->faults, *fault);
        return;
    }
    struct usp_fault *known = &findings->faults[hmget(findings->fault_numbers, key)];
    known->count += fault->count;
    known->views |= fault->views;
}

const char *usp_place_module(struct usp_place place)
{
    return place.module ? place.module->identity.path : "[unmapped]";
}
