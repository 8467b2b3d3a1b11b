port_sources = files('eal.c', 'eal_errors.c', 'half.c')
subdir('ethdev')
port_sources += files('offload/layers.c', 'offload/merge.c', 'offload/segment.c',
  'linux/receive.c', 'linux/sockets.c', 'linux/transmit.c', 'linux/tun.c')
