sim_sources = files('engine.c', 'job.c', 'receive.c', 'steps.c', 'sync.c')
