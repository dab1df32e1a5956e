library_sources += files('build_id.c', 'compressed.c', 'debug_file.c', 'elf.c', 'object.c', 'symbols.c')
