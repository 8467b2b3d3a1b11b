bench_sources = files(
  'arp.c', 'bare.c', 'cable.c', 'frames.c', 'main.c', 'rig.c', 'round_trip.c', 'routes.c',
  'tester.c', 'trial.c', 'wire.c')
