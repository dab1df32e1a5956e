runtime_list = custom_target(
  'runtime list',
  input: source_folder / 'runtime/list.inc',
  output: 'list.inc',
  command: [add_line, 'RUNTIME(toy_runtime)'],
  capture: true,
)
