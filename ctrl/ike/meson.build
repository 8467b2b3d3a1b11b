ctrl_sources += files(
  'charon.c', 'child_sas.c', 'commands.c', 'connections.c', 'faults.c', 'ike_sas.c', 'initiate.c',
  'requests.c', 'rpc.c', 'service.c', 'spawn.c', 'vici.c')
