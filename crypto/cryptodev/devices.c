/* Finds the devices that the configuration names, and starts them. */
#include <rte_bus_vdev.h>
#include <rte_dev.h>
#include <rte_kvargs.h>
#include <rte_pci.h>
#include <stdlib.h>

#include "crypto/cryptodev/private.h"
#include "crypto/trial.h"

/* The largest of Debian's software drivers needs less. A larger one gets fewer sessions. */
#define SESSION_BYTES 3072
#define OPERATION_BYTES 384
#define QUEUE_BYTES (1 << 20) /* descriptors, and an ipsec-mb manager or QAT's cookies */

static unsigned operation_count(const struct cryptodev_plan *plan)
{
	return (plan->workers * CRYPTODEV_BATCHES + 1) * CRYPTO_BATCH_MAX; /* one more for trials */
}

/* A scheduler's session holds one of its workers', and those are among the devices too. */
static size_t session_bytes(const struct cryptodev_plan *plan)
{
	return (size_t)plan->sessions * plan->device_count * SESSION_BYTES;
}

size_t cryptodev_plan_bytes(const struct cryptodev_plan *plan)
{
	if (!plan->device_count)
		return 0;
	return session_bytes(plan) * 9 / 8 + (size_t)operation_count(plan) * OPERATION_BYTES +
	       (size_t)plan->workers * plan->device_count * QUEUE_BYTES;
}

static const char *arguments_of(const char *text)
{
	return strchr(text, ',') ? strchr(text, ',') + 1 : "";
}

/* As the scheduler reads them: one character of any kind parts the numbers of a list. */
static void add_cpus(cpu_set_t *cpus, const struct rte_kvargs *arguments)
{
	const char *list = rte_kvargs_get(arguments, "corelist") ?: "";
	uint64_t mask = strtoull(rte_kvargs_get(arguments, "coremask") ?: "", NULL, 16);

	for (char *end; *list >= '0' && *list <= '9'; list = end + (*end != '\0')) {
		unsigned long cpu = strtoul(list, &end, 10);

		CPU_SET(RTE_MIN(cpu, CPU_SETSIZE - 1ul), cpus);
	}
	for (; mask; mask &= mask - 1)
		CPU_SET(__builtin_ctzll(mask), cpus);
}

cpu_set_t cryptodev_plan_cpus(const struct cryptodev_plan *plan)
{
	cpu_set_t cpus = {};

	for (unsigned i = 0; i < plan->device_count; i++) {
		struct rte_kvargs *arguments =
			rte_kvargs_parse(arguments_of(plan->devices[i]), NULL);

		add_cpus(&cpus, arguments);
		rte_kvargs_free(arguments);
	}
	return cpus;
}

static bool has_argument(const char *text, const char *key, const char *value)
{
	struct rte_kvargs *arguments = rte_kvargs_parse(arguments_of(text), NULL);
	bool found = rte_kvargs_get_with_value(arguments, key, value);

	rte_kvargs_free(arguments);
	return found;
}

static bool serves_a_scheduler(const struct cryptodev_plan *plan, uint8_t id)
{
	for (unsigned i = 0; i < plan->device_count; i++)
		if (has_argument(plan->devices[i], "worker", rte_cryptodev_name_get(id)))
			return true;
	return false;
}

/* As DPDK spells it. True for a PCI address. */
static bool name_device(const char *text, char name[NAME_MAX_LENGTH])
{
	struct rte_pci_addr address;

	snprintf(name, NAME_MAX_LENGTH, "%.*s", (int)strcspn(text, ","), text);
	if (rte_pci_addr_parse(name, &address) != 0)
		return false;
	rte_pci_device_name(&address, name, NAME_MAX_LENGTH);
	return true;
}

/* QAT makes several devices of a PCI function, such as 0000:3d:01.0_qat_sym. -1 if there is none.
 */
static int find_symmetric(const char *name, struct rte_cryptodev_info *info)
{
	for (int id = 0; id < RTE_CRYPTO_MAX_DEVS; id++) {
		if (!rte_cryptodev_is_valid_dev(id))
			continue;
		rte_cryptodev_info_get(id, info);
		const char *found = rte_dev_name(info->device);

		if (info->feature_flags & RTE_CRYPTODEV_FF_SYMMETRIC_CRYPTO &&
		    !strncmp(found, name, strlen(name)) && strchr("_", found[strlen(name)]))
			return id;
	}
	return -1;
}

static bool fault(char *error, size_t error_size, const char *name, const char *what)
{
	snprintf(error, error_size, "%s %s", name, what);
	return false;
}

static bool create_virtual(const struct cryptodev_plan *plan, char *error, size_t error_size)
{
	char name[NAME_MAX_LENGTH];

	for (unsigned i = 0; i < plan->device_count; i++) {
		const char *comma = strchr(plan->devices[i], ',');

		if (!name_device(plan->devices[i], name) &&
		    rte_vdev_init(name, comma ? comma + 1 : "") != 0)
			return fault(error, error_size, name,
				     "has no driver, or an argument that its driver refuses "
				     "(Debian's librte-meta-crypto has the drivers)");
	}
	return true;
}

