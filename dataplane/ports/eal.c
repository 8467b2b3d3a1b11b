#include "dataplane/ports/eal.h"

#include <linux/mman.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "dataplane/core/clock.h"
#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev/device.h"
#include "dataplane/ports/ethdev/xdp.h"

#define MEGABYTE (1ul << 20)
#define DRIVER_MEGABYTES 32 /* descriptor rings, and the EAL's own */
#define ARGUMENTS_MAX (PORTS_MAX + 16)
#define ERRORS_MAX 300

struct arguments {
	char *words[ARGUMENTS_MAX];
	int count;
	char text[4096];
	size_t used;
};

static struct device devices[PORTS_MAX];
static unsigned device_count;
static pthread_mutex_t errors_lock = PTHREAD_MUTEX_INITIALIZER;
static char errors[ERRORS_MAX];

/* Keeps the first errors, which name the cause where later ones name its consequences. */
static ssize_t remember_error(void *cookie __rte_unused, const char *text, size_t length)
{
	int shown = length && text[length - 1] == '\n' ? length - 1 : length;

	pthread_mutex_lock(&errors_lock);
	size_t used = strlen(errors);

	snprintf(errors + used, sizeof(errors) - used, "%s%.*s", used ? "; " : "", shown, text);
	pthread_mutex_unlock(&errors_lock);
	return length;
}

const char *eal_take_errors(void)
{
	static char taken[ERRORS_MAX];

	pthread_mutex_lock(&errors_lock);
	snprintf(taken, sizeof(taken), "%s", *errors ? errors : "no reason given");
	errors[0] = '\0';
	pthread_mutex_unlock(&errors_lock);
	return taken;
}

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
		if (device->kind != DEVICE_PCI && !strcmp(other->name, device->name) &&
		    strcmp(other->text, device->text) != 0)
			return device_fault(
				error, error_size,
				"two devices are named %s: end each name with its own number",
				device->name);
	return true;
}

/* Only PCI devices are named here. ethdev_open() adds each vdev, so it can say which one failed. */
static bool add_devices(struct arguments *arguments, const struct eal_plan *plan, char *error,
			size_t error_size)
{
	while (device_count < plan->device_count && device_count < PORTS_MAX) {
		struct device *device = &devices[device_count];

		*device = device_parse(plan->devices[device_count++]);
		if (!device_check(device, error, error_size) ||
		    !check_name(device, error, error_size))
			return false;
		if (device->kind == DEVICE_PCI && count_named(device->name) == 1)
			add(arguments, "--allow=%s", device->text);
	}
	if (!has_device(DEVICE_PCI)) {
		add(arguments, "--no-pci");
		add(arguments, "--iova-mode=va");
	}
	return true;
}

static bool add_memory(struct arguments *arguments, const struct eal_plan *plan, char *error,
		       size_t error_size)
{
	size_t bytes = plan->memory_bytes + (has_device(DEVICE_AF_XDP) ? XDP_POOL_BYTES : 0);
	size_t megabytes = bytes / MEGABYTE + DRIVER_MEGABYTES;

	if (can_reserve(megabytes * MEGABYTE, 21) || can_reserve(megabytes * MEGABYTE, 30)) {
		add(arguments, "--in-memory");
		return true;
	}
	if (has_device(DEVICE_PCI))
		return device_fault(error, error_size,
				    "a PCI port needs %zu MB of free hugepages: run "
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
	rte_openlog_stream(
		level ? stderr
		      : fopencookie(NULL, "w", (cookie_io_functions_t){.write = remember_error}));
}

bool eal_start(const struct eal_plan *plan, char *error, size_t error_size)
{
	static struct arguments arguments; /* the EAL keeps pointers into it */
	cpu_set_t cpus;

	add(&arguments, "esplaned");
	add(&arguments, "--lcores=0@%d", sched_getcpu());
	add(&arguments, "--file-prefix=esplane");
	if (!plan->telemetry)
		add(&arguments, "--no-telemetry");
	add_logging(&arguments);
	if (!add_devices(&arguments, plan, error, error_size) ||
	    !add_memory(&arguments, plan, error, error_size))
		return false;

	pthread_getaffinity_np(pthread_self(), sizeof(cpus), &cpus);
	int result = plan->telemetry ? rte_eal_init(arguments.count, arguments.words)
				     : init_without_folder(&arguments);

	pthread_setaffinity_np(pthread_self(), sizeof(cpus), &cpus);
	if (result < 0)
		return device_fault(error, error_size, "DPDK did not start: %s", eal_take_errors());
	if (!has_device(DEVICE_PCI))
		eal_take_errors();
	clock_init();
	return true;
}

bool eal_uses_hugepages(void)
{
	return rte_eal_has_hugepages();
}

void eal_stop(void)
{
	rte_eal_cleanup();
}
