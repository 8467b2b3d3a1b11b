/*
 * Finds the rules that earlier ones hide, and refuses a file in which their traffic would then
 * leave in clear or by another tunnel.
 *
 * The dataplane's classifier is asked who takes one corner of a selector. Nearly always that is the
 * selector itself. If it is a narrower rule, the selector is halved, and each half asked about.
 */
#include <sys/param.h>

#include "ctrl/config/sections.h"
#include "ipsec/lookup/classifier.h"

#define STEPS_MAX 1000000000 /* a few seconds' work, in comparisons of two selectors */
#define STEPS_TO_LOOK_UP 10
#define STEPS_TO_HALVE 250

struct rule {
	unsigned line;
	enum policy_action action;
	const struct config_tunnel *tunnel; /* where it leads, if anywhere */
	bool is_policy;
	bool routed; /* it comes last, and hides nothing */
	struct selector_list selectors;
};

struct entry {
	struct selector selector;
	const struct rule *rule;
};

struct index {
	struct classifier classifier;
	struct entry *entries;
	uint32_t count;
};

struct search {
	struct reader *reader;
	struct rule *rules; /* in the order in which a packet meets them */
	uint32_t rule_count;
	/* Rules that name a protocol or ports cannot hide one that does not. */
	struct index any_service, all;
	struct lookup members; /* the selectors of the rules that might be backups */
	const struct rule *backup, *primary;
	uint64_t steps;
};

/* What becomes of one selector's packets. */
struct fate {
	const struct rule *rule;
	const struct selector *selector;
	const struct entry *taker; /* of some of them; one that lets them out, if any does */
	bool whole;		   /* that one covers the selector */
	bool served;		   /* some go by an earlier rule that serves as well */
};

static bool names_service(const struct selector *selector)
{
	return selector->protocol || selector_names_ports(selector);
}

static bool only_receives(const struct config_tunnel *tunnel)
{
	const struct config_sa *sa = tunnel->esp.present ? tunnel->esp.sa : tunnel->ah.sa;

	return sa[INBOUND].spi && !sa[OUTBOUND].spi;
}

static const void **member_place(struct search *search, const struct selector *selector)
{
	return lookup_place(search->reader, &search->members, selector, SELECTOR_BYTES);
}

/* Whether the primary has no selector that the rule lacks. */
static bool is_backup(struct search *search, const struct rule *rule, const struct rule *primary)
{
	if (search->backup != rule) {
		for (uint32_t i = 0; i < rule->selectors.count; i++)
			*member_place(search, &rule->selectors.items[i]) = rule;
		search->backup = rule;
		search->primary = NULL;
	}
	for (uint32_t i = 0; search->primary != primary && i < primary->selectors.count; i++)
		if (*member_place(search, &primary->selectors.items[i]) != rule)
			return false;
	search->primary = primary;
	return true;
}

/* Whether the packets that the earlier rule takes from this one go where they should. */
static bool serves_as_well(struct search *search, const struct rule *rule,
			   const struct rule *earlier)
{
	if (!rule->tunnel || !earlier->tunnel)
		return false;
	/* Packets from a peer find their tunnel by its SPI. */
	return earlier->tunnel == rule->tunnel || only_receives(rule->tunnel) ||
	       is_backup(search, rule, earlier);
}

static const struct entry *taker_of_corner(struct search *search, const struct selector *part)
{
	const struct index *index = names_service(part) ? &search->all : &search->any_service;
	bool has_ports = selector_names_ports(part) || protocol_has_ports(part->protocol);
	struct flow corner = {
		.local = part->local,
		.remote = part->remote,
		.local_port = part->local_ports.first,
		.remote_port = part->remote_ports.first,
		.version = part->version,
		.protocol = part->protocol,
		.ports = has_ports ? FLOW_PORTS_KNOWN : FLOW_PORTS_NONE,
	};

	if (selector_is_icmp(part)) {
		corner.remote_port = corner.local_port;
		corner.ports = FLOW_PORTS_ICMP;
	}
	uint32_t found = classifier_find(&index->classifier, &corner);

	search->steps += STEPS_TO_LOOK_UP;
	return found < index->count ? &index->entries[found] : NULL;
}

static void halve_network(uint8_t *low_length, uint8_t *high_length, union ip_bits *high)
{
	high->bytes[*low_length / 8] |= 0x80 >> *low_length % 8;
	*high_length = ++*low_length;
}

static void halve_ports(struct port_range *low, struct port_range *high)
{
	low->last = (low->first + low->last) / 2;
	high->first = low->last + 1;
}

