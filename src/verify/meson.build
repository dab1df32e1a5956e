program_sources += files(
  'diagnosis.c',
  'findings.c',
  'judge.c',
  'shadow.c',
  'start_point.c',
  'stepper.c',
)
