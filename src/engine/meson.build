program_sources += files(
  'delegation.c',
  'engine.c',
  'perf/anchors.c',
  'perf/engine.c',
  'perf/events.c',
  'perf/open.c',
  'perf/pace.c',
  'perf/refinement.c',
  'perf/session.c',
  'perf/shortfall.c',
  'ptrace/accounting.c',
  'ptrace/discovery.c',
  'ptrace/engine.c',
  'ptrace/mappings.c',
  'ptrace/sampler.c',
)
subdir('ebpf')
