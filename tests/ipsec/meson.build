test('replay window', executable('test_replay_window', 'test_replay_window.c',
  dependencies: [ipsec, cmocka]))
test('ipsec vectors', executable('test_vectors', 'test_vectors.c',
  dependencies: [ipsec, cmocka, jansson]),
  args: meson.project_source_root() / '../shared/vectors/ipsec.json')
test('lookups', executable('test_lookups', 'test_lookups.c', dependencies: [ipsec, cmocka]),
  timeout: 300)
