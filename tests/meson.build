cmocka = dependency('cmocka')

# tests/run.py runs every program named test_*.
foreach name : ['chunk', 'expression', 'space']
  executable('test_' + name, 'unit' / 'test_' + name + '.c', dependencies: [internals, cmocka])
endforeach

subdir('tools')
