/* Adds its prologues and epilogues to a function of which only the body is described. */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

/* `body` has the function's addresses. It stands wherever a call is made or code is obscure. */
void usp_refine_rows(const struct usp_object *object, const struct usp_row *body,
                     usp_row_visitor *visit, void *context);
