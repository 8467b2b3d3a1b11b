#include "ctrl/report/describe.h"

#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/report/health.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "dataplane/core/clock.h"

static json_t *number_or_null(uint64_t number)
{
	return number ? count_json(number) : json_null();
}

static json_t *seconds_since(uint64_t then)
{
	int64_t span = clock_now() - then;

	return then ? json_real(span > 0 ? (double)span / SECOND : 0) : json_null();
}

static json_t *selector_json(const struct selector *selector)
{
	char text[SELECTOR_TEXT_MAX];

	return json_string(selector_format(selector, text));
}

static json_t *selectors_json(const struct selector *selectors, uint32_t count)
{
	json_t *list = json_array();

	for (uint32_t i = 0; i < count; i++)
		json_array_append_new(list, selector_json(&selectors[i]));
	return list;
}

static json_t *protocol_json(const struct sa_protocol *protocol, const struct crypto_suite *suite,
			     bool has_cipher)
{
	if (!protocol->key)
		return json_null();
	json_t *proposal = json_sprintf("%s%s%s%s", has_cipher ? suite->cipher->keyword : "",
					has_cipher && suite->integrity ? "-" : "",
					suite->integrity ? suite->integrity->keyword : "",
					suite->esn ? "-esn" : "");

	return json_pack("{so so}", "spi", spi_json(protocol->spi), "proposal", proposal);
}

static json_t *lifetime_json(const struct lifetime *lifetime)
{
	return json_pack("{so so so}", "seconds", number_or_null(lifetime->seconds), "bytes",
			 number_or_null(lifetime->bytes), "packets",
			 number_or_null(lifetime->packets));
}

static const char *sa_state(const struct gateway_sa *sa)
{
	if (sa->hard_reached)
		return "expired";
	return sa->soft_reached ? "ageing" : "live";
}

static json_t *describe_sa(const struct gateway_sa *held)
{
	const struct sa *sa = held->sa;
	const struct endpoints *ends = &sa->path->ends;
	json_t *object = json_pack(
		"{ss ss so so so sb so so so so so}", "direction", direction_names[sa->direction],
		"state", sa_state(held), "spi", spi_json(sa_outer_spi(sa)), "esp",
		protocol_json(&sa->esp, &sa->esp_suite, true), "ah",
		protocol_json(&sa->ah, &sa->ah_suite, false), "compress", sa->cpi != 0, "local",
		address_json(&ends->local), "remote", address_json(&ends->remote), "local_port",
		number_or_null(ends->local_port), "remote_port", number_or_null(ends->remote_port),
		"selectors", selectors_json(sa->selectors->items, sa->selectors->count));

	json_object_update_new(
		object,
		json_pack("{so so so so so so so so}", "sequence", count_json(sa_position(sa)),
			  "packets", count_json(held->earlier_packets + shared_load(sa->packets)),
			  "bytes", count_json(held->earlier_bytes + shared_load(sa->bytes)),
			  "drops", drops_json(sa->drops, TUNNEL_DROP_REASONS), "age_s",
			  json_real((double)gateway_sa_age(held) / SECOND), "idle_s",
			  seconds_since(shared_load(sa->last_used)), "soft_lifetime",
			  lifetime_json(&held->soft), "hard_lifetime", lifetime_json(&held->hard)));
	if (sa->direction == INBOUND)
		json_object_set_new(object, "replay_window",
				    json_integer(sa->resize ? sa->resize->size : sa->window.size));
	return object;
}

static void add_traffic(json_t *object, const struct gateway_tunnel *tunnel)
{
	struct traffic_counts counts = gateway_tunnel_counts(tunnel);
	const struct gateway_sa *sa;
	json_t *sas = json_array();

	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		json_object_set_new(object, direction_names[direction],
				    json_pack("{so so}", "packets",
					      count_json(counts.packets[direction]), "bytes",
					      count_json(counts.bytes[direction])));
		LIST_FOREACH(sa, &tunnel->sas, link)
			if (sa->sa->direction == direction)
				json_array_append_new(sas, describe_sa(sa));
	}
	json_object_set_new(object, "drops", drops_json(counts.drops, TUNNEL_DROP_REASONS));
	json_object_set_new(object, "sas", sas);
	describe_health(tunnel, &counts.path, object);
}

/* The one that the peer agreed to, which need not be the one that was asked for. */
static const char *mode_of(const struct gateway_tunnel *tunnel)
{
	const struct gateway_sa *sa = gateway_outbound_sa(tunnel);

	return (sa ? sa->sa->mode : tunnel->config->mode) == MODE_TUNNEL ? "tunnel" : "transport";
}

json_t *describe_tunnel(const struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	const struct config_tunnel *config = tunnel->config;
	const struct gateway_sa *sending = gateway_outbound_sa(tunnel);
	json_t *remote = config->remote_name ? text_json(config->remote_name)
					     : address_json(&config->remote);
	json_t *object = json_pack(
		"{so ss ss so so so so so}", "name", text_json(config->name), "keying",
		config->ike ? "ike" : "manual", "mode", mode_of(tunnel), "local",
		address_json(sending && ip_address_is_any(&config->local)
				     ? &sending->sa->path->ends.local
				     : &config->local),
		"remote", remote, "interface", text_json(config->interface), "mtu",
		number_or_null(sending ? dataplane_inner_mtu(gateway->dataplane, sending->sa) : 0),
		"path_mtu", number_or_null(tunnel->tunnel->settings.path_mtu));

	json_object_set_new(object, "selectors",
			    selectors_json(config->selectors.items, config->selectors.count));
	add_traffic(object, tunnel);
	json_object_update_new(object, tunnel_status(gateway, tunnel));
	return object;
}

json_t *tunnel_name_json(const struct gateway *gateway, uint32_t id)
{
	const struct gateway_tunnel *tunnel = gateway_tunnel_by_id(gateway, id);

	return text_json(tunnel ? tunnel->config->name : NULL);
}

json_t *describe_rule(const struct gateway *gateway, uint32_t index)
{
	const struct policy *policy = gateway->policy;
	const struct policy_rule *rule = &policy->rules[index];
	struct config_place place = config_place(gateway->config, rule->line);

	return json_pack(
		"{ss so so so so}", "action", config_action_name(rule->action), "selector",
		policy_is_default(policy, rule) ? json_null() : selector_json(&rule->selector),
		"tunnel", tunnel_name_json(gateway, rule->tunnel ? rule->tunnel->id : NO_TUNNEL),
		"line", number_or_null(place.line), "file",
		text_json(rule->line ? place.path : NULL));
}

json_t *describe_port(const struct gateway *gateway, unsigned index)
{
	const struct port *port = gateway->ports[index];
	const struct config_port *config = port->of_linux
						   ? &(struct config_port){port->name, "linux"}
						   : &gateway->config->ports[index];

	return json_pack("{so ss so so so so si so sb so so so so so}", "name",
			 text_json(config->name), "role",
			 port->lan_half		  ? "both"
			 : port->role == PORT_LAN ? "lan"
						  : "wan",
			 "device", text_json(config->device), "mac", mac_json(port->mac),
			 "addresses", prefixes_to_json(&config->addresses), "peer_mac",
			 config->has_peer_mac ? mac_json(port->peer_mac) : json_null(), "mtu",
			 port->mtu, "vlan", number_or_null(port->vlan), "link_up", port->link_up,
			 "link_mbps", number_or_null(port->link_mbps), "received",
			 count_json(shared_load(port->received)), "sent",
			 count_json(shared_load(port->sent)), "missed", count_json(port->missed),
			 "drops", drops_json(port->drops, DROP_REASONS));
}
