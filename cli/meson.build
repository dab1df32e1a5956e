cli_sources = files(
  'heap.c',
  'main.c',
  'messages.c',
  'output.c',
  'record.c',
  'report.c',
  'scribe.c',
  'shrinking_files.c',
  'table.c',
  'table_printer.c',
  'target.c',
)
