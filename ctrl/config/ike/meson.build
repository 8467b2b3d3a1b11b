config_sources += files(
  'bundle.c',
  'certificates.c',
  'files.c',
  'identity.c',
  'keys.c',
  'section.c',
  'spelling.c',
  'strongswan.c')
