executable('flame_page', 'flame_page.c', dependencies: internals)
executable('symbolize', 'symbolize.c', dependencies: internals)
