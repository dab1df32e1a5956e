program_sources += files(
  'code.c',
  'frames.c',
  'functions.c',
  'heap.c',
  'layout.c',
  'maglev.c',
  'positions.c',
  'top_frame.c',
  'translation.c',
  'v8.c',
  'walk.c',
)
