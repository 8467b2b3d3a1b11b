# Each file calls only those before it. charon.c reaches the later ones through callbacks.
ctrl_sources += files(
  'vici.c', 'spawn.c', 'charon.c', 'tunnel.c', 'requests.c', 'waiters.c', 'initiate.c',
  'child_sas.c', 'ike_sas.c', 'connections.c', 'faults.c', 'rpc.c', 'commands.c', 'service.c')
