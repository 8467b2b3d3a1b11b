#include "dataplane/ports/eal.h"

#include <glob.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_ethdev.h>

#include "dataplane/core/clock.h"
#include "dataplane/core/port.h"
#include "dataplane/ports/eal_errors.h"
#include "dataplane/ports/ethdev/device.h"
#include "dataplane/ports/ethdev/xdp.h"

#define MEGABYTE (1ul << 20)
#define DRIVER_MEGABYTES 32 /* descriptor rings, and the EAL's own */
#define QUEUE_MEGABYTES 8   /* for each further queue of a NIC: gve copies through 6 */
#define DEVICES_MAX (PORTS_MAX + CRYPTODEV_DEVICES_MAX)
#define ARGUMENTS_MAX (DEVICES_MAX + 16)

struct arguments {
	char *words[ARGUMENTS_MAX];
	int count;
	char text[ARGUMENTS_MAX * 256];
	size_t used;
};

static struct device devices[DEVICES_MAX]; /* the ports', then those for crypto */
static unsigned device_count;
static unsigned xdp_queues;

__attribute__((format(printf, 2, 3))) static void add(struct arguments *arguments,
						      const char *format, ...)
{
	char *word = arguments->text + arguments->used;
	va_list values;

	va_start(values, format);
	vsnprintf(word, sizeof(arguments->text) / ARGUMENTS_MAX, format, values);
	va_end(values);
	arguments->used += strlen(word) + 1;
	arguments->words[arguments->count++] = word;
}

/* Mapping reserves the pages, so this heeds other users and a container's limit too. */
static bool can_reserve(size_t bytes, unsigned page_bits)
{
	size_t size = RTE_ALIGN_CEIL(bytes, 1ul << page_bits);
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | page_bits << MAP_HUGE_SHIFT,
			   -1, 0);

	return pages != MAP_FAILED && munmap(pages, size) == 0;
}

static unsigned count_named(const char *name)
{
	unsigned count = 0;

	for (unsigned i = 0; i < device_count; i++)
		count += !strcmp(devices[i].name, name);
	return count;
}

bool eal_device_is_shared(const char *name)
{
	return count_named(name) > 1;
}

unsigned eal_xdp_queues(void)
{
	return xdp_queues;
}

static bool has_hardware(void)
{
	for (unsigned i = 0; i < device_count; i++)
		if (device_is_hardware(&devices[i]))
			return true;
	return false;
}

static bool has_device(enum device_kind kind)
{
	for (unsigned i = 0; i < device_count; i++)
		if (devices[i].kind == kind)
			return true;
	return false;
}

/* Two ports may share a device, but two devices may not share a name. */
static bool check_name(const struct device *device, char *error, size_t error_size)
{
	for (const struct device *other = devices; other < device; other++)
		if (!device_is_hardware(device) && !strcmp(other->name, device->name) &&
		    strcmp(other->text, device->text) != 0)
			return device_fault(
				error, error_size,
				"two devices are named %s: end each name with its own number",
				device->name);
	return true;
}

/* Only hardware is named here. ethdev_open() adds each vdev, so it can say which one failed. */
static bool add_devices(struct arguments *arguments, const struct eal_plan *plan, char *error,
			size_t error_size)
{
	for (unsigned i = 0; i < plan->device_count + plan->crypto.device_count; i++) {
		struct device *device = &devices[device_count++];

		*device = device_parse(i < plan->device_count
					       ? plan->devices[i]
					       : plan->crypto.devices[i - plan->device_count]);
		/* A short name, such as crypto_openssl0, would pass for a Linux interface. */
		if (i >= plan->device_count && device->kind != DEVICE_PCI)
			device->kind = DEVICE_VIRTUAL;
		if (!device_check(device, error, error_size) ||
		    !check_name(device, error, error_size))
			return false;
		if (device_is_hardware(device) && count_named(device->name) == 1)
			add(arguments, "--allow=%s", device->text);
	}
	if (!has_device(DEVICE_PCI))
		add(arguments, "--no-pci");
	if (!has_hardware())
		add(arguments, "--iova-mode=va");
	return true;
}

/* On Hyper-V this driver would take every interface that has no route. */
static void restrain_vdev_netvsc(struct arguments *arguments)
{
	glob_t found;

	/* A device whose driver is missing would stop the EAL. */
	if (glob(RTE_EAL_PMD_PATH "/librte_net_vdev_netvsc.so*", 0, NULL, &found) == 0)
		add(arguments, "--vdev=net_vdev_netvsc,ignore=1");
	globfree(&found);
}

static unsigned queues_of(const struct eal_plan *plan, enum device_kind kind, unsigned each_less)
{
	unsigned count = 0;

	for (unsigned i = 0; i < plan->device_count; i++)
		if (device_parse(plan->devices[i]).kind == kind)
			count += (plan->queues[i] ?: 1) - each_less;
	return count;
}

