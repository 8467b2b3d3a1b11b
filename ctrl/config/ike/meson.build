config_sources += files(
  'certificates.c',
  'files.c',
  'section.c')
