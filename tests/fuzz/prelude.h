/*
 * Precompiled, and put ahead of every file of the fuzz build. It gives the product a clock that an
 * input can move, and keeps it away from files and processes that an input might name.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <x86intrin.h>

#include <rte_mbuf.h>
#include <rte_ring.h>

extern _Atomic uint64_t fuzz_time;
/* The path if it lies in the scratch folder, or else one that does not exist. */
const char *fuzz_confine(const char *path);

#define __rdtsc() fuzz_time
#define open(path, ...) open(fuzz_confine(path), __VA_ARGS__)
#define stat(path, status) stat(fuzz_confine(path), status)
#define shm_open(name, ...) memfd_create(name, MFD_CLOEXEC)
#define kill(process, signal) ((void)(process))
