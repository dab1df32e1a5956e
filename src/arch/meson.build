library_sources += files('arch.c', 'instruction.c', 'x86_64.c', 'x86_decode.c')
