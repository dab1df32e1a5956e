#ifndef UNSPOOL_VERSION_H
#define UNSPOOL_VERSION_H

#include <unspool/common.h>

/* The library's version as "MAJOR.MINOR.PATCH". The string is static. */
USP_PUBLIC const char *usp_version(void);

#endif
