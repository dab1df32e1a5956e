executable(
  'sample_api',
  ['libdw_unwinder.c', 'sample_api.c'],
  dependencies: [child_sampler, dependency('libdw')],
)
