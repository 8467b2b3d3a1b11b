config_sources = files(
  'arena.c', 'compare.c', 'config.c', 'crypto.c', 'document.c', 'dscp.c', 'gateway.c', 'icmp.c', 'include.c', 'json.c',
  'linux.c', 'match.c', 'policy.c', 'port.c', 'prefix.c', 'proposal.c', 'protocol.c', 'qos.c',
  'reader.c', 'secrets.c', 'section.c', 'shadow.c', 'tidy.c', 'tunnel.c', 'value.c')
subdir('ike')
config = declare_dependency(
  dependencies: [ipsec, yaml, jansson, cc.find_library('m')],
  link_with: static_library('config', config_sources, dependencies: [ipsec, yaml, jansson, cc.find_library('m')]))
