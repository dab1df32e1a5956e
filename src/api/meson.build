library_sources += files(
  'address_space.c',
  'cache.c',
  'enums.c',
  'lasting.c',
  'machine.c',
  'residence.c',
  'rows.c',
  'sized.c',
  'unwind.c',
)
if can_unwind_itself
  library_sources += files('self.c')
endif
