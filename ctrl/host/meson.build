ctrl_sources += files('boot_guard.c', 'clean.c', 'firewall.c', 'isolate.c', 'link.c', 'mend.c',
  'mirror.c', 'netlink.c', 'own_routes.c', 'packets.c', 'service.c', 'settings.c', 'sync.c',
  'tunnel_links.c')
ctrl_dependencies += [mnl, nftables]
subdir('rib')
subdir('linux')
ctrl_sources += files('uplinks/dhcp.c', 'uplinks/uplinks.c')
