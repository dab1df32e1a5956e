library_sources += files('build_id.c', 'compressed.c', 'elf.c', 'object.c')
