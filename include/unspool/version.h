#ifndef UNSPOOL_VERSION_H
#define UNSPOOL_VERSION_H

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version as "MAJOR.MINOR.PATCH". The string is static. */
__attribute__((visibility("default"))) const char *usp_version(void);

#ifdef __cplusplus
}
#endif

#endif
