executable('stacks', 'stacks.c', dependencies: public_api)
executable('names', 'names.c', dependencies: names_api)
shared_module('crash_reporter', 'crash_reporter.c', name_prefix: '', dependencies: public_api)

# The programs that the tutorial and the guides profile.
foreach name : ['bank', 'crash', 'shop']
  executable(name, name + '.c', dependencies: dependency('threads'))
endforeach
