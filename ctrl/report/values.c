#include "ctrl/report/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ctrl/util/log.h"

/* The stand-in is a string of a NUL and the digits. No other string holds a NUL. */
#define STAND_IN "\"\\u0000"

json_t *count_json(uint64_t count)
{
	char text[24] = "";

	if (count <= INT64_MAX)
		return json_integer(count);
	return json_stringn(text, 1 + snprintf(text + 1, sizeof(text) - 1, "%" PRIu64, count));
}

uint64_t count_of(const json_t *count)
{
	return json_string_length(count) ? strtoull(json_string_value(count) + 1, NULL, 10)
					 : (uint64_t)json_integer_value(count);
}

char *json_line(json_t *value)
{
	char *text =
		must(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12)));
	char *line = must(malloc(strlen(text) + 2)), *end = line;
	const char *rest = text;

	for (const char *mark; (mark = strstr(rest, STAND_IN));) {
		const char *digits = mark + strlen(STAND_IN), *quote = strchrnul(digits, '"');

		end = mempcpy(mempcpy(end, rest, mark - rest), digits, quote - digits);
		rest = quote + 1;
	}
	stpcpy(stpcpy(end, rest), "\n");
	free(text);
	json_decref(value);
	return line;
}

json_t *text_json(const char *text)
{
	if (!text)
		return json_null();
	json_t *value = json_string(text);

	if (value)
		return value;
	char *ascii = must(strdup(text));

	for (char *c = ascii; *c; c++)
		if (!isascii(*c))
			*c = '?';
	value = json_string(ascii);
	free(ascii);
	return value;
}

json_t *address_json(const struct ip_address *address)
{
	char text[IP_ADDRESS_TEXT_MAX];

	return address->version ? json_string(ip_address_format(address, text)) : json_null();
}

json_t *mac_json(const uint8_t mac[6])
{
	return json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
			    mac[5]);
}

json_t *spi_json(uint32_t spi)
{
	return json_sprintf("0x%08x", spi);
}

json_t *flow_json(const struct flow *flow, enum direction direction)
{
	if (!flow->version)
		return json_null();
	const struct ip_address ends[DIRECTIONS] = {{flow->local, flow->version},
						    {flow->remote, flow->version}};
	const uint16_t ports[DIRECTIONS] = {flow->local_port, flow->remote_port};
	unsigned from = direction == INBOUND, to = !from;
	json_t *object = json_pack("{so so si}", "source", address_json(&ends[from]), "destination",
				   address_json(&ends[to]), "protocol", flow->protocol);

	if (flow->ports == FLOW_PORTS_KNOWN)
		json_object_update_new(object, json_pack("{si si}", "source_port", ports[from],
							 "destination_port", ports[to]));
	return object;
}
