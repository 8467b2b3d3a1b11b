/* Values that jansson has no constructor for. Each function returns a new reference. */
#pragma once

#include <jansson.h>

#include "ipsec/selector.h"

/* The value on one line, with its newline, for free(). It takes the reference. */
char *json_line(json_t *value);

/* Past 2^63, where jansson's integers end, it is a stand-in that json_line() writes exactly. */
json_t *count_json(uint64_t count);
uint64_t count_of(const json_t *count);
/* Null for NULL. Text that is not UTF-8, such as a file's name, keeps only its ASCII. */
json_t *text_json(const char *text);
/* Null for version 0. */
json_t *address_json(const struct ip_address *address);
json_t *mac_json(const uint8_t mac[6]);
/* Such as "0x00001001". */
json_t *spi_json(uint32_t spi);
/* Its source and destination as in a packet of that direction. Null for version 0. */
json_t *flow_json(const struct flow *flow, enum direction direction);
