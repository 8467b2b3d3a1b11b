/* The packets that a rule names: addresses, protocols, ports and tunnels. */
#include <netinet/in.h>
#include <sys/param.h>

#include "ctrl/config/sections.h"

#define RANGES_MAX 65536

struct named_number {
	const char *name;
	uint16_t number;
};

/* Not from /etc/protocols and /etc/services, so that a file means the same on every machine. */
static const struct named_number protocol_names[] = {
	{"icmp", 1},	{"igmp", 2},   {"ipip", 4},	  {"tcp", 6},	    {"udp", 17},
	{"dccp", 33},	{"ipv6", 41},  {"gre", 47},	  {"esp", 50},	    {"ah", 51},
	{"icmpv6", 58}, {"icmp6", 58}, {"ipv6-icmp", 58}, {"ospf", 89},	    {"pim", 103},
	{"vrrp", 112},	{"l2tp", 115}, {"sctp", 132},	  {"udplite", 136}, {},
};

static const struct named_number port_names[] = {
	{"ftp", 21},	       {"ssh", 22},	{"telnet", 23},	  {"smtp", 25},	   {"dns", 53},
	{"domain", 53},	       {"bootps", 67},	{"bootpc", 68},	  {"tftp", 69},	   {"http", 80},
	{"ntp", 123},	       {"imap", 143},	{"snmp", 161},	  {"bgp", 179},	   {"ldap", 389},
	{"https", 443},	       {"smb", 445},	{"isakmp", 500},  {"syslog", 514}, {"ldaps", 636},
	{"imaps", 993},	       {"l2tp", 1701},	{"radius", 1812}, {"nfs", 2049},   {"rdp", 3389},
	{"ipsec-nat-t", 4500}, {"vxlan", 4789}, {"sip", 5060},	  {"sips", 5061},  {},
};

/* An empty list in a match means any, which is the opposite of what "[]" says. */
static void refuse_empty(struct reader *reader, const struct node *node)
{
	if (!node->count)
		reader_fail(reader, node->line, "%s has no value; leave it out to match any",
			    reader->key->name);
}

void read_match_networks(struct reader *reader, const struct node *node, void *field)
{
	refuse_empty(reader, node);
	read_networks(reader, node, field);
}

static bool parse_named_range(const char *text, const struct named_number *names, uint16_t max,
			      struct port_range *range)
{
	for (; names->name; names++)
		if (!strcasecmp(text, names->name)) {
			*range = (struct port_range){names->number, names->number};
			return true;
		}
	return parse_range(text, max, range);
}

static bool parse_protocol(const char *text, struct port_range *range)
{
	return parse_named_range(text, protocol_names, UINT8_MAX, range);
}

static bool parse_port(const char *text, struct port_range *range)
{
	return parse_named_range(text, port_names, UINT16_MAX, range);
}

static void read_ranges(struct reader *reader, const struct node *node,
			bool (*parse)(const char *, struct port_range *), const char *wanted,
			struct config_ranges *ranges)
{
	bool any = false;

	refuse_empty(reader, node);
	ranges->count = node_count(reader, node, RANGES_MAX);
	ranges->items = reader_keep(reader, ranges->count, sizeof(*ranges->items));
	for (uint32_t i = 0; i < ranges->count; i++) {
		const struct node *item = node_item(node, i);
		const char *text = node_text(reader, item);

		if (!strcasecmp(text, "any"))
			any = true;
		else if (!parse(text, &ranges->items[i]))
			reader_expected(reader, item, "%s", wanted);
	}
	if (any)
		ranges->count = 0;
}

void read_protocols(struct reader *reader, const struct node *node, void *field)
{
	static const char wanted[] =
		"a name such as tcp, udp or icmp, a number from 1 to 255, or any";
	struct config_ranges *ranges = field;

	read_ranges(reader, node, parse_protocol, wanted, ranges);
	for (uint32_t i = 0; i < ranges->count; i++)
		if (!ranges->items[i].first)
			reader_expected(reader, node, "%s", wanted);
}

void read_port_ranges(struct reader *reader, const struct node *node, void *field)
{
	read_ranges(reader, node, parse_port,
		    "a number up to 65535, a range such as 5060-5070, a name such as ssh, or any",
		    field);
}

void read_icmp_types(struct reader *reader, const struct node *node, void *field)
{
	read_ranges(reader, node, parse_icmp_type,
		    "a name such as echo-request, a number up to 255, a range, or any", field);
}

void read_icmp_codes(struct reader *reader, const struct node *node, void *field)
{
	read_ranges(reader, node, parse_icmp_code,
		    "a name such as port-unreachable, a number up to 255, a range, or any", field);
}

bool protocol_has_ports(unsigned protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
	       protocol == IPPROTO_UDPLITE || protocol == IPPROTO_DCCP;
}

/* Each protocol once, or only 0 for any. Returns how many. */
static unsigned list_protocols(struct reader *reader, unsigned line,
			       const struct config_match *match, uint8_t protocols[UINT8_MAX])
{
	bool names_ports = match->local_ports.count || match->remote_ports.count;
	unsigned count = 0;

	protocols[0] = 0;
	for (uint32_t i = 0; i < match->protocols.count; i++) {
		struct port_range range = match->protocols.items[i];

		for (unsigned protocol = range.first; protocol <= range.last; protocol++) {
			if (names_ports && !protocol_has_ports(protocol))
				reader_fail(reader, line,
					    "protocol %u has no ports; give it a rule of its own",
					    protocol);
			if (!memchr(protocols, protocol, count))
				protocols[count++] = protocol;
		}
	}
	return MAX(count, 1);
}

