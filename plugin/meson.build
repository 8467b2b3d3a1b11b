# Debian has no package of strongSwan's headers: fetch-strongswan leaves them in the build folder.
fetched = meson.project_build_root() / 'strongswan'
fetched_version = run_command('cat', fetched / 'version', check: false).stdout().strip()
strongswan_libraries = '/usr/lib/ipsec'

plugin_sources = files('control.c', 'kernel.c', 'plugin.c', 'privileges.c', 'refusals.c',
  'sessions.c', 'shared_keys.c')
plugin_sources += files('certificates/admission.c', 'certificates/chain.c',
  'certificates/names.c', 'certificates/recheck.c', 'certificates/trust.c')
strongswan = disabler()
plugin_sources += files('matching.c', 'relay.c')
if fetched_version != ''
  libcharon = cc.find_library('charon', dirs: strongswan_libraries)
  libstrongswan = cc.find_library('strongswan', dirs: strongswan_libraries)
  # A build with mediation, as Debian's is, has more methods in the middle of its classes.
  mediation = cc.has_function('mediation_manager_create', dependencies: [libcharon, libstrongswan])
  # strongSwan adds conversions of its own to printf, and passes `this` to every method.
  strongswan = declare_dependency(
    compile_args: ['-DSTRONGSWAN_VERSION="@0@"'.format(fetched_version),
      mediation ? '-DME' : '-UME',
      '-include', meson.current_source_dir() / 'strongswan_config.h',
      '-isystem', fetched / 'include/libstrongswan', '-isystem', fetched / 'include/libcharon',
      '-Wno-format', '-Wno-unused-parameter'],
    dependencies: [libcharon, libstrongswan, libcrypto])
endif
