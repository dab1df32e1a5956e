library_sources += files(
  'full_step.c',
  'improvise.c',
  'landing.c',
  'lost_slot.c',
  'module.c',
  'rule_cache.c',
  'slow_path.c',
  'snapshot.c',
  'space.c',
  'stack.c',
  'transit.c',
  'walker.c',
)
