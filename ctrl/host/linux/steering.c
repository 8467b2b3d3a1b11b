/* Which rules and routes lead Linux's packets into the TUN. Each route has a guard behind it. */
#include "ctrl/host/linux/private.h"

#include "dataplane/ports/linux/sockets.h"

enum {
	PRIORITY_PAST = 48, /* what stays in clear jumps from here to the end */
	PRIORITY_MARKED,
	PRIORITY_LOCAL,
	PRIORITY_HAS_SOURCE,
	PRIORITY_SOURCES,
	PRIORITY_END,
	PRIORITY_OUTER = 32765, /* just before the main table's */
};

#define METRIC_TUN 1
#define METRIC_BEHIND_TUN 2

struct plan {
	const struct survey *survey;
	uint32_t tun;
	rule_list present, rules;
	own_route_list routes;
	uint32_t next_table;
};

static void add_route(struct plan *plan, uint32_t table, struct ip_prefix prefix,
		      struct ip_address source)
{
	*list_add(&plan->routes) =
		(struct own_route){prefix, table, METRIC_TUN, plan->tun, .source = source};
	*list_add(&plan->routes) = (struct own_route){prefix, table, METRIC_BEHIND_TUN};
}

/* A network keeps its table, through reloads and restarts, so that its traffic never misses it. */
static uint32_t table_for(struct plan *plan, const struct ip_prefix *local)
{
	const struct rule *present = plan->present.items, *end = present + plan->present.count;

	for (const struct rule *rule = present; rule < end; rule++)
		if (rule->priority == PRIORITY_LOCAL && !prefix_order(&rule->source, local))
			return rule->table;
	for (const struct rule *rule = present; rule < end; rule++)
		plan->next_table = RTE_MAX(plan->next_table, rule->table + 1);
	return plan->next_table++;
}

static struct ip_address address_in(const struct survey *survey, const struct ip_prefix *local)
{
	for (uint32_t i = 0; i < survey->addresses.count; i++)
		if (prefix_holds(local, &survey->addresses.items[i]))
			return survey->addresses.items[i];
	return (struct ip_address){};
}

static void add_local_network(struct plan *plan, const struct claim *first, const struct claim *end)
{
	struct ip_address source = address_in(plan->survey, &first->local);
	uint32_t table = table_for(plan, &first->local);

	*list_add(&plan->rules) = (struct rule){PRIORITY_LOCAL, first->local, .table = table};
	for (const struct claim *claim = first; claim < end; claim++) {
		add_route(plan, table, claim->remote, (struct ip_address){});
		if (claim->gives_source && source.version && claim->local.length)
			add_route(plan, TABLE_SOURCES, claim->remote, source);
	}
}

/* TABLE_SOURCES is for lookups that have no source yet, which IPv6's rules cannot name. */
static void add_common(struct plan *plan, unsigned version)
{
	const struct ip_prefix all = {{.version = version}};
	const struct rule rules[] = {
		{PRIORITY_END, all},
		{PRIORITY_PAST, all, OUTER_MARK, .target = PRIORITY_END},
		{PRIORITY_PAST, all, BYPASS_MARK, .target = PRIORITY_END},
		{PRIORITY_MARKED, all, REROUTE_MARK, TABLE_MARKED},
		{PRIORITY_OUTER, all, OUTER_MARK, TABLE_OUTER},
	};

	for (unsigned i = 0; i < RTE_DIM(rules); i++)
		*list_add(&plan->rules) = rules[i];
	for (unsigned half = 0; version == 6 && half < 2; half++)
		*list_add(&plan->rules) = (struct rule){
			PRIORITY_HAS_SOURCE, {{{{half << 7}}, 6}, 1}, .target = PRIORITY_END};
	*list_add(&plan->rules) = (struct rule){
		PRIORITY_SOURCES, {all.address, version == 4 ? 32 : 0}, .table = TABLE_SOURCES};
	if (version == 4 || settings_has_ipv6(POLICY_LINK_NAME))
		add_route(plan, TABLE_MARKED, all, (struct ip_address){});
}

static void make_plan(struct plan *plan, const claim_list *claims)
{
	add_common(plan, 4);
	add_common(plan, 6);
	for (const struct claim *first = claims->items, *end; first < claims->items + claims->count;
	     first = end) {
		end = claims_next_local(claims, first);
		add_local_network(plan, first, end);
	}
	for (uint32_t i = 0; i < plan->survey->outer_routes.count; i++)
		*list_add(&plan->routes) = plan->survey->outer_routes.items[i];
}

/*
 * Even a loose rp_filter is strict on an interface with no address. This is the dummy address of
 * RFC 7600, with a scope that keeps it from being chosen as a source.
 */
static void give_address(struct own_routes *own)
{
	struct ifaddrmsg header = {AF_INET, 32, .ifa_scope = RT_SCOPE_HOST, own->policy_link};

	netlink_put_address(netlink_begin(&own->netlink, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL,
					  &header, sizeof(header)),
			    IFA_LOCAL, &(struct ip_address){{{192, 0, 0, 8}}, 4});
	netlink_ask(&own->netlink, NULL, NULL);
}

static bool route(struct own_routes *own, const struct config *config, const struct survey *survey,
		  const claim_list *claims, bool again, char error[CONFIG_ERROR_MAX])
{
	struct plan plan = {survey, own->policy_link, rules_read(&own->netlink),
			    .next_table = TABLE_FIRST_LOCAL};

	make_plan(&plan, claims);
	give_address(own);
	/* Linux drops these without a word, when their interface or their source goes. */
	for (uint32_t i = 0; i < own->list.count; i++)
		own->list.items[i].refused |= own->list.items[i].table == TABLE_OUTER ||
					      own->list.items[i].source.version;
	int fault = rules_change(&own->netlink, RTM_NEWRULE, &plan.rules, &plan.present);
	bool done = own_routes_apply(own, config, plan.routes, again, error);

	fault = fault ?: rules_change(&own->netlink, RTM_DELRULE, &plan.present, &plan.rules);
	free(plan.present.items);
	free(plan.rules.items);
	return fault ? fail(error, "Linux refuses a routing rule: %s", strerror(fault)) : done;
}

bool steering_apply(struct own_routes *own, struct firewall *firewall, const struct port *sockets,
		    const struct config *config, bool rules_again, bool routes_again,
		    char error[CONFIG_ERROR_MAX])
{
	struct survey survey = survey_take(&own->netlink, firewall, config);
	claim_list claims = claims_find(config, &survey, false);
	bool done = firewall_load(firewall, filter_write(firewall, config, &survey, &claims),
				  filter_write_ike_ports(sockets), rules_again, error) &&
		    route(own, config, &survey, &claims, routes_again, error);

	free(claims.items);
	survey_free(&survey);
	return done;
}
