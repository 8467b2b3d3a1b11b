config_sources += files(
  'bundle.c',
  'certificates.c',
  'files.c',
  'identity.c',
  'section.c',
  'spelling.c')
