#include "dataplane/ports/ethdev/xdp.h"

#include <dlfcn.h>

#include <rte_memzone.h>

#include "dataplane/ports/eal.h"
#include "dataplane/ports/ethdev/linux.h"

#define POOL_NAME "xdp"
#define MTU_MAX 3400 /* what a page holds beside the mbuf and both headrooms */

/* The driver has loaded these libraries, which otherwise chat on the terminal. */
static void silence(const char *library, const char *setter)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);

	if (!handle)
		return;

	void *(*set_printer)(void *) = dlsym(handle, setter);

	if (set_printer)
		set_printer(NULL);
	dlclose(handle);
}

bool xdp_prepare(const struct device *device, struct port *port, unsigned queues, char *error,
		 size_t error_size)
{
	unsigned present = linux_interface_queues(device->interface);

	if (port->mtu > MTU_MAX)
		return device_fault(
			error, error_size,
			"%s takes an mtu of at most %d, not %u: net_af_packet takes more",
			device->name, MTU_MAX, port->mtu);
	if (queues != present)
		return device_fault(
			error, error_size,
			"AF_XDP must read every queue of %s, which has %u: give the port "
			"as many `queues`, up to %d, or run `ethtool -L %s combined %u`",
			device->interface, present, QUEUES_MAX, device->interface, queues);
	if (!getenv("ESPLANE_DPDK_LOG")) {
		silence("libbpf.so.1", "libbpf_set_print");
		silence("libxdp.so.1", "libxdp_set_print");
	}
	return linux_interface_prepare(device->interface, port, error, error_size);
}

/*
 * The driver shows the kernel only as many bytes as the buffers add up to, and a NIC cannot use
 * one that straddles two pages. An ordinary pool has gaps or straddles, so here each is one page.
 */
struct rte_mempool *xdp_pool(void)
{
	struct rte_mempool *pool = rte_mempool_lookup(POOL_NAME);

	if (pool)
		return pool;

	int count = XDP_BUFFERS(eal_xdp_queues());
	size_t bytes = (size_t)count * XDP_BUFFER_BYTES;
	const struct rte_memzone *pages =
		rte_memzone_reserve_aligned(POOL_NAME, bytes, SOCKET_ID_ANY, 0, XDP_BUFFER_BYTES);

	pool = rte_mempool_create_empty(POOL_NAME, count, XDP_BUFFER_BYTES - RTE_CACHE_LINE_SIZE,
					256, sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY,
					RTE_MEMPOOL_F_NO_SPREAD);
	if (!pages || !pool ||
	    rte_mempool_populate_virt(pool, pages->addr, bytes, pages->hugepage_sz, NULL, NULL) !=
		    count) {
		rte_mempool_free(pool);
		rte_memzone_free(pages);
		return NULL;
	}
	rte_pktmbuf_pool_init(pool, NULL);
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}
