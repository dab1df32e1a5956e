program_sources += files(
  'engine_choice.c',
  'file_sink.c',
  'session.c',
  'target.c',
  'writer.c',
)
