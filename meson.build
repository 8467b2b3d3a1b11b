project('esplane', 'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'optimization=3',
    'b_pie=true'])

cc = meson.get_compiler('c')
# Packet bytes are read through header structs, hence no strict aliasing.
add_project_arguments('-D_GNU_SOURCE', '-DALLOW_EXPERIMENTAL_API', '-fno-strict-aliasing',
  '-Wshadow', '-Wno-missing-field-initializers',
  '-DESPLANE_VERSION="@0@"'.format(meson.project_version()), language: 'c')

add_project_arguments('-fstack-protector-strong', '-fstack-clash-protection', language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')
# The fortified functions need the optimiser, and would hide their accesses from a sanitizer.
sanitizing = get_option('b_sanitize') != 'none' or '-fsanitize' in ' '.join(get_option('c_args'))
if get_option('optimization') != '0' and not sanitizing
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif

# Packing a descriptor's fields into vectors stalls the loads that follow their stores.
# A prefetch for writing is a no-op on the CPUs that lack it.
packet_path_args = cc.get_supported_arguments('-fno-tree-slp-vectorize', '-mprfchw')
root = include_directories('.')

threads = dependency('threads')
advice = 'A system library is missing. On Debian, run: apt install @0@'
dpdk = dependency('libdpdk', include_type: 'system',
  not_found_message: advice.format('pkg-config libdpdk-dev'))
dpdk = declare_dependency(dependencies: [dpdk, cc.find_library('rte_bus_vdev')])
ipsec_mb = cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h', required: false)
assert(ipsec_mb.found(), advice.format('libipsec-mb-dev'))
pcap = dependency('libpcap', not_found_message: advice.format('libpcap-dev'))
zlib = dependency('zlib', not_found_message: advice.format('zlib1g-dev'))
deflate = dependency('libdeflate', not_found_message: advice.format('libdeflate-dev'))
yaml = dependency('yaml-0.1', not_found_message: advice.format('libyaml-dev'))
jansson = dependency('jansson', not_found_message: advice.format('libjansson-dev'))
libcrypto = dependency('libcrypto', version: '>=3.0', not_found_message: advice.format('libssl-dev'))
libevent = dependency('libevent', not_found_message: advice.format('libevent-dev'))
mnl = dependency('libmnl', not_found_message: advice.format('libmnl-dev'))
nftables = dependency('libnftables', not_found_message: advice.format('libnftables-dev'))
systemd = dependency('libsystemd', not_found_message: advice.format('libsystemd-dev'))
cmocka = dependency('cmocka', required: false)

libexec = get_option('libexecdir') / 'esplane'

subdir('memory')
subdir('crypto')
subdir('ipsec')
subdir('dataplane')
subdir('ctrl/config')
subdir('ctrl')
subdir('sim')
subdir('bench')
subdir('plugin')

# The programs and their data lie side by side, in the build folder as in an install.
esplaned = executable('esplaned', esplaned_sources, dependencies: [ctrl, systemd],
  install: true, install_dir: libexec)
executable('esplane-bench', bench_sources, dependencies: [ctrl, pcap],
  install: true, install_dir: libexec)
executable('esplane-sim', sim_sources, include_directories: root,
  install: true, install_dir: libexec)
shared_library('strongswan-esplane', plugin_sources, dependencies: strongswan,
  gnu_symbol_visibility: 'hidden', install: true, install_dir: libexec,
  build_rpath: strongswan_libraries, install_rpath: strongswan_libraries)
import('fs').copyfile('sim/ixp2400.yaml', install: true, install_dir: libexec)
import('fs').copyfile('ctrl/host/uplinks/dhcp-script', install: true, install_dir: libexec)

if get_option('tests') and cmocka.found()
  subdir('tests/crypto')
  subdir('tests/config')
  subdir('tests/dataplane')
  subdir('tests/ipsec')
  subdir('tests/ports')
  subdir('tests/qos')
  subdir('tests/ring')
endif
