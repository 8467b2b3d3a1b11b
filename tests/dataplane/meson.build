test('short and general paths', executable('test_paths', 'test_paths.c', 'scenario.c',
  dependencies: [dataplane, cmocka]), timeout: 300)
test('long life', executable('test_long_life', 'test_long_life.c',
  dependencies: [dataplane, cmocka]))
test('route lookups', executable('test_fib', 'test_fib.c', dependencies: [ctrl, cmocka]))
test('changes', executable('test_changes', 'test_changes.c', dependencies: [dataplane, cmocka]))
