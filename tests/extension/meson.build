# Unspool with one more runtime and one more engine, added as CONTRIBUTING.md says: each is a new
# file, and one line at the end of a copy of its list.
add_line = ['sh', '-c', 'cat "$1"; echo "$2"', 'sh', '@INPUT@']
source_folder = meson.project_source_root() / 'src'
subdir('runtime')
subdir('engine')
executable(
  'unspool',
  ['toy_runtime.c', runtime_list, source_folder / 'runtime/recognition.c'],
  ['io_engine.c', engine_list, source_folder / 'engine/engine.c'],
  objects: unspool.extract_all_objects(recursive: false),
  dependencies: internals,
)
