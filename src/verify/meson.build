program_sources += files(
  'atomic_sequence.c',
  'diagnosis.c',
  'findings.c',
  'judge.c',
  'shadow.c',
  'start_point.c',
  'stepper.c',
)
