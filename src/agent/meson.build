program_sources += files(
  'agent.c',
  'batch.c',
  'endpoint.c',
  'http.c',
  'notes.c',
  'sender.c',
  'size_limit.c',
  'spool.c',
  'verdict.c',
)
