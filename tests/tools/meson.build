executable('flame_page', 'flame_page.c', dependencies: internals)
executable('symbolize', 'symbolize.c', dependencies: internals)
executable('libdw_rows', 'libdw_rows.c', dependencies: [dependency('libdw'), dependency('libelf')])
