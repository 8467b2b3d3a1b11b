port_sources += files('device.c', 'ethdev.c', 'linux.c', 'offload.c', 'packet.c', 'trunk.c',
  'xdp.c')
