# Each of these is built for its own instructions, and called only on a CPU that has them.
# Left to vectorize the bookkeeping, GCC reaches for gather instructions, which are slower.
# With sanitizers they take many minutes to compile; their tests have guard pages instead.
wide_objects = []
foreach name, flags : {
  'sha1_streams': ['-mavx', '-msha', '-mprefer-vector-width=128'],
  'sha256_streams': ['-mavx', '-msha', '-mprefer-vector-width=128'],
  'kernel128_sha': ['-mavx', '-maes', '-mprefer-vector-width=128'],
  'kernel128': ['-mavx512f', '-mavx512bw', '-maes'],
  'kernel256': ['-mavx2', '-maes', '-mvaes'],
  'kernel512': ['-mavx512f', '-mavx512bw', '-maes', '-mvaes'],
  'gcm/gcm': ['-msse4.2', '-maes', '-mpclmul'],
  'gcm/gcm_sse': ['-msse4.2', '-maes', '-mpclmul'],
  'gcm/gcm_128': ['-mavx', '-maes', '-mpclmul', '-mprefer-vector-width=128'],
  'gcm/gcm_256': ['-mavx2', '-mvaes', '-mvpclmulqdq'],
  'gcm/gcm_512': ['-mavx512f', '-mavx512bw', '-mvaes', '-mvpclmulqdq'],
}
  wide_objects += static_library(name.underscorify(), 'wide' / name + '.c', include_directories: root,
    dependencies: ipsec_mb, c_args: flags + ['-fno-tree-vectorize'],
    override_options: ['b_sanitize=none']).extract_all_objects(recursive: false)
endforeach

crypto = declare_dependency(
  link_with: static_library('esplane-crypto',
    'algorithms.c', 'engine.c', 'iv.c', 'key.c', 'known_answers.c', 'mb.c', 'mb_combined.c',
    'mb_separate.c', 'sort.c', 'trial.c', 'wide/cpu.c', 'wide/self_test.c', 'wide/wide.c',
    objects: wide_objects, include_directories: root, dependencies: [ipsec_mb, memory, threads]),
  include_directories: root, dependencies: [ipsec_mb, memory, threads])

cryptodev = declare_dependency(
  link_with: static_library('esplane-cryptodev', 'cryptodev/admit.c', 'cryptodev/batch.c',
    'cryptodev/devices.c', 'cryptodev/session.c', dependencies: [crypto, dpdk]),
  dependencies: [crypto, dpdk])