static bool find_devices(struct cryptodev *cryptodev, const struct cryptodev_plan *plan,
			 char *error, size_t error_size)
{
	size_t used = 0;

	for (unsigned i = 0; i < plan->device_count; i++) {
		char name[NAME_MAX_LENGTH];
		bool is_pci = name_device(plan->devices[i], name);
		struct rte_cryptodev_info info;
		int id = find_symmetric(name, &info);

		if (id < 0)
			return fault(error, error_size, name,
				     is_pci ? "has no driver for ciphers (Debian's "
					      "librte-meta-crypto has the drivers)"
					    : "runs no ciphers; a scheduler needs worker=NAME for "
					      "each of its devices, which are listed too");
		if (serves_a_scheduler(plan, id))
			continue;
		/* All queue pairs of that scheduler share rings that are not safe for threads. */
		unsigned queues = has_argument(plan->devices[i], "mode", "multi-core")
					  ? 1
					  : RTE_MIN(info.max_nb_queue_pairs, plan->workers);

		cryptodev->devices[cryptodev->device_count++] =
			(struct device){.id = id, .queue_count = queues};
		used += snprintf(cryptodev->names + used, sizeof(cryptodev->names) - used, "%s%s",
				 used ? ", " : "", name);
	}
	return cryptodev->device_count ||
	       fault(error, error_size, "each", "is listed as a scheduler's worker");
}

static bool create_pools(struct cryptodev *cryptodev, const struct cryptodev_plan *plan)
{
	unsigned size = 0;

	for (unsigned i = 0; i < cryptodev->device_count; i++)
		size = RTE_MAX(
			size, rte_cryptodev_sym_get_private_session_size(cryptodev->devices[i].id));
	cryptodev->sessions = rte_cryptodev_sym_session_pool_create(
		"crypto sessions",
		session_bytes(plan) / RTE_MAX(size + 256, (unsigned)SESSION_BYTES), size, 0, 0,
		SOCKET_ID_ANY);
	cryptodev->operations = rte_crypto_op_pool_create(
		"crypto operations", RTE_CRYPTO_OP_TYPE_SYMMETRIC, operation_count(plan), 0,
		sizeof(struct operation) + 16, SOCKET_ID_ANY);
	cryptodev->trial_buffers = rte_pktmbuf_pool_create(
		"crypto trials", TRIAL_JOBS, 0, 0, RTE_PKTMBUF_HEADROOM + 2 * TRIAL_PACKET_SIZE,
		SOCKET_ID_ANY);
	return cryptodev->sessions && cryptodev->operations && cryptodev->trial_buffers;
}

static bool start(struct device *device, struct rte_mempool *sessions)
{
	struct rte_cryptodev_config config = {
		.socket_id = rte_cryptodev_socket_id(device->id),
		.nb_queue_pairs = device->queue_count,
		.ff_disable = RTE_CRYPTODEV_FF_ASYMMETRIC_CRYPTO | RTE_CRYPTODEV_FF_SECURITY,
	};
	struct rte_cryptodev_qp_conf queue = {.nb_descriptors = QUEUE_DESCRIPTORS,
					      .mp_session = sessions};

	/* Ordinary pages belong to no node. */
	if (!rte_eal_has_hugepages())
		config.socket_id = SOCKET_ID_ANY;
	device->queues =
		aligned_alloc(alignof(struct queue), device->queue_count * sizeof(struct queue));
	if (!device->queues || rte_cryptodev_configure(device->id, &config) < 0)
		return false;
	for (unsigned i = 0; i < device->queue_count; i++) {
		device->queues[i] = (struct queue){.id = i};
		if (rte_cryptodev_queue_pair_setup(device->id, i, &queue, config.socket_id) < 0)
			return false;
	}
	return device->started = rte_cryptodev_start(device->id) == 0;
}

static bool set_up(struct cryptodev *cryptodev, const struct cryptodev_plan *plan, char *error,
		   size_t error_size)
{
	if (!create_virtual(plan, error, error_size) ||
	    !find_devices(cryptodev, plan, error, error_size))
		return false;
	if (!create_pools(cryptodev, plan))
		return fault(error, error_size, cryptodev->names, "has no memory for its sessions");
	for (unsigned i = 0; i < cryptodev->device_count; i++)
		if (!start(&cryptodev->devices[i], cryptodev->sessions))
			return fault(error, error_size,
				     rte_cryptodev_name_get(cryptodev->devices[i].id),
				     "did not start");
	return true;
}

struct cryptodev *cryptodev_open(const struct cryptodev_plan *plan, char *error, size_t error_size)
{
	struct cryptodev *cryptodev = calloc(1, sizeof(*cryptodev));

	snprintf(error, error_size, "out of memory");
	if (cryptodev && set_up(cryptodev, plan, error, error_size))
		return cryptodev;
	cryptodev_close(cryptodev);
	return NULL;
}

/* The pools go with the EAL, after the devices. */
void cryptodev_close(struct cryptodev *cryptodev)
{
	for (unsigned i = 0; cryptodev && i < cryptodev->device_count; i++) {
		char name[NAME_MAX_LENGTH];

		snprintf(name, sizeof(name), "%s",
			 rte_cryptodev_name_get(cryptodev->devices[i].id));
		if (cryptodev->devices[i].started)
			rte_cryptodev_stop(cryptodev->devices[i].id);
		/* The EAL would remove its workers first, and then crash. */
		if (!strncmp(name, CRYPTODEV_SCHEDULER, strlen(CRYPTODEV_SCHEDULER)))
			rte_vdev_uninit(name);
		free(cryptodev->devices[i].queues);
	}
	free(cryptodev);
}

const char *cryptodev_names(const struct cryptodev *cryptodev)
{
	return cryptodev->names;
}

void cryptodev_give_up(struct cryptodev *cryptodev)
{
	cryptodev->given_up = true;
}

bool cryptodev_is_given_up(const struct cryptodev *cryptodev)
{
	return cryptodev->given_up;
}
