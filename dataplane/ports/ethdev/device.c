#include "dataplane/ports/ethdev/device.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_kvargs.h>
#include <rte_pci.h>
#include <rte_uuid.h>

#define PCI_DEVICES "/sys/bus/pci/devices/"

bool device_fault(char *error, size_t error_size, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error, error_size, format, arguments);
	va_end(arguments);
	return false;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static enum device_kind kind_of_vdev(const char *name)
{
	if (starts_with(name, "net_af_packet") || starts_with(name, "eth_af_packet"))
		return DEVICE_AF_PACKET;
	if (starts_with(name, "net_af_xdp"))
		return DEVICE_AF_XDP;
	if (starts_with(name, "net_tap") || starts_with(name, "eth_tap"))
		return DEVICE_TAP;
	if (strstr(name, "_memif") || strstr(name, "_pcap") || strstr(name, "_null") ||
	    strstr(name, "_ring"))
		return DEVICE_VIRTUAL;
	return DEVICE_OTHER;
}

/* The names of DPDK's virtual devices begin so, or have arguments. */
static bool is_interface(const char *text)
{
	return strlen(text) < IFNAMSIZ && !strpbrk(text, ",:") &&
	       (!(starts_with(text, "net_") || starts_with(text, "eth_")) || if_nametoindex(text));
}

struct device device_parse(const char *text)
{
	struct device device = {.text = text};
	int length = strcspn(text, ",");
	struct rte_pci_addr address;
	rte_uuid_t uuid;

	snprintf(device.name, sizeof(device.name), "%.*s", length, text);
	if (rte_pci_addr_parse(device.name, &address) == 0) {
		device.kind = DEVICE_PCI;
		rte_pci_device_name(&address, device.name, sizeof(device.name));
		return device;
	}
	if (rte_uuid_parse(device.name, uuid) == 0) {
		device.kind = DEVICE_VMBUS;
		rte_uuid_unparse(uuid, device.name, sizeof(device.name));
		return device;
	}
	if (is_interface(text)) {
		device.kind = DEVICE_AF_PACKET;
		snprintf(device.interface, sizeof(device.interface), "%s", text);
		return device;
	}
	device.kind = kind_of_vdev(device.name);

	struct rte_kvargs *arguments =
		text[length] ? rte_kvargs_parse(text + length + 1, NULL) : NULL;
	const char *interface = rte_kvargs_get(arguments, "iface");

	if (interface)
		snprintf(device.interface, sizeof(device.interface), "%s", interface);
	rte_kvargs_free(arguments);
	return device;
}

bool device_is_shared_with_linux(const struct device *device)
{
	return device->kind == DEVICE_AF_PACKET || device->kind == DEVICE_AF_XDP;
}

/* The last part of a link in the device's sysfs folder, or "" if there is no such link. */
static const char *pci_link(const struct device *device, const char *link, char target[PATH_MAX])
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PCI_DEVICES "%s/%s", device->name, link);
	ssize_t length = readlink(path, target, PATH_MAX - 1);

	target[length < 0 ? 0 : length] = '\0';
	return basename(target);
}

static bool check_vfio_group(const struct device *device, char *error, size_t error_size)
{
	char target[PATH_MAX], path[PATH_MAX];
	const char *group = pci_link(device, "iommu_group", target);

	snprintf(path, sizeof(path), "/dev/vfio/%s", group);
	if (access(path, R_OK | W_OK) < 0 && errno == EACCES)
		return device_fault(error, error_size,
				    "no permission to open %s for %s: run as root, or give this "
				    "user the file and `ulimit -l unlimited`",
				    path, device->name);
	return true;
}

static bool check_pci(const struct device *device, char *error, size_t error_size)
{
	char path[PATH_MAX], group[PATH_MAX];

	snprintf(path, sizeof(path), PCI_DEVICES "%s", device->name);
	if (access(path, F_OK) < 0)
		return device_fault(error, error_size,
				    "there is no PCI device %s: `dpdk-devbind.py --status` lists "
				    "the NICs",
				    device->name);

	const char *driver = pci_link(device, "driver", path);

	if (!strcmp(driver, "vfio-pci"))
		return check_vfio_group(device, error, error_size);
	/* NVIDIA's NICs keep their kernel driver. */
	if (strstr(driver, "uio") || starts_with(driver, "mlx"))
		return true;
	if (!*pci_link(device, "iommu_group", group))
		return device_fault(
			error, error_size,
			"PCI device %s is bound to %s, and has no IOMMU for vfio-pci: turn "
			"that on, or run `apt install dpdk-kmods-dkms; modprobe igb_uio; "
			"dpdk-devbind.py --bind=igb_uio %s`",
			device->name, *driver ? driver : "no driver", device->name);
	return device_fault(error, error_size,
			    "PCI device %s is bound to %s, not vfio-pci: run `modprobe vfio-pci; "
			    "dpdk-devbind.py --bind=vfio-pci %s`",
			    device->name, *driver ? driver : "no driver", device->name);
}

static bool check_linux_interface(const struct device *device, char *error, size_t error_size)
{
	if (!*device->interface)
		return device_fault(error, error_size,
				    "%s names no interface: write \"%s,iface=eth1\"", device->name,
				    device->name);
	if (!if_nametoindex(device->interface))
		return device_fault(error, error_size,
				    "there is no interface %s: `ip link` lists them",
				    device->interface);
	return true;
}

static bool check_privilege(const struct device *device, char *error, size_t error_size)
{
	int probe = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

	if (probe >= 0)
		close(probe);
	else if (errno == EPERM)
		return device_fault(error, error_size,
				    "no permission to open %s: run as root, or with CAP_NET_ADMIN "
				    "and CAP_NET_RAW",
				    device->text);
	return true;
}

bool device_check(const struct device *device, char *error, size_t error_size)
{
	switch (device->kind) {
	case DEVICE_PCI:
		return check_pci(device, error, error_size);
	case DEVICE_AF_PACKET:
	case DEVICE_AF_XDP:
		return check_linux_interface(device, error, error_size) &&
		       check_privilege(device, error, error_size);
	case DEVICE_TAP:
		return check_privilege(device, error, error_size);
	default:
		return true;
	}
}
