crypto_tests = declare_dependency(dependencies: [crypto, cmocka],
  link_with: static_library('crypto-tests', 'packets.c', dependencies: [crypto, cmocka]))

test('crypto keys', executable('test_keys', 'test_keys.c', dependencies: crypto_tests))

kernels = ['128-bit', '256-bit', '512-bit', 'GCM']
test_constant_time = executable('test_constant_time', 'test_constant_time.c',
  dependencies: crypto_tests)
foreach kernel : kernels
  test(kernel + ' kernel in constant time', test_constant_time, args: kernel, timeout: 120)
endforeach

openssl = dependency('libcrypto', required: false)
if not openssl.found()
  subdir_done()
endif
oracle = declare_dependency(sources: 'oracle.c', dependencies: [crypto_tests, openssl])
test('crypto suites', executable('test_suites', 'test_suites.c', dependencies: oracle), timeout: 120)

test_wide = executable('test_wide', 'test_wide.c', dependencies: oracle)
foreach kernel : kernels
  test(kernel + ' kernel', test_wide, args: kernel, timeout: 120)
endforeach

if cc.has_header('simde/simde-arch.h')
  emulation = static_library('kernel512-emulated', 'kernel512_emulated.c', include_directories: root,
    c_args: ['-mavx2', '-maes', '-Wno-psabi'],
    override_options: ['optimization=2', 'debug=false', 'b_sanitize=none'])
  test('512-bit kernel, emulated', executable('test_wide_emulated', 'test_wide.c',
    c_args: '-DHAVE_EMULATION', link_with: emulation, dependencies: oracle),
    args: 'emulated', timeout: 300)
endif
