/* A match's icmp_type and icmp_code (RFC 4301 4.4.1.1). */
#include <netinet/in.h>

#include "ctrl/config/sections.h"

#define NONE (-1)
#define UNREACHABLE 0 /* its index below */

static const struct icmp_name {
	const char *name;
	int16_t icmp, icmpv6;
	bool is_code; /* of destination-unreachable */
} names[] = {
	{"destination-unreachable", 3, 1},
	{"packet-too-big", NONE, 2},
	{"time-exceeded", 11, 3},
	{"parameter-problem", 12, 4},
	{"echo-request", 8, 128},
	{"echo-reply", 0, 129},
	{"router-solicitation", 10, 133},
	{"router-advertisement", 9, 134},
	{"neighbor-solicitation", NONE, 135},
	{"neighbor-advertisement", NONE, 136},
	{"redirect", 5, 137},
	{"timestamp-request", 13, NONE},
	{"timestamp-reply", 14, NONE},
	{"net-unreachable", 0, 0, true},
	{"host-unreachable", 1, 3, true},
	{"protocol-unreachable", 2, NONE, true},
	{"port-unreachable", 3, 4, true},
	{"fragmentation-needed", 4, NONE, true},
	{"admin-prohibited", 13, 1, true},
};

static bool parse(const char *text, bool is_code, struct port_range *range)
{
	for (unsigned i = 0; i < COUNT_OF(names); i++)
		if (names[i].is_code == is_code && !strcasecmp(text, names[i].name)) {
			*range = (struct port_range){ICMP_NAMED + i, ICMP_NAMED + i};
			return true;
		}
	return parse_range(text, UINT8_MAX, range);
}

bool parse_icmp_type(const char *text, struct port_range *range)
{
	return parse(text, false, range);
}

bool parse_icmp_code(const char *text, struct port_range *range)
{
	return parse(text, true, range);
}

const char *icmp_name(unsigned value)
{
	return names[value - ICMP_NAMED].name;
}

static int number_in(unsigned protocol, unsigned value)
{
	if (value < ICMP_NAMED)
		return value;
	return protocol == IPPROTO_ICMP ? names[value - ICMP_NAMED].icmp
					: names[value - ICMP_NAMED].icmpv6;
}

/* The one protocol that the match names, or 0 if it means both. */
static unsigned only_protocol(struct reader *reader, unsigned line,
			      const struct config_match *match)
{
	bool icmp = false, icmpv6 = false;

	for (uint32_t i = 0; i < match->protocols.count; i++) {
		struct port_range range = match->protocols.items[i];

		if (range.first != range.last || !protocol_is_icmp(range.first))
			reader_fail(reader, line,
				    "icmp_type goes only with protocol icmp or icmpv6; give the "
				    "others a rule of their own");
		*(range.first == IPPROTO_ICMP ? &icmp : &icmpv6) = true;
	}
	return icmp == icmpv6 ? 0 : icmp ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

static void check_values(struct reader *reader, unsigned line, struct config_ranges values,
			 unsigned protocol)
{
	for (uint32_t i = 0; i < values.count; i++) {
		unsigned value = values.items[i].first;

		if (!protocol && value < ICMP_NAMED)
			reader_fail(reader, line,
				    "ICMP and ICMPv6 number their types and codes differently; "
				    "use names, or give one protocol, icmp or icmpv6");
		if (protocol && number_in(protocol, value) == NONE)
			reader_fail(reader, line, "%s has no %s",
				    protocol == IPPROTO_ICMP ? "icmp" : "icmpv6", icmp_name(value));
	}
}

static bool is_unreachable_alone(struct config_ranges types, unsigned protocol)
{
	struct port_range type = types.items[0];

	return types.count == 1 && type.first == type.last &&
	       number_in(protocol, type.first) == number_in(protocol, ICMP_NAMED + UNREACHABLE);
}

void check_icmp_match(struct reader *reader, unsigned line, const struct config_match *match)
{
	if (!match->icmp_types.count && match->icmp_codes.count)
		reader_fail(reader, line, "icmp_code needs an icmp_type");
	if (!match->icmp_types.count)
		return;
	if (match->local_ports.count || match->remote_ports.count)
		reader_fail(reader, line, "ICMP has no ports; give them a rule of their own");
	unsigned protocol = only_protocol(reader, line, match);

	check_values(reader, line, match->icmp_types, protocol);
	check_values(reader, line, match->icmp_codes, protocol);
	for (uint32_t i = 0; i < match->icmp_codes.count; i++)
		if (match->icmp_codes.items[i].first >= ICMP_NAMED &&
		    !is_unreachable_alone(match->icmp_types, protocol))
			reader_fail(reader, line,
				    "%s is a code of icmp_type destination-unreachable alone",
				    icmp_name(match->icmp_codes.items[i].first));
}

/* The values as rising ranges that do not touch, so at most 128. Returns how many. */
static unsigned list_runs(struct config_ranges values, unsigned protocol, struct port_range *runs)
{
	bool named[UINT8_MAX + 1] = {false};
	unsigned count = 0;

	for (uint32_t i = 0; i < values.count; i++) {
		int first = number_in(protocol, values.items[i].first);

		if (first != NONE)
			memset(named + first, true,
			       values.items[i].last - values.items[i].first + 1);
	}
	for (unsigned value = 0; value <= UINT8_MAX; value++) {
		if (named[value] && (!value || !named[value - 1]))
			runs[count++].first = value;
		if (named[value])
			runs[count - 1].last = value;
	}
	return count;
}

struct config_ranges icmp_ranges(struct reader *reader, const struct config_match *match,
				 unsigned protocol)
{
	struct port_range types[128], codes[128];
	unsigned type_runs = list_runs(match->icmp_types, protocol, types);
	unsigned code_runs = list_runs(match->icmp_codes, protocol, codes), room = 0;

	for (unsigned i = 0; i < type_runs; i++)
		room += match->icmp_codes.count ? (types[i].last - types[i].first + 1) * code_runs
						: 1;
	struct config_ranges ranges = {reader_scratch(reader, room, sizeof(*ranges.items))};

	for (const struct port_range *run = types; run < types + type_runs; run++) {
		if (!match->icmp_codes.count)
			ranges.items[ranges.count++] =
				(struct port_range){run->first << 8, run->last << 8 | UINT8_MAX};
		for (unsigned type = run->first; type <= run->last; type++)
			for (unsigned i = 0; i < code_runs; i++)
				ranges.items[ranges.count++] = (struct port_range){
					type << 8 | codes[i].first, type << 8 | codes[i].last};
	}
	return ranges;
}
