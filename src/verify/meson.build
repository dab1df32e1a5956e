program_sources += files(
  'atomic_sequence.c',
  'diagnosis.c',
  'findings.c',
  'judge.c',
  'scoreboard.c',
  'shadow.c',
  'start_point.c',
  'stepper.c',
)
