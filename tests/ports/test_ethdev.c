/* A port on net_quirky, without a wire: what RX and TX get from it, and what buffers it keeps. */
#include "tests/support/cmocka.h"

#include "dataplane/net/ethernet.h"
#include "dataplane/ports/eal.h"
#include "dataplane/ports/ethdev/ethdev.h"
#include "dataplane/ports/ethdev/queues.h"

#define LARGE_BUFFERS 256

static struct buffers buffers;
static struct port *port;

static void open_port(const char *device, uint32_t mtu, uint8_t queues)
{
	char error[512];

	port = ethdev_open(device, &(struct port){.mtu = mtu, .queues = queues}, &buffers, error,
			   sizeof(error));
	if (!port)
		fail_msg("%s", error);
}

static int close_port(void **state __rte_unused)
{
	port->ops->close(port);
	return (int)buffers_in_use(&buffers);
}

/* A frame holds its queue and its number there. */
static void take(unsigned room, uint32_t *next)
{
	struct rte_mbuf *frames[128];

	assert_int_equal(port->ops->receive(port, frames, NULL, room, 0), room);
	for (unsigned i = 0; i < room; i++) {
		const uint32_t *words = rte_pktmbuf_mtod(frames[i], const uint32_t *);

		assert_int_equal(words[1], next[words[0]]++);
	}
	rte_pktmbuf_free_bulk(frames, room);
}

/* RX goes on to empty a port for QoS only after a full burst. */
static void short_bursts_fill_any_room_in_order(void **state __rte_unused)
{
	uint32_t next = 0;

	open_port("net_quirky0,burst=32", 1500, 1);
	for (unsigned room = 1; room <= 128; room++)
		take(room, &next);
}

static void flooded_queues_share_the_room_equally(void **state __rte_unused)
{
	uint32_t next[3] = {0};

	open_port("net_quirky1,burst=32", 1500, 3);
	for (unsigned turn = 0; turn < 30; turn++)
		take(100, next);
	for (unsigned queue = 0; queue < 3; queue++)
		assert_int_equal(next[queue], 1000);
}

static void a_second_ring_for_jumbo_frames_stays_within_the_budget(void **state __rte_unused)
{
	open_port("net_quirky2,as_bnxt=1,second_ring=4,late_free=1", 9000, 1);
	for (unsigned i = 0; i < ETHDEV_BUFFERS; i++) {
		struct rte_mbuf *frame = buffer_take(&buffers, 64);

		assert_int_equal(port->ops->transmit(port, &frame, 1, 0), 1);
	}
	assert_in_range(buffers_in_use(&buffers), 1, ETHDEV_BUFFERS);
}

/* As after reassembly: the packet has outgrown a common buffer, and then shrunk to fit the port. */
static void a_ring_that_frees_late_holds_no_large_buffer(void **state __rte_unused)
{
	open_port("net_quirky3,late_free=1", 9000, 1);
	for (unsigned i = 0; i < 2 * LARGE_BUFFERS; i++) {
		struct rte_mbuf *frame = buffer_take(&buffers, buffers.common_frame_max + 1);

		assert_non_null(frame);
		buffer_set(frame, buffer_data(frame), 9014);
		assert_int_equal(port->ops->transmit(port, &frame, 1, 0), 1);
	}
	assert_true(rte_mempool_full(buffers.large));
}

#define FLOWS 20
#define SOURCE 26 /* in a frame: the flow, and then its packet's number */
#define NUMBER 40

static struct {
	const struct port *queue;
	uint32_t next;
} flows[FLOWS];
static unsigned seed = 1;

static unsigned take_a_few(struct port *queue, struct rte_mbuf **frames, unsigned count,
			   uint64_t now __rte_unused)
{
	unsigned wanted = rand_r(&seed) % 3 ? rand_r(&seed) % 40 : 0,
		 taken = RTE_MIN(count, wanted);

	for (unsigned i = 0; i < taken; i++) {
		const uint8_t *frame = buffer_data(frames[i]);
		unsigned flow = get32(frame + SOURCE);

		flows[flow].queue = flows[flow].queue ?: queue;
		assert_ptr_equal(flows[flow].queue, queue);
		assert_int_equal(get32(frame + NUMBER), flows[flow].next++);
	}
	rte_pktmbuf_free_bulk(frames, taken);
	return taken;
}

static void leave_open(struct port *queue __rte_unused)
{
}

static void full_queues_leave_each_flow_in_its_order(void **state __rte_unused)
{
	static const struct port_ops ops = {.transmit = take_a_few, .close = leave_open};
	static struct port queues[] = {{&ops}, {&ops}, {&ops}};
	struct rte_mbuf *frames[25 * FLOWS];

	port = queues_join((struct port *[]){queues, queues + 1, queues + 2}, 3, 3);
	for (unsigned i = 0; i < RTE_DIM(frames); i++) {
		uint8_t *frame = memset(buffer_data(frames[i] = buffer_take(&buffers, 64)), 0, 64);

		put16(frame + LINK_MACS, RTE_ETHER_TYPE_IPV4);
		put32(frame + SOURCE, i % FLOWS);
		put32(frame + NUMBER, i / FLOWS);
	}
	for (unsigned sent = 0; sent < RTE_DIM(frames);)
		sent += port->ops->transmit(port, frames + sent, RTE_DIM(frames) - sent, 0);
	for (unsigned flow = 0; flow < FLOWS; flow++)
		assert_int_equal(flows[flow].next, 25);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(short_bursts_fill_any_room_in_order, close_port),
		cmocka_unit_test_teardown(flooded_queues_share_the_room_equally, close_port),
		cmocka_unit_test_teardown(a_second_ring_for_jumbo_frames_stays_within_the_budget,
					  close_port),
		cmocka_unit_test_teardown(a_ring_that_frees_late_holds_no_large_buffer, close_port),
		cmocka_unit_test_teardown(full_queues_leave_each_flow_in_its_order, close_port),
	};
	const struct buffer_plan plan = {9026, 3 * ETHDEV_BUFFERS, LARGE_BUFFERS};
	char error[256];

	if (!eal_start(&(struct eal_plan){.memory_bytes = buffer_plan_bytes(&plan)}, error,
		       sizeof(error)) ||
	    !buffers_create(&buffers, &plan))
		return EXIT_FAILURE;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
