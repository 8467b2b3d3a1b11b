/* The control thread's changes. Each publishes something new and retires what it replaces. */
#include "dataplane/net/icmp.h"
#include "dataplane/qos/scheduler.h"
#include "dataplane/runtime/state.h"
#include "memory/lines.h"

#define TUNNEL_SLOTS (1u << TUNNEL_SLOT_BITS)

#define REPLACE(dataplane, field, value, release)          \
	do {                                               \
		void *old = (void *)(field);               \
		shared_publish(field, value);              \
		dataplane_retire(dataplane, release, old); \
	} while (0)

static void release_policy(void *policy)
{
	policy_destroy(policy);
}

static void release_listeners(void *listeners)
{
	listeners_destroy(listeners);
}

static void release_fib(void *fib)
{
	fib_destroy(fib);
}

static void release_qos(void *qos)
{
	qos_destroy(qos);
}

static void release_tunnel(void *tunnel)
{
	sa_table_destroy(((struct tunnel *)tunnel)->outbound.table);
	lines_give_back(tunnel, sizeof(struct tunnel));
}

void dataplane_init_tables(struct dataplane *dataplane)
{
	dataplane->deferred_end = dataplane->unfenced = &dataplane->deferred;
	dataplane->tables.tunnels = or_abort(calloc(TUNNEL_SLOTS, sizeof(struct tunnel *)));
	dataplane->tables.sas = or_abort(sa_index_create(NULL, 16));
	dataplane_set_policy(dataplane, or_abort(policy_create(NULL, 0, POLICY_DISCARD)));
	dataplane_set_host_allow(dataplane, &(struct selector_list){0});
	dataplane_set_listeners(dataplane, or_abort(listeners_create(NULL, 0)));
}

void dataplane_free_tables(struct dataplane *dataplane)
{
	struct tables *tables = &dataplane->tables;

	dataplane_set_qos(dataplane, NULL);
	while (dataplane_reclaim(dataplane))
		continue;
	policy_destroy(tables->policy);
	policy_destroy(tables->host_allow);
	listeners_destroy(tables->listeners);
	fib_destroy(tables->fib);
	free(tables->sas);
	free(tables->trace);
	free(dataplane->tables.tunnels);
}

void dataplane_set_policy(struct dataplane *dataplane, struct policy *policy)
{
	REPLACE(dataplane, dataplane->tables.policy, policy, release_policy);
}

void dataplane_set_host_allow(struct dataplane *dataplane, const struct selector_list *allow)
{
	struct policy_rule *rules = or_abort(calloc(2 * allow->count + 1, sizeof(*rules)));

	uint32_t count = 0;

	for (const struct selector *rule = allow->items; rule < allow->items + allow->count;
	     rule++) {
		rules[count++] = (struct policy_rule){.selector = *rule, .action = POLICY_BYPASS};
		/* Either side may open a connection to a service that is allowed. */
		if (rule->remote_ports.first || rule->remote_ports.last != UINT16_MAX ||
		    rule->protocol == icmp_protocol(rule->version))
			continue;
		rules[count] = rules[count - 1];
		rules[count].selector.remote_ports = rule->local_ports;
		rules[count++].selector.local_ports = PORTS_ANY;
	}
	REPLACE(dataplane, dataplane->tables.host_allow,
		or_abort(policy_create(rules, count, POLICY_DISCARD)), release_policy);
	free(rules);
}

void dataplane_set_listeners(struct dataplane *dataplane, struct listeners *listeners)
{
	REPLACE(dataplane, dataplane->tables.listeners, listeners, release_listeners);
}

void dataplane_set_fib(struct dataplane *dataplane, struct fib *fib)
{
	REPLACE(dataplane, dataplane->tables.fib, fib, release_fib);
}

bool dataplane_routes_changed(struct dataplane *dataplane)
{
	struct fib *fib = dataplane->tables.fib;
	struct fib_news news = fib_take_news(fib);

	if (news.watched || news.garbage || (news.protection && dataplane->tables.qos)) {
		dataplane_retire(dataplane, fib_free_garbage, fib_take_garbage(fib));
	} else if (news.any) {
		doorbell_ring(&dataplane->mailboxes.rx_bell, 1);
		doorbell_ring(&dataplane->pipeline.tx_bell, 1);
	}
	return news.watched;
}

