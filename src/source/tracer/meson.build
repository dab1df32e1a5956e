program_sources += files(
  'leak_check.c',
  'privilege.c',
  'repair.c',
  'stopped_call.c',
  'system_calls.c',
  'tracer.c',
  'transfer.c',
)
