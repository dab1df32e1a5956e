program_sources += files(
  'all_stop.c',
  'leak_check.c',
  'privilege.c',
  'repair.c',
  'stopped_call.c',
  'system_calls.c',
  'tracees.c',
  'tracer.c',
  'transfer.c',
)
