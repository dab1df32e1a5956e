/* Finds the JVM's threads and their Java names, by their Linux thread ids. */
#pragma once

#include "runtime/hotspot/jvm.h"

struct usp_jvm_threads *usp_jvm_threads_create(void);
void usp_jvm_threads_destroy(struct usp_jvm_threads *threads);

/* Returns the address of the thread's JavaThread, or 0. */
uint64_t usp_jvm_thread(struct usp_jvm *jvm, int32_t tid);
/* Returns the name, which may be half a second old, or NULL. It is valid until the next call. */
const char *usp_jvm_thread_name(struct usp_jvm *jvm, int32_t tid);
