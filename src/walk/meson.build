library_sources += files(
  'full_step.c',
  'improvise.c',
  'landing.c',
  'module.c',
  'rule_cache.c',
  'slow_path.c',
  'snapshot.c',
  'space.c',
  'stack.c',
  'walker.c',
)
