library_sources += files('arena.c', 'descriptor.c', 'error.c', 'failure.c', 'file.c', 'intern.c')
library_sources += files('map.c', 'maps.c', 'search.c', 'try_alloc.c', 'version.c')
program_sources += files('alloc.c')
