program_sources += files(
  'cpython.c',
  'layout.c',
  'lines.c',
)
