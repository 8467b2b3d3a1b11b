/* A change to one tunnel leaves the decisions of the others, and frees nothing that is in use. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/ports/eal.h"
#include "dataplane/runtime/state.h"
#include "dataplane/rx/state.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_change_outdates_only_its_own_tunnel, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_open_batch_stays_open_and_keeps_what_it_holds,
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
