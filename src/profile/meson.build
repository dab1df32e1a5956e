program_sources += files(
  'chunk_decode.c',
  'chunk_encode.c',
  'collector.c',
  'container.c',
  'filter.c',
  'jit_namer.c',
  'namer.c',
  'profile.c',
  'recording.c',
  'stand_ins.c',
  'thinning.c',
)
