/* The gateway's routing rules have its protocol, by which the next daemon knows them. */
#include "ctrl/host/linux/private.h"

#include <errno.h>
#include <linux/fib_rules.h>

static void read_rule(const struct nlmsghdr *message, void *context)
{
	const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[FRA_MAX + 1] = {};

	netlink_index_message(message, sizeof(*header), table, FRA_MAX);
	if (!own_routes_made_rule(message))
		return;
	*list_add((rule_list *)context) = (struct rule){
		netlink_number(table[FRA_PRIORITY]),
		{{netlink_address(table[FRA_SRC]).bits, header->family == AF_INET ? 4 : 6},
		 header->src_len},
		netlink_number(table[FRA_FWMARK]),
		netlink_number(table[FRA_TABLE]),
		netlink_number(table[FRA_GOTO]),
	};
}

rule_list rules_read(struct netlink *netlink)
{
	rule_list rules = {};

	netlink_dump(netlink, RTM_GETRULE, sizeof(struct fib_rule_hdr), read_rule, &rules);
	return rules;
}

static bool is_among(const struct rule *rule, const rule_list *rules)
{
	for (const struct rule *other = rules->items; other < rules->items + rules->count; other++)
		if (rule->table == other->table && rule->priority == other->priority &&
		    rule->mark == other->mark && rule->target == other->target &&
		    !prefix_order(&rule->source, &other->source))
			return true;
	return false;
}

static int change(struct netlink *netlink, uint16_t type, const struct rule *rule)
{
	struct fib_rule_hdr header = {.family = netlink_family(&rule->source.address),
				      .src_len = rule->source.length,
				      .action = rule->table    ? FR_ACT_TO_TBL
						: rule->target ? FR_ACT_GOTO
							       : FR_ACT_NOP};
	struct nlmsghdr *message = netlink_begin(
		netlink, type, type == RTM_NEWRULE ? NLM_F_CREATE : 0, &header, sizeof(header));

	mnl_attr_put_u8(message, FRA_PROTOCOL, ROUTE_PROTOCOL);
	mnl_attr_put_u32(message, FRA_PRIORITY, rule->priority);
	if (rule->source.length)
		netlink_put_address(message, FRA_SRC, &rule->source.address);
	if (rule->mark)
		mnl_attr_put_u32(message, FRA_FWMARK, rule->mark);
	if (rule->table || rule->target)
		mnl_attr_put_u32(message, rule->table ? FRA_TABLE : FRA_GOTO,
				 rule->table ?: rule->target);
	return netlink_ask(netlink, NULL, NULL);
}

int rules_change(struct netlink *netlink, uint16_t type, const rule_list *rules,
		 const rule_list *others)
{
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		int fault = is_among(rule, others) ? 0 : change(netlink, type, rule);

		if (fault && fault != EAFNOSUPPORT)
			return fault;
	}
	return 0;
}
