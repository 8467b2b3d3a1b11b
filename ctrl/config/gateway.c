/* The top level of a configuration. */
#include <sched.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctrl/config/sections.h"

#define SOCKET_PATH_MAX (sizeof(((struct sockaddr_un *)0)->sun_path) - 1)

static const char *const engines[] = {[CRYPTO_ENGINE_AUTO] = "auto",
				      [CRYPTO_ENGINE_IPSEC_MB] = "ipsec-mb",
				      [CRYPTO_ENGINE_CRYPTODEV] = "cryptodev",
				      NULL};

static void read_cores(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;
	cpu_set_t seen = {};

	config->cores = reader_keep(reader, CPU_SETSIZE, sizeof(*config->cores));
	for (uint32_t i = 0; i < node_count(reader, node, CPU_SETSIZE); i++) {
		const struct node *item = node_item(node, i);
		struct port_range range;

		if (!parse_range(node_text(reader, item), CPU_SETSIZE - 1, &range))
			reader_expected(reader, item, "CPU numbers below %d, as in [0, 1] or 2-9",
					CPU_SETSIZE);
		for (unsigned core = range.first; core <= range.last; core++) {
			if (CPU_ISSET(core, &seen))
				reader_fail(reader, item->line, "cores has CPU %u twice", core);
			CPU_SET(core, &seen);
			config->cores[config->core_count++] = core;
		}
	}
}

static json_t *write_cores(const struct value *value)
{
	json_t *cores = json_array();

	for (unsigned i = 0; i < value->config->core_count; i++)
		json_array_append_new(cores, json_integer(value->config->cores[i]));
	return cores;
}

static void read_metrics(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;
	char *text = node_lower_case(reader, node), *colon = strrchr(text, ':');
	const char *address = "127.0.0.1";
	struct port_range port;

	if (colon && text[0] == '[' && colon[-1] == ']') {
		colon[-1] = '\0';
		address = text + 1;
	} else if (colon && colon == strchr(text, ':')) {
		*colon = '\0';
		address = strcmp(text, "localhost") != 0 ? text : address;
	} else {
		colon = NULL;
	}
	if (!ip_address_parse(address, &config->metrics_address) ||
	    !parse_range(colon ? colon + 1 : text, UINT16_MAX, &port) || !port.first ||
	    port.first != port.last)
		reader_expected(
			reader, node,
			"a port, or an address and port such as 0.0.0.0:9100 or \"[::]:9100\"");
	config->metrics_port = port.first;
}

static json_t *write_metrics(const struct value *value)
{
	const struct ip_address *address = &value->config->metrics_address;
	char text[IP_ADDRESS_TEXT_MAX];

	return json_sprintf(address->version == 6 ? "[%s]:%u" : "%s:%u",
			    ip_address_format(address, text), value->config->metrics_port);
}

