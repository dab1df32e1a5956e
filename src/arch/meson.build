library_sources += files(
  'aarch64.c',
  'aarch64_decode.c',
  'arch.c',
  'arm.c',
  'arm_decode.c',
  'i386.c',
  'instruction.c',
  'thumb_decode.c',
  'x86_64.c',
  'x86_decode.c',
)
