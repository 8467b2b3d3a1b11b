ctrl_sources += files('best_path.c', 'choices.c', 'describe.c', 'guards.c', 'linux_routes.c',
  'neighbours.c', 'nexthops.c', 'prefix_tree.c', 'resync.c', 'rib.c')
