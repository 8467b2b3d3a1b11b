# Each file calls only those before it.
ctrl_sources += files(
  'certificates.c',
  'tunnel.c', 'requests.c', 'waiters.c', 'initiate.c', 'narrow.c', 'recall.c', 'child_sas.c',
  'ike_sas.c', 'connections.c', 'faults.c', 'rpc.c', 'commands.c', 'service.c')
