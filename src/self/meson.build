can_unwind_itself = host_machine.cpu_family() in ['x86_64', 'aarch64']
if can_unwind_itself
  library_sources += files(
    'full_walk.c',
    'images.c',
    'quick_walk.c',
    'readable.c',
    'rule_store.c',
    'spare_stack.c',
    'sprint.c',
  )
endif