size_t eal_megabytes(const struct eal_plan *plan)
{
	size_t xdp = queues_of(plan, DEVICE_AF_XDP, 0);
	size_t bytes = plan->memory_bytes + cryptodev_plan_bytes(&plan->crypto) +
		       (xdp ? XDP_BUFFERS(xdp) * XDP_BUFFER_BYTES : 0);

	return bytes / MEGABYTE + DRIVER_MEGABYTES +
	       (size_t)QUEUE_MEGABYTES * queues_of(plan, DEVICE_PCI, 1);
}

static bool add_memory(struct arguments *arguments, const struct eal_plan *plan, char *error,
		       size_t error_size)
{
	size_t megabytes = eal_megabytes(plan);

	if (can_reserve(megabytes * MEGABYTE, 21) || can_reserve(megabytes * MEGABYTE, 30)) {
		add(arguments, "--in-memory");
		return true;
	}
	if (has_hardware())
		return device_fault(error, error_size,
				    "a NIC's port needs %zu MB of free hugepages: run "
				    "`sysctl vm.nr_hugepages=%zu`, or more if others use them",
				    megabytes, RTE_ALIGN_CEIL(megabytes / 2 + 1, 64));
	add(arguments, "--no-huge");
	add(arguments, "--no-shconf");
	add(arguments, "-m%zu", megabytes);
	return true;
}

/* The EAL always tries to make a runtime folder, which only the telemetry socket needs. */
static int init_without_folder(struct arguments *arguments)
{
	const char *variable = "RUNTIME_DIRECTORY";
	const char *value = getenv(variable);
	char *saved = value ? strdup(value) : NULL;

	setenv(variable, "/dev/null", 1);
	int result = rte_eal_init(arguments->count, arguments->words);

	if (saved)
		setenv(variable, saved, 1);
	else
		unsetenv(variable);
	free(saved);
	return result;
}

static void add_logging(struct arguments *arguments)
{
	const char *level = getenv("ESPLANE_DPDK_LOG");

	add(arguments, "--log-level=%s", level ? level : "*:error");
	eal_errors_start(level);
}

/* A driver that cannot take its device does not stop the EAL. */
static bool check_hardware(unsigned port_count, char *error, size_t error_size)
{
	uint16_t id;

	for (const struct device *device = devices; device < devices + port_count; device++)
		if (device_is_hardware(device) &&
		    rte_eth_dev_get_port_by_name(device->name, &id) < 0)
			return device_fault(
				error, error_size, "DPDK cannot use %s: %s", device->name,
				eal_take_errors("no driver took it: `esplane doctor` names the "
						"package, or what else it lacks"));
	return true;
}

/* For ordinary pages, and for the SAs and tables, which the control thread is the first to touch.
 */
static void prefer_node(unsigned node)
{
	unsigned long nodes = 1ul << node;

	syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, 8 * sizeof(nodes));
}

/* A crypto scheduler knows its CPUs as lcores, so the main lcore takes another number. */
static void add_lcores(struct arguments *arguments, unsigned main_cpu, cpu_set_t others)
{
	char list[CPU_SETSIZE * 5 + 1] = "", *end = list;
	unsigned main = 0;

	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &others)) {
			end += sprintf(end, ",%u", cpu);
			main += main == cpu;
		}
	}
	add(arguments, "--lcores=%u@%u%s", main, main_cpu, list);
	add(arguments, "--main-lcore=%u", main);
}

bool eal_start(const struct eal_plan *plan, char *error, size_t error_size)
{
	static struct arguments arguments; /* the EAL keeps pointers into it */
	cpu_set_t cpus;

	add(&arguments, "esplaned");
	/* DPDK prefers the NUMA node of its main lcore, and keeps its own threads off that CPU. */
	add_lcores(&arguments, plan->rx_cpu ? *plan->rx_cpu : (unsigned)sched_getcpu(),
		   cryptodev_plan_cpus(&plan->crypto));
	add(&arguments, "--file-prefix=esplane");
	if (!plan->telemetry)
		add(&arguments, "--no-telemetry");
	add_logging(&arguments);
	restrain_vdev_netvsc(&arguments);
	xdp_queues = queues_of(plan, DEVICE_AF_XDP, 0);
	if (!add_devices(&arguments, plan, error, error_size) ||
	    !add_memory(&arguments, plan, error, error_size))
		return false;

	pthread_getaffinity_np(pthread_self(), sizeof(cpus), &cpus);
	int result = plan->telemetry ? rte_eal_init(arguments.count, arguments.words)
				     : init_without_folder(&arguments);

	pthread_setaffinity_np(pthread_self(), sizeof(cpus), &cpus);
	if (result < 0 || eal_has_fatal_error())
		return device_fault(
			error, error_size, "DPDK did not start: %s",
			eal_take_errors(
				"the machine lacks something that it needs: run `esplane doctor`"));
	if (!check_hardware(plan->device_count, error, error_size))
		return false;
	eal_take_errors("");
	prefer_node(rte_socket_id());
	clock_init();
	return true;
}

bool eal_uses_hugepages(void)
{
	return rte_eal_has_hugepages();
}

static bool forgoes_cleanup;

void eal_forgo_cleanup(void)
{
	forgoes_cleanup = true;
}

void eal_stop(void)
{
	if (!forgoes_cleanup)
		rte_eal_cleanup();
}