/* Both begin as one part, whose corner the taker has. False if it has all of the part. */
static bool halve(struct selector *low, struct selector *high, const struct selector *taker)
{
	if (taker->remote_length > low->remote_length)
		halve_network(&low->remote_length, &high->remote_length, &high->remote);
	else if (taker->local_length > low->local_length)
		halve_network(&low->local_length, &high->local_length, &high->local);
	else if (taker->remote_ports.last < low->remote_ports.last)
		halve_ports(&low->remote_ports, &high->remote_ports);
	else if (taker->local_ports.last < low->local_ports.last)
		halve_ports(&low->local_ports, &high->local_ports);
	else
		return false;
	return true;
}

/* Whether any packet of this part of the selector goes where its rule says. */
static bool is_reached(struct search *search, struct fate *fate, struct selector part)
{
	if (fate->whole || search->steps > STEPS_MAX)
		return false;
	const struct entry *taker = taker_of_corner(search, &part);
	struct selector high = part;

	if (!taker || taker->rule >= fate->rule)
		return true;
	fate->whole = selector_covers(&taker->selector, fate->selector);
	bool serves = serves_as_well(search, fate->rule, taker->rule);

	if (serves && fate->whole)
		return true;
	fate->served |= serves;
	if (!serves && (fate->whole || !fate->taker || fate->taker->rule->action == POLICY_DISCARD))
		fate->taker = taker;
	if (!halve(&part, &high, &taker->selector))
		return false;
	search->steps += STEPS_TO_HALVE;
	return is_reached(search, fate, high) || is_reached(search, fate, part);
}

/* The taker is NULL if the selector is not hidden, or if the search has taken too long. */
static struct fate fate_of(struct search *search, const struct rule *rule,
			   const struct selector *selector)
{
	struct fate fate = {rule, selector};

	if (is_reached(search, &fate, *selector) || (fate.served && !fate.whole) ||
	    search->steps > STEPS_MAX)
		fate.taker = NULL;
	return fate;
}

static const char *title_of(struct reader *reader, const struct rule *rule)
{
	const char *tunnel = rule->tunnel ? reader_title(reader, "tunnel", rule->tunnel->name) : "";

	if (!rule->is_policy)
		return tunnel;
	return reader_keep_text(reader, "the %s policy%s%s", config_action_name(rule->action),
				rule->tunnel ? " of " : "", tunnel);
}

static const char *cure_for(const struct fate *fate)
{
	const struct rule *rule = fate->rule, *taker = fate->taker->rule;

	if (rule->is_policy || (!taker->is_policy && !rule->routed))
		return "put it first";
	return "narrow that, or put a protect policy for this tunnel first";
}

static void refuse_diverted(struct reader *reader, const struct fate *fate)
{
	char text[SELECTOR_TEXT_MAX];

	if (!fate->taker || fate->taker->rule->action == POLICY_DISCARD)
		return;
	const struct rule *taker = fate->taker->rule;

	reader_fail(reader, fate->rule->line, "%s: %s would leave %s, since %s on %s%s; %s",
		    title_of(reader, fate->rule), selector_format(fate->selector, text),
		    taker->tunnel ? "by another tunnel" : "in clear", title_of(reader, taker),
		    reader_line(reader, taker->line),
		    fate->whole ? " takes it" : " and others take it", cure_for(fate));
}

/* Where local_ts is wider than a LAN, a rule for that LAN takes what there really is to take. */
static void check_lans(struct search *search, const struct rule *rule,
		       const struct selector *selector)
{
	const struct config *config = search->reader->config;

	for (const struct config_port *port = config->ports;
	     port < config->ports + config->port_count; port++)
		for (uint32_t i = 0; port->role == CONFIG_ROLE_LAN && i < port->addresses.count;
		     i++) {
			const struct ip_prefix *lan = &port->addresses.items[i];
			struct selector part = *selector;

			search->steps++;
			part.local = ip_bits_mask(lan->address.bits, lan->length);
			part.local_length = lan->length;
			if (lan->address.version != part.version ||
			    !selector_covers(selector, &part))
				continue;
			struct fate fate = fate_of(search, rule, &part);

			if (fate.taker && fate.whole &&
			    fate.taker->selector.remote_length < part.remote_length)
				refuse_diverted(search->reader, &fate);
		}
}

