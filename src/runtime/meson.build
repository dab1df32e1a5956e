program_sources += files(
  'evaluator.c',
  'frame_info.c',
  'interpreter.c',
  'linkage.c',
  'recognition.c',
  'remote.c',
  'remote_capturer.c',
  'runtime.c',
  'text.c',
)
subdir('cpython')
subdir('go')
subdir('hotspot')
subdir('ruby')
subdir('v8')
