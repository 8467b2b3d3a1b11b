port_sources += files('device.c', 'ethdev.c', 'fanout.c', 'linux.c', 'nic.c',
  'packet.c', 'queues.c', 'trunk.c', 'xdp.c')
