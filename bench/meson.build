executable(
  'sample_api',
  ['libdw_unwinder.c', 'sample_api.c'],
  dependencies: [child_sampler, dependency('libdw')],
)
executable('name_addresses', 'name_addresses.c', dependencies: names_api)
