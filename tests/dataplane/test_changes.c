/* A change to one tunnel leaves the decisions of the others, and frees nothing that is in use. */
#include "dataplane/net/ethernet.h"
#include "dataplane/ports/eal.h"
#include "dataplane/runtime/state.h"
#include "dataplane/rx/state.h"
#include "tests/support/cmocka.h"

static struct buffers buffers;
static struct dataplane *dataplane;
static struct sa *sas[2]; /* of two tunnels */

static unsigned receive_nothing(struct port *port __rte_unused,
				struct rte_mbuf **frames __rte_unused, uint64_t *times __rte_unused,
				unsigned room __rte_unused, uint64_t now __rte_unused)
{
	return 0;
}

static struct sa *add_sa(struct tunnel *tunnel)
{
	struct sa *sa =
		sa_create(&(struct sa_spec){.ends = {{.version = 4}, {.version = 4}}}, tunnel);

	dataplane_add_sa(dataplane, sa);
	return sa;
}

static int set_up(void **state __rte_unused)
{
	static const struct port_ops ops = {.receive = receive_nothing};
	static struct port lan = {&ops, .role = PORT_LAN, .mtu = 1500};
	static struct port wan = {&ops, .role = PORT_WAN, .mtu = 1500};
	char error[256];

	dataplane = dataplane_create(
		&(struct dataplane_plan){
			{&lan, &wan},
			PORT_ROLES,
			&buffers,
			{{{.rx = true, .tx = true}}, .thread_count = 1, .worker_count = 1}},
		error, sizeof(error));
	for (unsigned i = 0; i < RTE_DIM(sas); i++)
		sas[i] = add_sa(dataplane_add_tunnel(dataplane));
	rx_step(dataplane->rx);
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	for (unsigned i = 0; i < RTE_DIM(sas); i++) {
		dataplane_remove_sa(dataplane, sas[i]);
		dataplane_remove_tunnel(dataplane, sas[i]->tunnel);
		sa_destroy(sas[i]);
	}
	dataplane_destroy(dataplane);
	return 0;
}

/* As RX would leave a packet in a QoS queue now. */
static struct arrival decide(struct sa *sa)
{
	rx_route_of(dataplane->rx, sa->tunnel, sa);
	return (struct arrival){
		.sa = sa, .epoch = dataplane->rx->tables.epoch, .carrier = sa->tunnel->id};
}

static bool stands(const struct arrival *queued)
{
	rx_step(dataplane->rx);
	bool kept_route = decide(queued->sa).sa->route_epoch <= queued->epoch;

	assert_int_equal(rx_decision_stands(dataplane->rx, queued), kept_route);
	return kept_route;
}

static void rekey(struct sa *sa)
{
	struct sa *next = add_sa(sa->tunnel);

	dataplane_remove_sa(dataplane, next);
	sa_destroy(next);
}

static void move(struct sa *sa)
{
	dataplane_move_sa(dataplane, sa, &sa->first_path.ends);
}

static void set_mtu(struct sa *sa)
{
	dataplane_set_tunnel(dataplane, sa->tunnel, &(struct tunnel_settings){.mtu = 1000});
}

static void expire(struct sa *sa)
{
	dataplane_expire_sa(dataplane, sa);
}

static void a_change_outdates_only_its_own_tunnel(void **state __rte_unused)
{
	static void (*const changes[])(struct sa *) = {rekey, move, set_mtu, expire};

	for (unsigned i = 0; i < RTE_DIM(changes); i++) {
		struct arrival own = decide(sas[0]), other = decide(sas[1]);

		changes[i](sas[0]);
		assert_false(stands(&own));
		assert_true(stands(&other));
	}
	assert_int_equal(sas[0]->route.inner_mtu, 1000);
	struct arrival other = decide(sas[1]);

	dataplane_set_policy(dataplane, policy_create(NULL, 0, POLICY_DISCARD));
	assert_false(stands(&other));
}

static void an_open_batch_stays_open_and_keeps_what_it_holds(void **state __rte_unused)
{
	struct rx *rx = dataplane->rx;
	struct rx_lane *lane = &rx->lanes[OUTBOUND];

	rx_number(rx, lane, &(struct arrival){.mbuf = buffer_take(&buffers, 100), .sa = sas[0]});
	struct batch *batch = lane->open;

	dataplane_remove_sa(dataplane, sas[0]);
	rx_adopt_epoch(rx);
	assert_ptr_equal(lane->open, batch);
	assert_true(rx_seen_epoch(rx) < dataplane->tables.epoch);
	rx_publish(rx, lane);
	assert_int_equal(rx_seen_epoch(rx), dataplane->tables.epoch);
	rte_pktmbuf_free(batch->mbufs[0]);
}

