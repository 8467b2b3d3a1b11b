subdir('ports')
subdir('qos')
dataplane_sources = files(
  'tables/fib.c', 'tables/listeners.c',
  'core/fate_log.c',
  'core/buffers.c', 'core/clock.c', 'core/doorbell.c', 'core/histogram.c', 'core/mailbox.c', 'core/trace.c',
  'core/sampler.c', 'net/monitor_ping.c',
  'net/boundary.c', 'net/boundary_decrypted.c', 'net/fragment.c', 'net/fragment_ports.c',
  'net/icmp.c', 'net/reassembly.c', 'net/slow_path.c',
  'rx/burst.c', 'rx/epoch.c', 'rx/forward.c', 'rx/frame.c', 'rx/idle.c', 'rx/inbound.c',
  'rx/lookahead.c', 'rx/one_arm.c', 'rx/protect.c', 'rx/rx.c', 'rx/slow_suites.c', 'rx/tracing.c',
  'worker/inbound.c', 'worker/mss.c', 'worker/offload.c', 'worker/outbound.c', 'worker/worker.c',
  'tx/divert.c', 'tx/meter.c', 'tx/port_queue.c', 'tx/tx.c',
  'runtime/changes.c', 'runtime/dataplane.c', 'runtime/placement.c', 'runtime/reclaim.c',
  'runtime/threads.c',
  'ports/capture.c', 'ports/capture_link.c', 'ports/capture_reader.c',
) + port_sources + qos_sources
dataplane_dependencies = [ipsec, cryptodev, dpdk, pcap, zlib, threads, cc.find_library('m')]
dataplane = declare_dependency(
  dependencies: dataplane_dependencies,
  link_with: static_library('dataplane', dataplane_sources, c_args: packet_path_args,
    dependencies: dataplane_dependencies))
