library_sources += files('build_id.c', 'compressed.c', 'debug_file.c', 'elf.c', 'object.c', 'symbols.c')
library_sources += files('code_layout.c', 'embedded.c', 'pclntab.c', 'pclntab_locate.c')
library_sources += files('elf_machine.c', 'fetch.c', 'gnu_hash.c', 'macho.c', 'open.c', 'reserve.c', 'source.c')
library_sources += files('function_order.c', 'imports.c')
