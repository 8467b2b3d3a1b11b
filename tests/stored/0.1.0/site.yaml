# site-a, whose peer runs site-b.yaml. Keep this file secret.
ports:
  lan: {device: 'net_af_packet0,iface=lan0', address: 192.0.2.1/24}
  wan: {device: 'net_af_packet1,iface=wan0', address: 203.0.113.1/24}
tunnels:
  - name: site-b
    local: 203.0.113.1
    remote: 203.0.113.2
    local_ts: [192.0.2.0/24]
    remote_ts: [198.51.100.0/24]
    esp:
      proposal: aes256gcm16-ecp256
    ike:
      psk: 149a6b0120fab9f1e295b5e4cad5afbdab0e40e716dc8a5932b79d6aac9a55ad
