naming_sources += files(
  'alias.c',
  'build_files.c',
  'debuginfod.c',
  'demangle.c',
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
  'mini_debug_info.c',
  'perf_map.c',
  'perf_map_file.c',
  'plt.c',
  'plt_stubs.c',
  'range_map.c',
  'stable_names.c',
  'symbol_table.c',
  'symbolizer.c',
)
names_api_sources = files(
  'api/files.c',
  'api/generated.c',
  'api/mappings.c',
  'api/names.c',
  'api/processes.c',
)
program_sources += files(
  'arm_text.c',
  'binaries.c',
  'disassembler.c',
  'kernel.c',
  'search_path.c',
  'source.c',
  'source_names.c',
  'source_text.c',
)
naming_dependencies = library_dependencies + [dependency('dl'), dependency('liblzma')]
program_dependencies += naming_dependencies + [
  dependency('capstone', include_type: 'system').partial_dependency(compile_args: true),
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
naming_sources += custom_target(
  'demanglers.o',
  output: 'demanglers.o',
  command: [
    cc.cmd_array(), '-r', '-nostdlib', '-Wl,--build-id=none', '-o', '@OUTPUT@', demanglers_link,
    '-liberty',
  ],
)
