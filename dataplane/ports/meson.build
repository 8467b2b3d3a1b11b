port_sources = files('eal.c', 'eal_errors.c')
subdir('ethdev')