static struct config_prefixes of_version(struct reader *reader, struct config_prefixes all,
					 unsigned version)
{
	if (!all.count)
		all = every_network;
	struct config_prefixes some = {reader_scratch(reader, all.count, sizeof(*all.items))};

	for (uint32_t i = 0; i < all.count; i++)
		if (all.items[i].address.version == version)
			some.items[some.count++] = all.items[i];
	return some;
}

static struct port_range range_at(const struct config_ranges *ranges, uint32_t index)
{
	return ranges->count ? ranges->items[index] : PORTS_ANY;
}

struct services {
	struct config_ranges local_ports, remote_ports;
	unsigned protocol_count;
	uint8_t protocols[UINT8_MAX];
};

static void append_services(struct selector_list *list, struct selector selector,
			    const struct services *services)
{
	for (unsigned i = 0; i < services->protocol_count; i++)
		for (uint32_t j = 0; j < MAX(services->local_ports.count, 1); j++)
			for (uint32_t k = 0; k < MAX(services->remote_ports.count, 1); k++) {
				selector.protocol = services->protocols[i];
				selector.local_ports = range_at(&services->local_ports, j);
				selector.remote_ports = range_at(&services->remote_ports, k);
				list->items[list->count++] = selector;
			}
}

/* Each IP version has its own ICMP, whose types take the place of local ports. */
static void keep_own_icmp(struct reader *reader, const struct config_match *match, unsigned version,
			  struct services *services)
{
	unsigned protocol = version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	bool named = !services->protocols[0] ||
		     memchr(services->protocols, protocol, services->protocol_count);

	services->local_ports = icmp_ranges(reader, match, protocol);
	services->protocols[0] = protocol;
	services->protocol_count = named && services->local_ports.count;
}

struct selector_list match_expand(struct reader *reader, unsigned line,
				  const struct config_match *match)
{
	struct config_prefixes local[2], remote[2];
	struct services services[2];
	double pairs = 0, count = 0; /* five lists multiplied can pass 64 bits */

	check_icmp_match(reader, line, match);
	for (unsigned v = 0; v < 2; v++) {
		struct services *own = &services[v];

		*own = (struct services){match->local_ports, match->remote_ports};
		own->protocol_count = list_protocols(reader, line, match, own->protocols);
		if (match->icmp_types.count)
			keep_own_icmp(reader, match, v ? 6 : 4, own);
		local[v] = of_version(reader, match->local, v ? 6 : 4);
		remote[v] = of_version(reader, match->remote, v ? 6 : 4);
		pairs += (double)local[v].count * remote[v].count;
		count += (double)local[v].count * remote[v].count * own->protocol_count *
			 MAX(own->local_ports.count, 1) * MAX(own->remote_ports.count, 1);
	}
	if (pairs == 0)
		reader_fail(reader, line,
			    "one side is IPv4 and the other IPv6, so no packet can match");
	if (count == 0)
		reader_fail(reader, line,
			    "the ICMP of these addresses' IP version has no such message, so no "
			    "packet can match");
	if (count > CONFIG_SELECTORS_MAX - reader->selector_count)
		reader_fail(
			reader, line,
			"with its lists multiplied out, the file passes the limit of %d selectors",
			CONFIG_SELECTORS_MAX);
	struct selector_list list = {reader_keep(reader, count, sizeof(*list.items))};

	for (unsigned v = 0; v < 2; v++)
		for (uint32_t i = 0; i < local[v].count; i++)
			for (uint32_t j = 0; j < remote[v].count; j++)
				append_services(
					&list,
					selector_between(&local[v].items[i], &remote[v].items[j]),
					&services[v]);
	reader->selector_count += list.count;
	return list;
}

json_t *write_ranges(const struct value *value)
{
	const struct config_ranges *ranges = value->field;
	json_t *list = json_array();

	for (uint32_t i = 0; i < ranges->count; i++) {
		struct port_range range = ranges->items[i];

		json_array_append_new(list,
				      range.first == range.last
					      ? json_integer(range.first)
					      : json_sprintf("%u-%u", range.first, range.last));
	}
	return list;
}

json_t *write_icmp(const struct value *value)
{
	const struct config_ranges *ranges = value->field;
	json_t *list = write_ranges(value);

	for (uint32_t i = 0; i < ranges->count; i++)
		if (ranges->items[i].first >= ICMP_NAMED)
			json_array_set_new(list, i, json_string(icmp_name(ranges->items[i].first)));
	return list;
}

bool same_ranges(const struct value *a, const struct value *b)
{
	const struct config_ranges *x = a->field, *y = b->field;

	return x->count == y->count && !memcmp(x->items, y->items, x->count * sizeof(*x->items));
}

const struct config_tunnel *find_tunnel(struct reader *reader, const struct node *name)
{
	const struct config_tunnel *tunnel =
		lookup_find(&reader->tunnel_names, node_lower_case(reader, name), name->count);

	if (!tunnel)
		reader_fail(reader, name->line, "there is no such tunnel%s",
			    reader_quote(reader, name->text));
	return tunnel;
}
