# Prometheus alert rules for esplane. Name this file under rule_files, and the scrape job esplane.
groups:
  - name: esplane-tunnels
    rules:
      - alert: EsplaneTunnelDown
        expr: esplane_tunnel_down == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Tunnel {{ $labels.tunnel }} is down. `esplane show tunnels` says why.

      - alert: EsplaneUnlistedTunnelsDown
        expr: >
          sum without (state) (esplane_tunnels{state="down"})
          > sum without (tunnel) (esplane_tunnel_down)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A tunnel is down, beyond those that have series of their own.

      - alert: EsplaneTunnelFlapping
        expr: changes(esplane_tunnel_down[15m]) >= 6
        labels: {severity: warning}
        annotations:
          summary: Tunnel {{ $labels.tunnel }} keeps going down and up.

      - alert: EsplaneTunnelSilent
        expr: esplane_tunnel_silent == 1 and esplane_tunnel_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Tunnel {{ $labels.tunnel }} sends and hears nothing.

      - alert: EsplanePairDown
        expr: >
          sum without (state) (esplane_tunnel_pairs{state=~"down|silent"}) > 0
          and esplane_tunnel_up == 1 and esplane_tunnel_silent == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Tunnel {{ $labels.tunnel }} is up, but not for every pair of its networks.

      - alert: EsplanePathLoss
        expr: >
          (delta(esplane_tunnel_path_lost[5m]) > 10)
          / (delta(esplane_tunnel_path_lost[5m])
             + ignoring (direction) increase(esplane_tunnel_packets_total{direction="inbound"}[5m]))
          > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The path of tunnel {{ $labels.tunnel }} loses {{ $value | humanizePercentage }} of the peer's packets.

      - alert: EsplanePingLoss
        expr: >
          sum without (result) (rate(esplane_monitor_pings_total{result="lost"}[5m]))
          / sum without (result) (rate(esplane_monitor_pings_total[5m])) > 0.05
          and esplane_tunnel_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor of tunnel {{ $labels.tunnel }} loses {{ $value | humanizePercentage }} of its pings.

      - alert: EsplanePathSlow
        expr: histogram_quantile(0.5, rate(esplane_monitor_rtt_seconds_bucket[5m])) > 0.3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most round trips through tunnel {{ $labels.tunnel }} take over 300 ms.

      - alert: EsplaneBadIcv
        expr: rate(esplane_tunnel_drops_total{reason="bad_icv"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Packets for tunnel {{ $labels.tunnel }} are forged, damaged or under other keys.

  - name: esplane-gateway
    rules:
      - alert: EsplaneUnreachable
        expr: up{job="esplane"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The gateway's metrics cannot be read.

      - alert: EsplanePortDown
        expr: esplane_port_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Port {{ $labels.port }} has no link.

      - alert: EsplaneThreadStalled
        expr: esplane_thread_stalled == 1
        labels: {severity: critical}
        annotations:
          summary: The thread of {{ $labels.stages }} stands still.

      - alert: EsplaneOverloaded
        expr: >
          sum without (reason, fault) (rate(esplane_drops_total{reason=~"rx_missed|no_buffer|tx_full"}[5m]))
          / rate(esplane_packets_in_total[5m]) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateway drops {{ $value | humanizePercentage }} of its packets for want of room.

      - alert: EsplaneDiskFailing
        expr: esplane_state_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Sequence numbers cannot be saved, so manual tunnels will stop.
