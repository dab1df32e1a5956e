program_sources += files(
  'collector.c',
  'file_finder.c',
  'jit_namer.c',
  'namer.c',
  'perf_live.c',
  'perf_tidy.c',
  'tasks.c',
  'thread_pointer.c',
)
