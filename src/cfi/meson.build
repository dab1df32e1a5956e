library_sources += files(
  'debug_frame.c',
  'dwarf_frames.c',
  'dwarf_program.c',
  'dwarf_record.c',
  'eh_frame.c',
  'expression.c',
  'format.c',
  'info.c',
)
