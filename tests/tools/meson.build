executable('flame_page', 'flame_page.c', dependencies: internals)
# test_threads.py builds this itself, with ThreadSanitizer. Here it only gets its flags for lint.
executable('maps_in_threads', 'maps_in_threads.c', dependencies: internals, build_by_default: false)
executable('find_tls', 'find_tls.c', dependencies: internals)
executable('symbolize', 'symbolize.c', dependencies: internals)
executable('libdw_rows', 'libdw_rows.c', dependencies: [dependency('libdw'), dependency('libelf')])

child_sampler = declare_dependency(
  link_with: static_library('child_sampler', 'child_sampler.c', dependencies: public_api),
  dependencies: public_api,
)
executable('ask_library', 'ask_library.c', dependencies: public_api)
executable('starve_library', 'starve_library.c', 'starve.c', dependencies: public_api)
executable('ask_names', 'ask_names.c', 'starve.c', dependencies: names_api)
executable('check_samples', 'check_samples.c', dependencies: child_sampler)
