config_sources = files(
  'arena.c', 'compare.c', 'config.c', 'crypto.c', 'document.c', 'gateway.c', 'include.c', 'json.c',
  'monitor.c', 'policy.c', 'proposal.c', 'protocol.c', 'qos.c',
  'reader.c', 'secrets.c', 'section.c', 'shadow.c', 'tidy.c', 'tunnel.c')
config_sources += files('ports/linux.c', 'ports/one_arm.c', 'ports/port.c', 'ports/routes.c',
  'ports/uplinks.c')
config_sources += files('values/dscp.c', 'values/icmp.c', 'values/match.c', 'values/prefix.c',
  'values/value.c')
subdir('ike')
config = declare_dependency(
  dependencies: [ipsec, yaml, jansson, libcrypto, cc.find_library('m')],
  link_with: static_library('config', config_sources, dependencies: [ipsec, yaml, jansson, libcrypto, cc.find_library('m')]))
