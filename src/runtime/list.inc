/*
 * The runtimes. Each line names a `const struct usp_runtime_kind`. If two runtimes of one process
 * claim the same generated code, the earlier in this list is asked first.
 */
RUNTIME(usp_hotspot)
RUNTIME(usp_v8)
RUNTIME(usp_greenlet) /* before CPython, whose frames are merged into what it leaves */
RUNTIME(usp_cpython)
RUNTIME(usp_ruby)
RUNTIME(usp_go)
