# Each file calls only those before it.
ctrl_sources += files(
  'certificates.c',
  'tunnel.c', 'requests.c', 'waiters.c', 'calls/names.c', 'calls/calls.c', 'initiate.c',
  'calls/pairs.c', 'narrow.c', 'child_sas.c', 'ike_sas.c', 'calls/liveness.c', 'calls/recall.c',
  'calls/callers.c',
  'secrets.c', 'connections.c', 'faults/wording.c', 'faults/faults.c', 'rpc.c', 'commands.c', 'service.c')
