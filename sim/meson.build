sim_sources = files('engine.c', 'job.c', 'main.c', 'receive.c', 'steps.c', 'sync.c')
