program_sources += files('escape.c')
