# Debian ships no headers for writing a driver: fetch-dpdk-headers leaves them in the build folder.
driver_headers = meson.project_build_root() / 'dpdk'
if import('fs').exists(driver_headers / 'version')
  quirky = shared_library('quirky', 'quirky/bursts.c', 'quirky/driver.c', include_directories: root,
    c_args: ['-DALLOW_INTERNAL_API', '-isystem', driver_headers],
    dependencies: dpdk)
  test('ports on a NIC', executable('test_ethdev', 'test_ethdev.c', dependencies: [dataplane, cmocka]),
    depends: quirky, env: {'LD_PRELOAD': quirky.full_path()})
endif