static struct rte_mbuf *arrive_from_lan(void)
{
	const struct ip_address from = {{{10, 1, 0, 1}}, 4}, to = {{{10, 2, 0, 1}}, 4};
	struct rte_mbuf *mbuf = buffer_take(&buffers, 100);
	uint8_t *ip = memset(buffer_data(mbuf), 0, 100);

	ip_start_header(ip, &from, &to, IPPROTO_UDP);
	ip[IPV4_TTL] = 64;
	ip_finish_header(ip, 100);
	link_frame_ip(mbuf, ip, 100, &dataplane->ports.role_hops[PORT_LAN]);
	rx_take_burst(dataplane->rx, PORT_LAN, &mbuf, &dataplane->rx->slow.now, 1);
	return mbuf;
}

static void come_within_a_burst(bool is_new)
{
	struct tunnel *tunnel = sas[0]->tunnel;
	const struct policy_rule rule = {
		{.version = 4, .local_ports = PORTS_ANY, .remote_ports = PORTS_ANY},
		tunnel,
		.action = POLICY_PROTECT};

	decide(sas[0]);
	dataplane_remove_sa(dataplane, sas[0]);
	dataplane_set_tunnel(dataplane, tunnel, &(struct tunnel_settings){.acquires = true});
	dataplane_set_policy(dataplane, policy_create(&rule, 1, POLICY_DISCARD));
	rx_step(dataplane->rx);
	struct batch *batch = dataplane->rx->lanes[OUTBOUND].open;
	struct rte_mbuf *packets[4] = {arrive_from_lan()};

	assert_int_equal(batch->count, 0);
	if (is_new) {
		sa_destroy(sas[0]);
		sas[0] = add_sa(tunnel);
	} else {
		dataplane_add_sa(dataplane, sas[0]);
	}
	dataplane->rx->reviewing = true; /* as if the first had just been held again */
	packets[1] = arrive_from_lan();
	dataplane->rx->reviewing = false;
	packets[2] = arrive_from_lan();
	packets[3] = arrive_from_lan();
	rx_adopt_epoch(dataplane->rx);
	assert_int_equal(batch->count, RTE_DIM(packets));
	assert_memory_equal(batch->mbufs, packets, sizeof(packets));
	rte_pktmbuf_free_bulk(packets, RTE_DIM(packets));
}

static void an_sa_that_comes_within_a_burst_first_takes_what_waited(void **state __rte_unused)
{
	come_within_a_burst(true);
}

static void an_sa_that_comes_back_within_a_burst_does_the_same(void **state __rte_unused)
{
	come_within_a_burst(false);
}

static void a_worker_that_was_held_up_does_not_stop_slow_suites(void **state __rte_unused)
{
	struct rx *rx = dataplane->rx;
	struct rx_lane *lane = &rx->lanes[OUTBOUND];
	struct arrival arrival = {.mbuf = buffer_take(&buffers, 1400), .sa = sas[0]};

	buffer_set(arrival.mbuf, buffer_data(arrival.mbuf), 1400);
	dataplane->pipeline.slow_byte_time = SECOND / 100; /* a second, over one small packet */
	rx_defer(rx, lane, &arrival);
	assert_int_equal(rx_serve_slow_suites(rx, lane), 1);
	assert_in_range(lane->slow_due - rx->slow.now, 1, 100 * MILLISECOND);
	rte_pktmbuf_free(arrival.mbuf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_change_outdates_only_its_own_tunnel, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_open_batch_stays_open_and_keeps_what_it_holds,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			an_sa_that_comes_within_a_burst_first_takes_what_waited, set_up, tear_down),
		cmocka_unit_test_setup_teardown(an_sa_that_comes_back_within_a_burst_does_the_same,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_worker_that_was_held_up_does_not_stop_slow_suites,
						set_up, tear_down),
	};
	const struct buffer_plan plan = {2048, 2048, 4};
	char error[256];

	if (!eal_start(&(struct eal_plan){.memory_bytes = buffer_plan_bytes(&plan)}, error,
		       sizeof(error)) ||
	    !buffers_create(&buffers, &plan))
		return EXIT_FAILURE;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
