/* All that a profiler needs to unwind its samples. common.h has the rules for every call. */
#ifndef UNSPOOL_UNSPOOL_H
#define UNSPOOL_UNSPOOL_H

#include <unspool/address_space.h>
#include <unspool/common.h>
#include <unspool/machine.h>
#include <unspool/module.h>
#include <unspool/rows.h>
#include <unspool/self.h>
#include <unspool/unwind.h>
#include <unspool/version.h>

#endif
