ctrl_sources = files(
  'util/background.c', 'util/log.c', 'util/log_queue.c', 'util/programs.c',
  'util/state_files.c',
  'gateway/apply.c', 'gateway/gateway.c', 'gateway/key_files.c', 'gateway/leak_check.c', 'gateway/reload.c',
  'gateway/rules.c', 'gateway/sas.c', 'gateway/service.c', 'gateway/transition.c',
  'gateway/suspended.c', 'gateway/tunnels.c', 'gateway/usable.c',
  'health/flow_table.c', 'health/health.c', 'health/monitor.c',
  'report/health.c', 'report/tunnel_metrics.c', 'socket/events.c', 'socket/flows.c',
  'services/multipath.c',
  'report/describe.c', 'report/metrics.c', 'report/stats.c', 'report/trace_record.c',
  'report/values.c',
  'socket/commands.c', 'socket/control.c', 'socket/http.c', 'socket/listen.c',
  'socket/reload.c', 'socket/server.c', 'socket/trace.c',
  'manual/install.c', 'manual/ledger.c', 'manual/ledger_read.c', 'manual/ledger_write.c',
  'manual/manual.c', 'manual/reserve.c', 'manual/save.c', 'manual/spec.c', 'manual/tallies.c',
  'charon/charon.c', 'charon/spawn.c', 'charon/vici.c',
  'services/accelerator.c', 'services/all.c', 'services/lifetimes.c', 'services/nat_keepalive.c', 'services/path_mtu.c',
  'services/qos.c', 'services/watchdog.c')
ctrl_dependencies = [config, dataplane, jansson, libevent]
subdir('host')
subdir('ike')

ctrl = declare_dependency(
  dependencies: ctrl_dependencies,
  link_with: static_library('ctrl', ctrl_sources, dependencies: ctrl_dependencies))

esplaned_sources = files(
  'daemon/job.c', 'daemon/main.c', 'daemon/needs.c', 'daemon/options.c', 'daemon/replay.c',
  'daemon/replay_host.c', 'daemon/run.c', 'daemon/stand_in_keys.c',
  'daemon/telemetry.c')