static void check_rule(struct search *search, const struct rule *rule)
{
	struct reader *reader = search->reader;
	const struct rule *taker = NULL;
	bool reached = false, in_clear = false;

	for (uint32_t i = 0; i < rule->selectors.count && search->steps <= STEPS_MAX; i++) {
		const struct selector *selector = &rule->selectors.items[i];

		/* Without a network of its own, a routed tunnel carries what routes say. */
		if (rule->routed && !selector->remote_length)
			continue;
		struct fate fate = fate_of(search, rule, selector);

		if (rule->tunnel) {
			refuse_diverted(reader, &fate);
			check_lans(search, rule, selector);
		}
		reached |= !fate.taker || fate.served;
		if (fate.taker && !in_clear) {
			taker = fate.taker->rule;
			in_clear = fate.whole && taker->action == POLICY_BYPASS;
		}
	}
	if (reached || !taker || search->steps > STEPS_MAX)
		return;
	if (in_clear && rule->action == POLICY_DISCARD)
		reader_refuse_live(reader, rule->line,
				   "the bypass policy on %s passes what this one should "
				   "discard; put this one first",
				   reader_line(reader, taker->line));
	else
		reader_warn(reader, rule->line, "%s is shadowed by %s on %s, and so never matches",
			    title_of(reader, rule), title_of(reader, taker),
			    reader_line(reader, taker->line));
}

/* Returns the rule at which the search took too long, or NULL. */
static const struct rule *check_rules(struct search *search, bool protecting)
{
	for (const struct rule *rule = search->rules; rule < search->rules + search->rule_count;
	     rule++) {
		if ((rule->action == POLICY_PROTECT) == protecting)
			check_rule(search, rule);
		if (search->steps > STEPS_MAX)
			return rule;
	}
	return NULL;
}

static void list_rules(struct search *search)
{
	const struct config *config = search->reader->config;
	bool routes = config_has_routes(config);
	struct rule *next = search->rules = reader_scratch(
		search->reader, config->policy_count + config->tunnel_count, sizeof(*next));

	for (uint32_t i = 0; i < config->policy_count; i++) {
		const struct config_policy *policy = &config->policies[i];
		bool protects = policy->action == POLICY_PROTECT;

		*next++ = (struct rule){policy->line, policy->action,
					protects ? &config->tunnels[policy->tunnel] : NULL,
					.is_policy = true, .selectors = policy->selectors};
	}
	for (int routed = 0; routed < 2; routed++)
		for (uint32_t i = 0; i < config->tunnel_count; i++) {
			const struct config_tunnel *tunnel = &config->tunnels[i];
			struct selector_list own = {tunnel->selectors.items,
						    tunnel->own_selector_count};

			if ((tunnel->interface && routes) == routed)
				*next++ = (struct rule){tunnel->line, POLICY_PROTECT, tunnel,
							.routed = routed, .selectors = own};
		}
	search->rule_count = next - search->rules;
}

static void fill_index(struct search *search, struct index *index, bool with_services)
{
	struct reader *reader = search->reader;

	index->entries = reader_scratch(reader, reader->selector_count + 1, sizeof(struct entry));
	for (const struct rule *rule = search->rules;
	     rule < search->rules + search->rule_count && !rule->routed; rule++)
		for (uint32_t i = 0; i < rule->selectors.count; i++) {
			const struct selector *selector = &rule->selectors.items[i];

			if (names_service(selector) && !with_services)
				continue;
			index->entries[index->count++] = (struct entry){*selector, rule};
		}
	if (!classifier_init(&index->classifier, &index->entries->selector, sizeof(struct entry),
			     index->count))
		reader_fail(reader, 1, "not enough memory to read the file");
}

static void search_rules(struct search *search)
{
	struct reader *reader = search->reader;
	const struct rule *last;

	list_rules(search);
	fill_index(search, &search->any_service, false);
	if (search->any_service.count < reader->selector_count)
		fill_index(search, &search->all, true);
	if ((last = check_rules(search, true)))
		reader_fail(reader, last->line,
			    "%s: the rules before it are too varied to show that its traffic "
			    "reaches it; merge their networks and ports into ranges",
			    title_of(reader, last));
	if ((last = check_rules(search, false)))
		reader_warn(reader, last->line,
			    "the rules are too varied to compare: the bypass and discard policies "
			    "from here on were not checked for being unreachable");
}

/* The classifiers are in no arena, so a refusal stops here on its way out. */
void check_shadowed_rules(struct reader *reader)
{
	struct search *search = reader_scratch(reader, 1, sizeof(*search));
	jmp_buf outer;

	search->reader = reader;
	memcpy(outer, reader->failed, sizeof(outer));
	if (!setjmp(reader->failed)) {
		search_rules(search);
		search->reader = NULL;
	}
	classifier_free(&search->any_service.classifier);
	classifier_free(&search->all.classifier);
	memcpy(reader->failed, outer, sizeof(outer));
	if (search->reader)
		longjmp(reader->failed, 1);
}
