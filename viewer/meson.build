viewer_page = custom_target(
  'viewer_page',
  input: 'page.html',
  output: 'viewer_page.c',
  depfile: 'viewer_page.d',
  command: [find_program('bundle.py'), '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)
