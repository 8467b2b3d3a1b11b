#include "dataplane/core/buffers.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_mbuf_pool_ops.h>

#include "ipsec/packet.h"

#define LINK_HEADER_MAX 18
#define HUGE_PAGE (2ul << 20)
/* As much as an IP packet has in front of it in a received frame, and aligns it as in one. */
#define OWN_HEADROOM (RTE_PKTMBUF_HEADROOM + 64)
#define OBJECT_OVERHEAD (sizeof(struct rte_mbuf) + 192) /* DPDK's header and padding */

_Static_assert(RTE_PKTMBUF_HEADROOM + 14 >= IPSEC_HEADROOM + LINK_HEADER_MAX, "no room in front");
_Static_assert(BUFFER_TAILROOM >= IPSEC_TAILROOM, "no room behind");

static uint32_t room_for(uint32_t frame_max)
{
	return RTE_ALIGN(OWN_HEADROOM + frame_max + BUFFER_TAILROOM, RTE_CACHE_LINE_SIZE);
}

size_t buffer_plan_bytes(const struct buffer_plan *plan)
{
	size_t bytes = (size_t)plan->common_count * (room_for(plan->frame_max) + OBJECT_OVERHEAD) +
		       (size_t)plan->large_count * (room_for(BUFFER_FRAME_MAX) + OBJECT_OVERHEAD);

	/* On hugepages no buffer crosses a page's edge, which wastes a little. */
	return bytes + bytes / 16 + (16 << 20);
}

static void unmap(struct rte_mempool_memhdr *chunk, void *mapping)
{
	munmap(mapping, chunk->len + HUGE_PAGE);
}

/*
 * Without hugepages no device does DMA, so a pool can live in a mapping of its own. Linux can back
 * that with transparent hugepages, and it is not written all over when freed, as DPDK's heap is.
 */
static int populate(struct rte_mempool *pool, bool busy)
{
	if (rte_eal_has_hugepages())
		return rte_mempool_populate_default(pool);
	size_t size =
		(pool->size + 1ul) * (pool->header_size + pool->elt_size + pool->trailer_size);
	char *mapping = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (mapping == MAP_FAILED)
		return -ENOMEM;
	char *start = RTE_PTR_ALIGN_CEIL(mapping, HUGE_PAGE);

	madvise(mapping, size + HUGE_PAGE, busy ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	pool->flags |= RTE_MEMPOOL_F_NO_IOVA_CONTIG; /* a buffer may cross a page's edge */
	int count = rte_mempool_populate_iova(pool, start, (uintptr_t)start, size, unmap, mapping);

	if (count < 0)
		munmap(mapping, size + HUGE_PAGE);
	return count;
}

/* Not rte_pktmbuf_pool_create(), whose buffers end at 65,535 bytes with their headroom. */
static struct rte_mempool *pool_create(uint32_t count, uint32_t frame_max, unsigned cache)
{
	static unsigned serial;
	uint32_t room = room_for(frame_max);
	struct rte_pktmbuf_pool_private private = {.mbuf_data_room_size = RTE_MIN(room, 65535u)};
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "buffers%u", serial++);
	struct rte_mempool *pool =
		rte_mempool_create_empty(name, count, sizeof(struct rte_mbuf) + room, cache,
					 sizeof(private), SOCKET_ID_ANY, 0);

	if (!pool)
		return NULL;
	rte_pktmbuf_pool_init(pool, &private);
	if (rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL) ||
	    populate(pool, cache) < 0) {
		rte_mempool_free(pool);
		return NULL;
	}
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

bool buffers_create(struct buffers *buffers, const struct buffer_plan *plan)
{
	unsigned cache = RTE_MIN((unsigned)RTE_MEMPOOL_CACHE_MAX_SIZE, plan->common_count / 4);

	*buffers = (struct buffers){
		.common = pool_create(plan->common_count, plan->frame_max, cache),
		.large = pool_create(plan->large_count, BUFFER_FRAME_MAX, 0),
		.common_frame_max = plan->frame_max,
	};
	if (buffers->common && buffers->large)
		return true;
	buffers_destroy(buffers);
	return false;
}

void buffers_destroy(struct buffers *buffers)
{
	rte_mempool_free(buffers->common);
	rte_mempool_free(buffers->large);
	*buffers = (struct buffers){0};
}

unsigned buffers_in_use(const struct buffers *buffers)
{
	return rte_mempool_in_use_count(buffers->common) + rte_mempool_in_use_count(buffers->large);
}

int buffers_node(const struct buffers *buffers)
{
	int node = 0;

	syscall(SYS_get_mempolicy, &node, NULL, 0, STAILQ_FIRST(&buffers->common->elt_list),
		MPOL_F_NODE | MPOL_F_ADDR);
	return node;
}

struct rte_mbuf *buffer_take(const struct buffers *buffers, uint32_t length)
{
	if (length > BUFFER_FRAME_MAX)
		return NULL;
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(
		length <= buffers->common_frame_max ? buffers->common : buffers->large);

	if (mbuf)
		buffer_set(mbuf, (uint8_t *)mbuf->buf_addr + OWN_HEADROOM, length);
	return mbuf;
}

struct rte_mbuf *buffer_copy(const struct buffers *buffers, const void *data, uint32_t length)
{
	struct rte_mbuf *mbuf = buffer_take(buffers, length);

	if (mbuf)
		memcpy(buffer_data(mbuf), data, length);
	return mbuf;
}

bool buffer_holds(const struct rte_mbuf *mbuf, const uint8_t *data, uint32_t length)
{
	size_t size = RTE_MBUF_DIRECT(mbuf) ? mbuf->pool->elt_size - sizeof(*mbuf) : mbuf->buf_len;

	return (size_t)(data - (const uint8_t *)mbuf->buf_addr) + length + BUFFER_TAILROOM <= size;
}

struct rte_mbuf *buffer_make_whole(const struct buffers *buffers, struct rte_mbuf *mbuf)
{
	if (mbuf->nb_segs == 1 && mbuf->data_off >= RTE_PKTMBUF_HEADROOM &&
	    buffer_holds(mbuf, buffer_data(mbuf), mbuf->pkt_len))
		return mbuf;
	struct rte_mbuf *whole = buffer_take(buffers, mbuf->pkt_len);

	if (whole) {
		const void *bytes = rte_pktmbuf_read(mbuf, 0, mbuf->pkt_len, buffer_data(whole));

		if (bytes && bytes != buffer_data(whole))
			memcpy(buffer_data(whole), bytes, mbuf->pkt_len);
	}
	return whole;
}
