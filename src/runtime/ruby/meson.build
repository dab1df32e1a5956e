program_sources += files(
  'fibers.c',
  'ids.c',
  'lines.c',
  'ruby.c',
  'yjit.c',
)
