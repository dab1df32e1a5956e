library_sources += files(
  'address_space.c',
  'cache.c',
  'enums.c',
  'machine.c',
  'rows.c',
  'sized.c',
  'unwind.c',
)
