program_sources += files(
  'go.c',
  'layout.c',
  'walk.c',
)
