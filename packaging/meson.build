fs = import('fs')
datadir = get_option('datadir')
mandir = get_option('mandir')
python = [find_program('python3', native: true), '-B']

# The layout of the checkout, so that the links between the pages hold.
docdir = datadir / 'doc/unspool'
install_data(
  '../README.md',
  '../CHANGELOG.md',
  '../CONTRIBUTING.md',
  '../LICENSE',
  install_dir: docdir,
)
foreach folder : ['deploy', 'docs', 'examples']
  install_subdir('..' / folder, install_dir: docdir, exclude_files: 'meson.build')
endforeach

pages = {
  'libunspool': ['common', 'machine', 'module', 'address_space', 'unwind', 'rows', 'self', 'version'],
  'libunspool-names': ['names', 'common'],
}
foreach library, names : pages
  headers = []
  foreach name : names
    headers += files('../include/unspool' / name + '.h')
  endforeach
  custom_target(
    library + '.3',
    output: library + '.3',
    command: [python, files('manual.py', library + '.3.in'), meson.project_version(), headers],
    capture: true,
    install: true,
    install_dir: mandir / 'man3',
  )
  foreach line : fs.read(library + '.symbols').split('\n')
    if line.startswith(' usp_')
      page = line.strip().split('@')[0] + '.3'
      install_symlink(page, pointing_to: library + '.3', install_dir: mandir / 'man3')
    endif
  endforeach
endforeach

# The rest is made from the program's --help, which a cross build cannot run.
if meson.is_cross_build()
  subdir_done()
endif

custom_target(
  'unspool.1',
  output: 'unspool.1',
  command: [python, files('manual.py', 'unspool.1.in'), meson.project_version(), unspool],
  depend_files: 'help_text.py',
  capture: true,
  install: true,
  install_dir: mandir / 'man1',
)

# Debian's zsh looks in vendor-completions under /usr, and every zsh in site-functions elsewhere.
is_debians = get_option('prefix') == '/usr' and fs.exists('/etc/debian_version')
completions = {
  'bash': ['unspool', 'bash-completion/completions'],
  'fish': ['unspool.fish', 'fish/vendor_completions.d'],
  'zsh': ['_unspool', is_debians ? 'zsh/vendor-completions' : 'zsh/site-functions'],
}
foreach shell, place : completions
  custom_target(
    shell + '-completion',
    output: place[0],
    command: [python, files('completion.py'), shell, unspool],
    depend_files: ['help_text.py', 'completion.bash.in'],
    capture: true,
    install: true,
    install_dir: datadir / place[1],
  )
endforeach
