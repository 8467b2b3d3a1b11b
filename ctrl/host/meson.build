ctrl_sources += files('best_path.c', 'describe.c', 'firewall.c', 'isolate.c', 'link.c', 'linux_routes.c', 'mend.c',
  'mirror.c',
  'neighbours.c', 'netlink.c', 'own_routes.c', 'packets.c', 'service.c', 'settings.c',
  'sync.c', 'tunnel_links.c')
ctrl_dependencies += [mnl, nftables]
