sim_core = executable('esplane-sim',
  'engine.c', 'job.c', 'main.c', 'receive.c', 'steps.c', 'sync.c',
  include_directories: root,
  dependencies: jansson, install: true, install_dir: libexec)
