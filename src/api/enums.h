/* The public numbers, which are fixed, for the internal ones, which are not. */
#pragma once

#include "walk/stack.h"

#include <unspool/unwind.h>

enum usp_method usp_method_of(enum usp_via via);
enum usp_stop usp_stop_of(enum usp_end end);
