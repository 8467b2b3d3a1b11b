ipsec_sources = files('address.c', 'ah.c', 'classifier.c', 'classifier_build.c', 'drop.c', 'ip.c',
  'ipcomp.c', 'policy.c', 'protect.c', 'replay_window.c', 'resync.c', 'sa.c', 'sa_index.c',
  'sa_set.c', 'selector.c', 'transform.c', 'unprotect.c')
ipsec = declare_dependency(
  include_directories: root,
  dependencies: [memory, crypto, deflate],
  link_with: static_library('ipsec', ipsec_sources, c_args: packet_path_args,
    dependencies: [memory, crypto, deflate]))
