library_sources += files('builder.c', 'lazy.c')
