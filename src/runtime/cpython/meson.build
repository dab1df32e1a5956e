program_sources += files(
  'cpython.c',
  'greenlet.c',
  'jit.c',
  'layout.c',
  'lines.c',
  'states.c',
)