static const struct key gateway_keys[] = {
	{"legacy_algorithms", "Allow DES, 3DES, MD5, weak DH groups and ESP without integrity.",
	 KEY_FLAG(struct config, legacy_algorithms), .fallback = "false"},
	{"crypto_engine", "The fastest code for this CPU, nothing but ipsec-mb, or crypto devices.",
	 KEY_CHOICE(struct config, crypto_engine, engines), .fallback = "auto", .restart = true},
	{"crypto_devices", "For cryptodev: DPDK's crypto devices, by PCI address or name.",
	 read_crypto_devices, write_crypto_devices, ONLY_IF(struct config, crypto_device_count),
	 .restart = true},
	{"cores", "The CPUs that the dataplane may use. By default, all that the process may.",
	 read_cores, write_cores, .restart = true},
	{"workers", "The number of crypto workers. By default, as the cores suggest.",
	 KEY_NUMBER(struct config, workers, 1, CONFIG_WORKERS_MAX), .restart = true},
	{"busy_poll", "Poll the ports even when idle, for the least delay.",
	 KEY_FLAG(struct config, busy_poll), .fallback = "false", .restart = true},
	{"control_socket", "Where commands reach the running gateway.",
	 KEY_PATH(struct config, control_socket), .restart = true},
	{"state_directory", "Where sequence numbers and `esplane down` are kept across restarts.",
	 KEY_PATH(struct config, state_directory), .restart = true},
	{"metrics", "Serve Prometheus metrics on this port of loopback, or on address:port.",
	 read_metrics, write_metrics, ONLY_IF(struct config, metrics_port), .restart = true},
	{"ports", "The network ports, by name. Or linux, which leaves Linux its interfaces.",
	 KEY_LIST(struct config, ports, written_port_count, read_ports, &port_section),
	 .named = true, .shorthand = true, .restart = true},
	{"include", "Files, folders or patterns that hold more tunnels and policies.", read_include,
	 write_include},
	{"tunnels", "A list of tunnels.",
	 KEY_LIST(struct config, tunnels, tunnel_count, read_tunnels, &tunnel_section)},
	{"policies", "A list of rules, tried in order before the tunnels.",
	 KEY_LIST(struct config, policies, policy_count, read_policies, &policy_section)},
	{"routes", "A list of static routes.",
	 KEY_LIST(struct config, routes, route_count, read_routes, &route_section),
	 ONLY_IF(struct config, route_count)},
	{"default", "For packets that match nothing: discard, bypass (stateless) or host (Linux).",
	 KEY(struct config, default_action, read_default_action, write_default_action),
	 .fallback = "discard"},
	{"host", "Traffic to the gateway itself.", read_nested, .section = &host_section},
	{"qos", "Quality of service on the WAN link.",
	 KEY_POINTER(struct config, qos, read_qos, &qos_section)},
	{},
};
const struct section gateway_section = {"gateway", gateway_keys, .templates = true};

/* The XDG specification has a relative path ignored. */
static const char *folder_from_environment(const char *variable)
{
	const char *folder = getenv(variable);

	return folder && folder[0] == '/' ? folder : NULL;
}

static const char *default_control_socket(struct reader *reader)
{
	const char *runtime = geteuid() ? folder_from_environment("XDG_RUNTIME_DIR") : "/run";

	return runtime ? reader_keep_text(reader, "%s/esplane.sock", runtime)
		       : reader_keep_text(reader, "/tmp/esplane-%u.sock", geteuid());
}

static const char *default_state_directory(struct reader *reader)
{
	const char *state = geteuid() ? folder_from_environment("XDG_STATE_HOME") : "/var/lib";
	const char *home = folder_from_environment("HOME");

	if (state)
		return reader_keep_text(reader, "%s/esplane", state);
	if (home)
		return reader_keep_text(reader, "%s/.local/state/esplane", home);
	return reader_keep_text(reader, "/var/tmp/esplane-%u", geteuid());
}

void read_gateway(struct reader *reader, const struct node *root)
{
	struct config *config = reader->config;

	read_section(reader, root, &gateway_section, config);
	if (!config->control_socket)
		config->control_socket = default_control_socket(reader);
	if (!config->state_directory)
		config->state_directory = default_state_directory(reader);
	check_crypto_devices(reader, root);
	join_policies_to_tunnels(reader);
	if (config->linux_ports)
		check_linux_ports(reader, root);
	list_lan_networks(reader);
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].monitor)
			finish_monitor(reader, &config->tunnels[i]);
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].ike)
			check_ike_selectors(reader, &config->tunnels[i]);
	if (reader->use == CONFIG_FOR_RUN) {
		require_live_ports(reader, node_at(root, "ports")->line);
		if (strlen(config->control_socket) > SOCKET_PATH_MAX)
			reader_fail(reader, node_at(root, "control_socket")->line,
				    "the path of control_socket passes Linux's limit of %zu bytes",
				    SOCKET_PATH_MAX);
	}
	check_shadowed_rules(reader);
}
