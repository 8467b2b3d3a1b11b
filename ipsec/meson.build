ipsec_sources = files('address.c', 'ah.c', 'drop.c', 'ip.c', 'ipcomp.c', 'protect.c',
  'replay_window.c', 'resync.c', 'sa.c', 'selector.c', 'transform.c', 'unprotect.c',
  'lookup/classifier.c', 'lookup/classifier_build.c', 'lookup/policy.c', 'lookup/sa_index.c',
  'lookup/sa_set.c')
ipsec = declare_dependency(
  include_directories: root,
  dependencies: [memory, crypto, deflate],
  link_with: static_library('ipsec', ipsec_sources, c_args: packet_path_args,
    dependencies: [memory, crypto, deflate]))