void dataplane_hash_ports(struct dataplane *dataplane, unsigned version, uint32_t mask)
{
	struct fib *fib = dataplane->tables.fib;

	if (fib && fib->hashed_ports[version == 6] != mask)
		shared_store(fib->hashed_ports[version == 6], mask);
}

void dataplane_set_qos(struct dataplane *dataplane, struct qos *qos)
{
	REPLACE(dataplane, dataplane->tables.qos, qos, release_qos);
}

struct trace *dataplane_trace(struct dataplane *dataplane, uint32_t count)
{
	struct trace *trace = NULL;

	if (count) {
		trace = or_abort(calloc(1, sizeof(*trace) + count * sizeof(*trace->records)));
		trace->size = count;
		trace->serial = ++dataplane->trace_serial;
	}
	REPLACE(dataplane, dataplane->tables.trace, trace, free);
	return trace;
}

struct tunnel *dataplane_add_tunnel(struct dataplane *dataplane)
{
	struct tunnel *tunnel = or_abort(lines_take(sizeof(*tunnel)));
	struct tunnel **slots = dataplane->tables.tunnels;
	uint32_t id;

	do
		id = ++dataplane->next_tunnel_id;
	while (id == NO_TUNNEL || slots[id % TUNNEL_SLOTS]);
	*tunnel = (struct tunnel){.id = id};
	shared_publish(slots[id % TUNNEL_SLOTS], tunnel);
	return tunnel;
}

void dataplane_set_tunnel(struct dataplane *dataplane, struct tunnel *tunnel,
			  const struct tunnel_settings *settings)
{
	shared_store(tunnel->settings.mtu, settings->mtu);
	shared_store(tunnel->settings.path_mtu, settings->path_mtu);
	shared_store(tunnel->settings.clamp_mss, settings->clamp_mss);
	for (struct sa *sa = tunnel->outbound.newest; sa && sa->df != settings->df; sa = sa->older)
		shared_store(sa->df, settings->df);
	tunnel->settings.df = settings->df;
	shared_store(tunnel->settings.acquires, settings->acquires);
	dataplane_next_epoch(dataplane, &tunnel->epoch);
}

void dataplane_set_standing(struct dataplane *dataplane, struct tunnel *tunnel,
			    enum tunnel_standing standing)
{
	shared_store(tunnel->standing, standing);
	dataplane_next_epoch(dataplane, &tunnel->epoch);
}

void dataplane_set_pings(struct dataplane *dataplane, struct tunnel *tunnel,
			 struct ping_record *pings)
{
	struct ping_record *old = tunnel->pings;

	shared_publish(tunnel->pings, pings);
	dataplane_next_epoch(dataplane, NULL);
	dataplane_defer(dataplane, free, old);
}

void dataplane_remove_tunnel(struct dataplane *dataplane, struct tunnel *tunnel)
{
	shared_publish(dataplane->tables.tunnels[tunnel->id % TUNNEL_SLOTS], NULL);
	dataplane_next_epoch(dataplane, NULL);
	dataplane_defer(dataplane, release_tunnel, tunnel);
}

/* RX keeps no decisions on inbound SAs. old, which the change unpublished, may be NULL. */
static void sa_changed(struct dataplane *dataplane, const struct sa *sa, void (*release)(void *),
		       const void *old)
{
	dataplane_next_epoch(dataplane, sa->direction == OUTBOUND ? &sa->tunnel->epoch : NULL);
	dataplane_defer(dataplane, release, (void *)old);
}

static void release_table(void *table)
{
	sa_table_destroy(table);
}

static void add_inbound(struct dataplane *dataplane, struct sa *sa)
{
	struct sa_index *old = dataplane->tables.sas;

	if (sa_index_add(old, sa_outer_spi(sa), sa))
		return;
	struct sa_index *larger = or_abort(sa_index_create(old, 16));

	sa_index_add(larger, sa_outer_spi(sa), sa);
	shared_publish(dataplane->tables.sas, larger);
	sa_changed(dataplane, sa, free, old);
}

