program_sources += files(
  'alias.c',
  'debuginfod.c',
  'demangle.c',
  'dwarf_file.c',
  'dwarf_index.c',
  'dwarf_lines.c',
  'dwarf_names.c',
  'kernel.c',
  'mini_debug_info.c',
  'perf_map.c',
  'perf_map_file.c',
  'plt.c',
  'plt_stubs.c',
  'range_map.c',
  'symbol_table.c',
  'symbolizer.c',
)
program_dependencies += [
  dependency('dl'),
  dependency('libdw'),
  dependency('liblzma'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
program_sources += files('go_names.c')
