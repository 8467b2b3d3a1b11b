/* The control thread's changes. Each publishes something new and retires what it replaces. */
#include "dataplane/net/icmp.h"
#include "dataplane/qos/scheduler.h"
#include "dataplane/runtime/state.h"
#include "memory/lines.h"

#define TUNNEL_SLOTS (1u << TUNNEL_SLOT_BITS)

/* release may speak of the old value, as old. */
#define REPLACE(dataplane, field, value, release)          \
	do {                                               \
		void *old = (void *)(field);               \
		shared_publish(field, value);              \
		dataplane_retire(dataplane, release, old); \
	} while (0)

static void release_nothing(void *embedded)
{
	(void)embedded;
}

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
	free((void *)((struct tunnel *)tunnel)->outbound);
	lines_give_back(tunnel, sizeof(struct tunnel));
}

void dataplane_init_tables(struct dataplane *dataplane)
{
	dataplane->deferred_end = dataplane->unfenced = &dataplane->deferred;
	dataplane->tables.tunnels = or_abort(calloc(TUNNEL_SLOTS, sizeof(struct tunnel *)));
	dataplane->tables.sas = or_abort(sa_index_create(NULL));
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

void dataplane_set_qos(struct dataplane *dataplane, struct qos *qos)
{
	REPLACE(dataplane, dataplane->tables.qos, qos, release_qos);
}

const struct trace *dataplane_trace(struct dataplane *dataplane, uint32_t count)
{
	struct trace *trace = NULL;

	if (count) {
		count = RTE_MIN(count, (uint32_t)TRACE_PACKETS_MAX);
		trace = or_abort(calloc(1, sizeof(*trace) + count * sizeof(*trace->records)));
		trace->wanted = count;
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
	tunnel->settings.df = settings->df;
	for (uint32_t i = 0; tunnel->outbound && i < tunnel->outbound->count; i++)
		shared_store(tunnel->outbound->items[i]->df, settings->df);
	shared_store(tunnel->settings.acquires, settings->acquires);
	dataplane_advance_epoch(dataplane);
}

void dataplane_remove_tunnel(struct dataplane *dataplane, struct tunnel *tunnel)
{
	REPLACE(dataplane, dataplane->tables.tunnels[tunnel->id % TUNNEL_SLOTS], NULL,
		release_tunnel);
}

/* The tunnel's SAs without this one, or with it in front. */
static void relist(struct dataplane *dataplane, struct sa *sa, bool listed)
{
	const struct sa_list *before = sa->tunnel->outbound;
	uint32_t count = before ? before->count : 0;
	struct sa_list *list = or_abort(malloc(sizeof(*list) + (count + 1) * sizeof(sa)));

	list->count = 0;
	if (listed)
		list->items[list->count++] = sa;
	for (uint32_t i = 0; i < count; i++)
		if (before->items[i] != sa)
			list->items[list->count++] = before->items[i];
	REPLACE(dataplane, sa->tunnel->outbound, list, free);
}

void dataplane_add_sa(struct dataplane *dataplane, struct sa *sa)
{
	struct tables *tables = &dataplane->tables;

	if (sa->direction == OUTBOUND) {
		shared_store(sa->df, sa->tunnel->settings.df);
		relist(dataplane, sa, true);
	} else if (!sa_index_add(tables->sas, sa)) {
		struct sa_index *larger = or_abort(sa_index_create(tables->sas));

		sa_index_add(larger, sa);
		REPLACE(dataplane, tables->sas, larger, free);
	}
}

void dataplane_remove_sa(struct dataplane *dataplane, struct sa *sa)
{
	if (sa->direction == OUTBOUND)
		relist(dataplane, sa, false);
	else
		sa_index_remove(dataplane->tables.sas, sa);
}

void dataplane_move_sa(struct dataplane *dataplane, struct sa *sa, const struct endpoints *ends)
{
	REPLACE(dataplane, sa->path, or_abort(sa_path_create(ends)),
		sa_embeds(sa, old) ? release_nothing : free);
}

void dataplane_set_sa_selectors(struct dataplane *dataplane, struct sa *sa,
				const struct selector_list *selectors)
{
	REPLACE(dataplane, sa->selectors, or_abort(sa_selectors_create(selectors)),
		sa_embeds(sa, old) ? release_nothing : free);
}

static void release_resize(void *resize)
{
	sa_resize_destroy(resize);
}

void dataplane_resize_window(struct dataplane *dataplane, struct sa *sa, uint32_t size)
{
	REPLACE(dataplane, sa->resize, or_abort(sa_resize_create(sa, size)), release_resize);
	shared_publish(sa->has_extras, true);
}

void dataplane_expire_sa(struct dataplane *dataplane, struct sa *sa)
{
	shared_store(sa->expired, true);
	dataplane_advance_epoch(dataplane);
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

	if (fib && ports->role_hops[PORT_WAN].kind != HOP_READY &&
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
