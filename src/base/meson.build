library_sources += files('alloc.c', 'arena.c', 'error.c', 'file.c', 'intern.c', 'search.c', 'version.c')
