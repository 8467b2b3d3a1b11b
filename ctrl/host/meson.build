ctrl_sources += files('best_path.c', 'describe.c', 'isolate.c', 'link.c', 'linux_routes.c', 'mirror.c',
  'neighbours.c', 'netlink.c', 'own_routes.c', 'packets.c', 'service.c', 'settings.c',
  'tunnel_links.c')
ctrl_dependencies += mnl
