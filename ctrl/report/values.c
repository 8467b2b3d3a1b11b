#include "ctrl/report/values.h"

#include <ctype.h>
#include <stdlib.h>

#include "ctrl/util/log.h"

json_t *count_json(uint64_t count)
{
	return count > INT64_MAX ? json_real(count) : json_integer(count);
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
