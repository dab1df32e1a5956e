engine_list = custom_target(
  'engine list',
  input: source_folder / 'engine/list.inc',
  output: 'list.inc',
  command: [add_line, 'ENGINE(io_engine)'],
  capture: true,
)
