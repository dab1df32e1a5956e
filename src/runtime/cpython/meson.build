program_sources += files(
  'cpython.c',
  'greenlet.c',
  'jit.c',
  'layout.c',
  'lines.c',
  'qualified_names.c',
  'states.c',
)
