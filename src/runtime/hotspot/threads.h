/* The JVM's threads, by the ids that Linux gives them. */
#pragma once

#include "runtime/hotspot/jvm.h"

struct usp_jvm_threads *usp_jvm_threads_create(void);
void usp_jvm_threads_destroy(struct usp_jvm_threads *threads);

/* The address of its JavaThread, or 0. */
uint64_t usp_jvm_thread(struct usp_jvm *jvm, int32_t tid);
/* As it was at most a moment ago, or NULL. The result holds until the next call. */
const char *usp_jvm_thread_name(struct usp_jvm *jvm, int32_t tid);
