#include "ipsec/selector.h"

#include <stdio.h>

#define END_TEXT_MAX 68

struct selector selector_between(const struct ip_prefix *local, const struct ip_prefix *remote)
{
	return (struct selector){
		.local = ip_bits_mask(local->address.bits, local->length),
		.remote = ip_bits_mask(remote->address.bits, remote->length),
		.local_ports = PORTS_ANY,
		.remote_ports = PORTS_ANY,
		.local_length = local->length,
		.remote_length = remote->length,
		.version = local->address.version,
	};
}

static bool range_covers(struct port_range wide, struct port_range narrow)
{
	return wide.first <= narrow.first && wide.last >= narrow.last;
}

bool selector_covers(const struct selector *wide, const struct selector *narrow)
{
	return wide->version == narrow->version && wide->local_length <= narrow->local_length &&
	       wide->remote_length <= narrow->remote_length &&
	       ip_bits_equal(ip_bits_mask(narrow->remote, wide->remote_length), wide->remote) &&
	       ip_bits_equal(ip_bits_mask(narrow->local, wide->local_length), wide->local) &&
	       (wide->protocol ? wide->protocol == narrow->protocol
			       : !selector_is_icmp(narrow) || !selector_names_ports(wide)) &&
	       range_covers(wide->local_ports, narrow->local_ports) &&
	       range_covers(wide->remote_ports, narrow->remote_ports);
}

static void format_end(struct ip_address address, uint8_t length, struct port_range ports,
		       char text[END_TEXT_MAX])
{
	size_t used = strlen(ip_address_format(&address, text));

	used += snprintf(text + used, END_TEXT_MAX - used, "/%u", length);
	if (ports.first == ports.last)
		snprintf(text + used, END_TEXT_MAX - used, " port %u", ports.first);
	else if (!range_covers(ports, PORTS_ANY))
		snprintf(text + used, END_TEXT_MAX - used, " port %u-%u", ports.first, ports.last);
}

static void format_icmp(struct port_range range, char *text, size_t size)
{
	unsigned first = range.first >> 8, last = range.last >> 8;
	unsigned first_code = range.first & 0xff, last_code = range.last & 0xff;
	bool every_code = !first_code && last_code == 0xff;

	if (every_code && first == last)
		snprintf(text, size, " type %u", first);
	else if (every_code)
		snprintf(text, size, " type %u-%u", first, last);
	else if (range.first == range.last)
		snprintf(text, size, " type %u code %u", first, first_code);
	else
		snprintf(text, size, " type %u code %u to type %u code %u", first, first_code, last,
			 last_code);
}

const char *selector_format(const struct selector *selector, char text[SELECTOR_TEXT_MAX])
{
	char local[END_TEXT_MAX], remote[END_TEXT_MAX];

	format_end((struct ip_address){selector->local, selector->version}, selector->local_length,
		   selector_is_icmp(selector) ? PORTS_ANY : selector->local_ports, local);
	format_end((struct ip_address){selector->remote, selector->version},
		   selector->remote_length, selector->remote_ports, remote);
	int used = snprintf(text, SELECTOR_TEXT_MAX, "%s <-> %s", local, remote);

	if (selector->protocol)
		used += snprintf(text + used, SELECTOR_TEXT_MAX - used, " protocol %u",
				 selector->protocol);
	if (selector_is_icmp(selector) && selector_names_ports(selector))
		format_icmp(selector->local_ports, text + used, SELECTOR_TEXT_MAX - used);
	return text;
}
