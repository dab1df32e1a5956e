/* The engines, in order of preference. Each line names a `const struct usp_engine`. */
ENGINE(usp_ebpf_engine)
ENGINE(usp_perf_engine)
ENGINE(usp_ptrace_engine)
