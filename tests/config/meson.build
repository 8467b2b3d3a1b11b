test('configuration changes', executable('test_compare', 'test_compare.c',
  dependencies: [config, cmocka]))
