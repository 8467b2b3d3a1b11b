config_sources = files(
  'arena.c', 'compare.c', 'config.c', 'document.c', 'gateway.c', 'ike.c', 'lookup.c', 'match.c', 'section.c',
  'policy.c', 'port.c', 'prefix.c', 'proposal.c', 'protocol.c', 'qos.c',
  'dscp.c', 'reader.c', 'json.c',
  'ike_proposal.c', 'shadow.c', 'tidy.c', 'tunnel.c', 'tunnel_parts.c', 'value.c')
config = declare_dependency(
  dependencies: [ipsec, yaml, jansson, cc.find_library('m')],
  link_with: static_library('config', config_sources, dependencies: [ipsec, yaml, jansson, cc.find_library('m')]))
