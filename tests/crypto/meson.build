crypto_tests = declare_dependency(dependencies: [crypto, cmocka],
  link_with: static_library('crypto-tests', 'packets.c', dependencies: [crypto, cmocka]))

test('crypto keys', executable('test_keys', 'test_keys.c', dependencies: crypto_tests))

# Preloaded by tests/faults/test_crypto_faults.py.
shared_module('faulty_device', 'faulty_device.c', dependencies: dpdk)
shared_module('faulty_library', 'faulty_library.c')

kernels = [['CBC', '128-bit SHA-NI'], ['CBC', '128-bit'], ['CBC', '256-bit'], ['CBC', '512-bit'],
  ['GCM', 'SSE'], ['GCM', '128-bit'], ['GCM', '256-bit'], ['GCM', '512-bit']]
test_constant_time = executable('test_constant_time', 'test_constant_time.c',
  dependencies: crypto_tests)
foreach kernel : kernels
  test(' '.join(kernel) + ' kernel in constant time', test_constant_time, args: kernel, timeout: 120)
endforeach

openssl = dependency('libcrypto', required: false)
if not openssl.found()
  subdir_done()
endif
oracle = declare_dependency(sources: 'oracle.c', dependencies: [crypto_tests, openssl])
test('crypto suites', executable('test_suites', 'test_suites.c', dependencies: oracle), timeout: 120)
test('known answers', executable('test_known_answers', 'test_known_answers.c', dependencies: oracle))

test_wide = executable('test_wide', 'test_wide.c', dependencies: oracle)
foreach kernel : kernels
  test(' '.join(kernel) + ' kernel', test_wide, args: kernel, timeout: 120)
endforeach

if cc.has_header('simde/simde-arch.h')
  emulation = static_library('kernels-emulated', 'gcm_256_emulated.c', 'gcm_512_emulated.c',
    'kernel256_emulated.c', 'kernel512_emulated.c', include_directories: root,
    c_args: ['-mavx2', '-maes', '-mpclmul', '-Wno-psabi', '-Wno-shadow'],
    override_options: ['optimization=2', 'debug=false', 'b_sanitize=none'])
  test_wide_emulated = executable('test_wide_emulated', link_whole: emulation,
    objects: test_wide.extract_all_objects(recursive: false), dependencies: [crypto_tests, openssl])
  foreach kernel : kernels
    if kernel[1] in ['256-bit', '512-bit']
      test(' '.join(kernel) + ' kernel, emulated', test_wide_emulated, args: kernel, timeout: 300)
    endif
  endforeach
endif
