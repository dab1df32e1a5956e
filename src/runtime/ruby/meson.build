program_sources += files(
  'classes.c',
  'fibers.c',
  'ids.c',
  'lines.c',
  'ruby.c',
  'yjit.c',
)
