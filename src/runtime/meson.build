program_sources += files(
  'caption.c',
  'evaluator.c',
  'remote.c',
  'remote_glimpser.c',
  'runtime.c',
  'text.c',
  'weaver.c',
)
program_sources += files('cpython/cpython.c', 'cpython/layout.c', 'cpython/lines.c')
program_sources += files('ruby/fibers.c', 'ruby/ids.c', 'ruby/lines.c', 'ruby/ruby.c')
program_sources += files('ruby/yjit.c')
program_sources += files(
  'v8/code.c',
  'v8/frames.c',
  'v8/functions.c',
  'v8/heap.c',
  'v8/layout.c',
  'v8/maglev.c',
  'v8/positions.c',
  'v8/top_frame.c',
  'v8/translation.c',
  'v8/v8.c',
  'v8/walk.c',
)
program_sources += files(
  'hotspot/blob.c',
  'hotspot/code_cache.c',
  'hotspot/continuation.c',
  'hotspot/exit.c',
  'hotspot/freshness.c',
  'hotspot/heap.c',
  'hotspot/hotspot.c',
  'hotspot/layout.c',
  'hotspot/methods.c',
  'hotspot/position.c',
  'hotspot/routines.c',
  'hotspot/scopes.c',
  'hotspot/sites.c',
  'hotspot/text.c',
  'hotspot/threads.c',
  'hotspot/tracer.c',
  'hotspot/vm_structs.c',
  'hotspot/walk.c',
)
