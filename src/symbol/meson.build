program_sources += files(
  'alias.c',
  'arm_text.c',
  'binaries.c',
  'debuginfod.c',
  'demangle.c',
  'disassembler.c',
  'dwarf/abbreviations.c',
  'dwarf/file.c',
  'dwarf/folding.c',
  'dwarf/forms.c',
  'dwarf/index.c',
  'dwarf/lines.c',
  'dwarf/names.c',
  'dwarf/outline.c',
  'dwarf/package.c',
  'dwarf/ranges.c',
  'dwarf/source_files.c',
  'dwarf/split.c',
  'dwarf/supplement.c',
  'dwarf/unit.c',
  'dwarf/unit_map.c',
  'go_names.c',
  'jitdump.c',
  'jitdump_file.c',
  'jitdump_index.c',
  'kernel.c',
  'mini_debug_info.c',
  'perf_map.c',
  'perf_map_file.c',
  'plt.c',
  'plt_stubs.c',
  'range_map.c',
  'search_path.c',
  'source.c',
  'source_names.c',
  'source_text.c',
  'stable_names.c',
  'symbol_table.c',
  'symbolizer.c',
)
program_dependencies += [
  dependency('capstone', include_type: 'system').partial_dependency(compile_args: true),
  dependency('dl'),
  dependency('liblzma'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]

# libiberty ends the process when memory runs out. So its demanglers are linked apart, with their
# calls to allocate led to demangle.c.
demanglers_link = []
foreach name : [
  'ada_demangle', 'cplus_demangle_v3_callback', 'dlang_demangle', 'java_demangle_v3_callback',
  'rust_demangle_callback',
]
  demanglers_link += '-Wl,-u,' + name
endforeach
foreach name : ['free', 'malloc', 'realloc', 'xmalloc', 'xrealloc', 'xstrdup']
  demanglers_link += '-Wl,--wrap=' + name
endforeach
program_sources += custom_target(
  'demanglers.o',
  output: 'demanglers.o',
  command: [
    cc.cmd_array(), '-r', '-nostdlib', '-Wl,--build-id=none', '-o', '@OUTPUT@', demanglers_link,
    '-liberty',
  ],
)