void dataplane_add_sa(struct dataplane *dataplane, struct sa *sa)
{
	struct sa_set *set = &sa->tunnel->outbound;
	const struct sa_table *old = set->table;

	if (sa->direction == INBOUND) {
		add_inbound(dataplane, sa);
		return;
	}
	shared_store(sa->df, sa->tunnel->settings.df);
	/* One that comes back must look new to RX, which then sends what has waited first. */
	if (sa->removed_epoch && rx_seen_epoch(dataplane->rx) >= sa->removed_epoch) {
		sa->route = (struct sa_route){};
		sa->route_epoch = 0;
	}
	/* Ahead of time, so that RX knows that an epoch is to come when it finds the SA. */
	shared_store(sa->tunnel->epoch, dataplane->tables.epoch + 1);
	or_abort(sa_set_add(set, sa) ? sa : NULL);
	sa_changed(dataplane, sa, release_table, old == set->table ? NULL : old);
}

void dataplane_remove_sa(struct dataplane *dataplane, struct sa *sa)
{
	struct sa_set *set = &sa->tunnel->outbound;
	const struct sa_table *old = set->table;

	if (sa->direction == OUTBOUND)
		sa_set_remove(set, sa);
	else
		sa_index_remove(dataplane->tables.sas, sa_outer_spi(sa), sa);
	sa_changed(dataplane, sa, release_table, old == set->table ? NULL : old);
	sa->removed_epoch = dataplane->tables.epoch;
}

void dataplane_move_sa(struct dataplane *dataplane, struct sa *sa, const struct endpoints *ends)
{
	const struct sa_path *old = sa->path;

	shared_publish(sa->path, or_abort(sa_path_create(ends)));
	sa_changed(dataplane, sa, free, old == &sa->first_path ? NULL : old);
}

static void release_selectors(void *selectors)
{
	sa_selectors_destroy(selectors);
}

void dataplane_set_sa_selectors(struct dataplane *dataplane, struct sa *sa,
				const struct selector_list *selectors)
{
	const struct sa_selectors *old = sa->selectors;

	shared_publish(sa->selectors, or_abort(sa_selectors_create(selectors)));
	sa_changed(dataplane, sa, release_selectors, old);
}

static void release_resize(void *resize)
{
	sa_resize_destroy(resize);
}

void dataplane_resize_window(struct dataplane *dataplane, struct sa *sa, uint32_t size)
{
	const struct sa_resize *old = sa->resize;

	shared_publish(sa->resize, or_abort(sa_resize_create(sa, size)));
	shared_publish(sa->has_extras, true);
	sa_changed(dataplane, sa, release_resize, old);
}

void dataplane_expire_sa(struct dataplane *dataplane, struct sa *sa)
{
	shared_store(sa->expired, true);
	sa_changed(dataplane, sa, NULL, NULL);
}

uint32_t dataplane_inner_mtu(const struct dataplane *dataplane, const struct sa *sa)
{
	return forward_route_sa(&dataplane->ports, dataplane->tables.fib, sa).inner_mtu;
}

enum sa_path_fault dataplane_path_fault(const struct dataplane *dataplane,
					const struct ip_address *local,
					const struct ip_address *remote)
{
	const struct port_table *ports = &dataplane->ports;
	const struct fib *fib = dataplane->tables.fib;

	if (fib && (ports->of_linux || ports->role_hops[PORT_WAN].kind != HOP_READY) &&
	    !ip_address_is_any(local) &&
	    fib_lookup(fib, local->version, local->bits, local->bits)->kind != HOP_HOST)
		return PATH_NO_LOCAL_ADDRESS;
	if (remote->version != local->version)
		return PATH_OK;
	const struct next_hop *hop =
		forward_outer_hop(ports, fib, local->version, local->bits, remote->bits);

	if (!hop_is_port(hop))
		return PATH_NO_ROUTE;
	return ports->items[hop->port]->link_up ? PATH_OK : PATH_NO_LINK;
}

uint64_t dataplane_paths_version(const struct dataplane *dataplane)
{
	uint64_t version = fib_changes(dataplane->tables.fib);

	for (unsigned i = 0; i < dataplane->ports.count; i++)
		version = version << 1 | dataplane->ports.items[i]->link_up;
	return version;
}
