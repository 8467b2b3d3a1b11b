test('short and general paths', executable('test_paths', 'test_paths.c', 'scenario.c',
  dependencies: [dataplane, cmocka]), timeout: 300)
