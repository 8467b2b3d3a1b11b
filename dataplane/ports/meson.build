port_sources = files('eal.c')
subdir('ethdev')
