program_sources += files(
  'annotate.c',
  'code.c',
  'code_listing.c',
  'functions.c',
  'listing.c',
  'source_listing.c',
  'tally.c',
)
