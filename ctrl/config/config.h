/* A configuration file, parsed and validated, with every default filled in. */
#pragma once

#include <jansson.h>

#include "crypto/crypto.h"
#include "ctrl/util/error.h"
#include "ipsec/selector.h"
#include "ipsec/terms.h"

#define CONFIG_QUEUES_MAX 16
#define CONFIG_PORTS_MAX 8
#define CONFIG_ROUTES_MAX 10000
#define CONFIG_TUNNELS_MAX 100000
#define CONFIG_WORKERS_MAX 32
#define CONFIG_POLICIES_MAX 100000
#define CONFIG_SELECTORS_MAX 1000000 /* in all, once lists and ranges are multiplied out */
#define CONFIG_FILE_MAX (128 << 20)  /* with the files that it includes */
#define CONFIG_INCLUDES_MAX 100000
#define CONFIG_NESTING_MAX 32
#define CONFIG_VALUES_MAX 10000000 /* in all, once aliases are expanded */
#define CONFIG_PORT_NAME_MAX 31
#define CONFIG_NAME_MAX 128	    /* bytes */
#define CONFIG_PSK_MAX 1024	    /* bytes */
#define CONFIG_IDENTITY_MAX 255	    /* bytes */
#define CONFIG_CREDENTIAL_MAX 30000 /* bytes of DER in our certificate and its issuers */
#define CONFIG_IKE_NETWORKS_MAX 255 /* on each side of an SA, RFC 7296 3.13 */
#define CONFIG_IKE_PAIRS_MAX 256    /* with sa_per_pair */
#define CONFIG_CLASSES_MAX 16	    /* with the one for everything else */
#define CONFIG_DSCP_VALUES 64
#define CONFIG_CHANGES_MAX 128 /* more than a tunnel has keys */
/* With `ports: linux`, where Linux tries each of these in turn for every packet. */
#define CONFIG_LINUX_POLICIES_MAX 1000
#define CONFIG_LINUX_NETWORKS_MAX 1000
#define CONFIG_PORT_MTU 1500
#define CONFIG_AUTHORITIES_MAX (256 << 10) /* bytes of DER in a ca */
#define CONFIG_KEY_FILE_MAX (16 << 20)	   /* bytes in a file of keys, certificates or lists */
#define CONFIG_DIGEST_LENGTH 32		   /* SHA-256 */
#define IKE_PORT 500
#define NAT_T_PORT 4500

enum config_role {
	CONFIG_ROLE_LAN,
	CONFIG_ROLE_WAN,
	CONFIG_ROLE_BOTH,
};

struct config_prefixes {
	struct ip_prefix *items;
	uint32_t count;
};

/* The packets that a rule names, as written. An empty list means any. */
struct config_match {
	struct config_prefixes local, remote;
	struct config_ranges {
		struct port_range *items;
		uint32_t count;
	} protocols, local_ports, remote_ports, icmp_types, icmp_codes;
};

struct config_port {
	const char *name;
	const char *device; /* NULL if left out, which only a replay accepts */
	unsigned line;
	enum config_role role;
	struct config_prefixes addresses; /* with their host bits */
	struct ip_address gateways[2];	  /* IPv4, IPv6 */
	/* With dhcp, the lease's address follows the written ones, and its router may be a gateway.
	 */
	uint32_t written_address_count;
	bool dhcp, has_leased_gateway;
	const char *twin; /* the TAP twin's name in Linux */
	uint8_t peer_mac[6];
	bool has_peer_mac;
	uint16_t vlan; /* 0 for untagged */
	uint32_t mtu;  /* 0 if left out: see config_port_mtu() */
	uint32_t queues;
};

/* What only a running gateway knows of a port. */
struct config_uplink {
	struct ip_prefix lease; /* version 0 without one */
	struct ip_address router;
	bool link_up;
};

struct config_route {
	unsigned line;
	struct config_prefixes to;
	struct ip_address via; /* version 0 into a tunnel */
	const char *port_name, *tunnel_name;
	uint32_t target; /* the index of the one that is named */
	uint32_t metric;
};

struct config_policy {
	unsigned line;
	enum policy_action action;
	uint32_t tunnel; /* index, for POLICY_PROTECT */
	const char *tunnel_name;
	struct selector_list selectors;
	struct config_match match;
};

struct config_sa {
	uint32_t spi; /* 0 if this direction was left out */
	uint64_t sequence;
	const uint8_t *cipher_key, *integrity_key; /* as long as the suite needs */
};

struct config_proposal {
	const char *text; /* as written, in lower case */
	struct crypto_suite suite;
};

/* An esp: or ah: section. */
struct config_protocol {
	struct config_proposal *proposals; /* exactly one with manual keys; none: IKE's defaults */
	uint32_t proposal_count;
	const char *proposal_text; /* all of them, each followed by a comma */
	bool present;
	struct config_sa sa[DIRECTIONS];
};

enum ike_start {
	START_ON_TRAFFIC,
	START_ALWAYS,
	START_NEVER,
};

/* A secret, or what a file held when the configuration was read. */
struct config_bytes {
	const char *data; /* followed by a zero; NULL if left out */
	size_t length;
	const char *path; /* NULL if it was written in the configuration */
};

struct config_files {
	const char **paths;
	uint32_t count;
	uint8_t digest[CONFIG_DIGEST_LENGTH]; /* of what they held */
};

enum revocation {
	REVOCATION_RELAXED,
	REVOCATION_STRICT,
};

struct config_ppk {
	const char *id; /* NULL if there is none */
	struct config_bytes key;
	bool required;
};

struct config_ike {
	struct config_bytes psk;
	struct config_bytes second_psk; /* accepted too, while a key is being changed */
	struct config_ppk ppk;

	const struct config_files *certificate_files, *key_files, *ca_files, *crl_files;
	struct config_bytes passphrase;
	enum revocation revocation;
	uint32_t reauth_seconds;
	/* From those files, in DER. Our certificate comes first, then its issuers in order. */
	struct config_bytes certificate, private_key, ca;
	time_t certificate_expiry, ca_expiry; /* the soonest of each */
	struct {
		struct config_bytes der;
		uint8_t digest[CONFIG_DIGEST_LENGTH];
		time_t expiry; /* 0 for none */
		bool in_ca;    /* some stand in the files of ca */
	} lists;
	const char *charon_local_id, *charon_remote_id; /* the identities, as charon takes them */

	const char *local_id, *remote_id;
	const char *proposals; /* in lower case, each followed by a comma; NULL for the defaults */
	const char *first_group; /* of those proposals */
	enum ike_start start;
	uint32_t rekey_seconds, ike_rekey_seconds, dpd_seconds;
	bool sa_per_pair;
	uint8_t stand_in_key[CRYPTO_KEY_MAX]; /* a replay fills it in */
};

/* Rates are bits a second, and 0 means no limit. */
struct config_tunnel_qos {
	uint64_t rate;
};

struct config_class_match {
	uint64_t dscps; /* a bit for each value */
	struct port_range sizes;
	struct selector_list selectors; /* empty for any packet */
	uint32_t *tunnels;		/* indexes, sorted; none for any packet */
	uint32_t tunnel_count;
	struct config_match written;
	bool present;
};

struct config_class {
	const char *name;
	unsigned line; /* 0 for the one that the parser adds for everything else */
	struct config_class_match match;
	bool priority;
	uint32_t weight, limit;
	uint64_t rate;
	uint8_t outer_dscp[CONFIG_DSCP_VALUES]; /* by the inner one */
};

struct config_qos {
	uint64_t rate;
	uint32_t overhead, target_ms, limit;
	uint8_t outer_dscp[CONFIG_DSCP_VALUES];
	struct config_class classes[CONFIG_CLASSES_MAX]; /* the last one matches everything */
	unsigned class_count, written_class_count;
};

struct config_monitor {
	struct ip_address to, from;
	uint32_t interval_ms, failures;
	unsigned line;
};

struct config_tunnel {
	const char *name;
	unsigned line;
	struct ip_address local;			 /* if it names ports, see config_bind() */
	uint8_t uplinks[CONFIG_PORTS_MAX], uplink_count; /* the indexes of those */
	struct ip_address remote;			 /* version 0 for "any" or a host name */
	const char *remote_name;			 /* the host name, if it is one */
	/* Left out, they are local and remote in transport mode, and everything with interface:. */
	struct config_prefixes local_ts, remote_ts;
	struct selector_list selectors; /* each pair of the two that has one IP version */
	/* The first so many are those pairs. The rest come from the policies that name it. */
	uint32_t own_selector_count;
	bool names_local_ts; /* it was not left out */
	enum ipsec_mode mode;
	bool udp_encap;
	bool compress;
	enum outer_df df;
	bool clamp_mss;
	uint16_t local_port, remote_port; /* of the UDP encapsulation */
	uint32_t keepalive_seconds;	  /* 0 for none */
	uint32_t replay_window;
	uint32_t mtu; /* the largest inner packet; 0 if the path decides */
	struct lifetime soft, hard;
	const char *interface; /* NULL unless routed */
	struct config_prefixes interface_addresses;
	struct config_protocol esp, ah;
	const struct config_ike *ike; /* NULL with manual keys */
	struct config_tunnel_qos qos;
	struct config_monitor *monitor; /* NULL for none */
};

/* A file with keys that every user can read or write: the configuration, or one that it names. */
struct config_exposed_file {
	const char *path;
	unsigned line; /* of the configuration */
	const struct config_exposed_file *next;
};

struct config_place {
	const char *path;
	unsigned line;
};

struct config {
	const char *path;
	/*
	 * Every "line" here counts on through the included files, as if they followed the main one.
	 * Each of these has the number of the line before its first.
	 */
	struct config_place *included;
	uint32_t included_count;
	bool legacy_algorithms;
	bool busy_poll;
	enum crypto_engine_choice crypto_engine;
	const char **crypto_devices;
	unsigned crypto_device_count; /* 0 unless the engine is cryptodev */
	unsigned *cores;
	unsigned core_count; /* 0: the CPUs that the process may use */
	unsigned workers;    /* 0: as the cores suggest */
	const char *control_socket;
	const char *state_directory;
	struct ip_address metrics_address;
	uint16_t metrics_port; /* 0 for no metrics */
	struct config_port *ports;
	/* After the written ports comes the LAN half of one with role: both. */
	unsigned port_count, written_port_count;
	struct config_prefixes lan; /* of that half: sorted, and none within another */
	bool linux_ports;	    /* `ports: linux`, and then there are none */
	struct config_uplink uplinks[CONFIG_PORTS_MAX]; /* as last bound */
	bool follows_uplinks;				/* whether anything depends on them */
	struct config_route *routes;
	uint32_t route_count;
	struct config_policy *policies;
	uint32_t policy_count;
	enum policy_action default_action;
	struct selector_list host_allow;
	struct config_match *host_rules; /* host_allow as written */
	uint32_t host_rule_count;
	struct config_tunnel *tunnels;
	uint32_t tunnel_count;
	const struct config_qos *qos; /* NULL without a qos: section */
	const char **warnings;	      /* each as "file:line: what" */
	unsigned warning_count;
	const struct config_exposed_file *exposed_files;
};

enum config_use {
	CONFIG_FOR_REPLAY, /* ports are optional */
	CONFIG_FOR_RUN,	   /* needs a LAN and a WAN port, with devices */
	CONFIG_FOR_GUARD,  /* as for a replay, but reads no key file; for cleaning too */
};

/* NULL on a fault, with "file:line: cause" in error. No message ever holds a key. */
struct config *config_load(const char *path, enum config_use use, char error[CONFIG_ERROR_MAX]);
struct config *config_parse(const char *path, const char *text, size_t length, enum config_use use,
			    char error[CONFIG_ERROR_MAX]);
/* Wipes the keys. Takes NULL. */
void config_free(struct config *config);

/* For config_bind(). It shares most of its memory with the original, and either may go first. */
struct config *config_copy(const struct config *config);
/* Gives ports their leases, and a tunnel the address of the first of its ports that can serve. */
void config_bind(struct config *config, const struct config_uplink uplinks[CONFIG_PORTS_MAX]);
/* The port whose subnet holds the address, or NULL. */
const struct config_port *config_port_near(const struct config *config,
					   const struct ip_address *address);
/* NULL for a route into a tunnel, and while no lease has brought its router's subnet. */
const struct config_port *config_route_port(const struct config *config,
					    const struct config_route *route);
/* The one with role: both, or NULL. Its LAN half is the last port. */
const struct config_port *config_one_arm(const struct config *config);

static inline bool config_port_has_twin(const struct config_port *port)
{
	return port->addresses.count || port->dhcp;
}

/* The file that has a line, and the line's number there. */
struct config_place config_place(const struct config *config, unsigned line);
/* The arguments for "%s:%u". */
#define CONFIG_PLACE(config, at) config_place(config, at).path, config_place(config, at).line

/* Whether it describes a live gateway, even if it was read for a replay. */
bool config_has_devices(const struct config *config);
/* Whether routes, and not selectors, would lead into its tunnels that have an interface. */
bool config_has_routes(const struct config *config);
/* 0 for no limit. */
uint32_t config_port_mtu(const struct config *config, const struct config_port *port);

/* The keys that differ, such as "esp.out.cipher_key". A list is named as a whole: "policies". */
struct config_changes {
	unsigned count;
	char keys[CONFIG_CHANGES_MAX][48];
};

/*
 * Whether any key differs, with defaults filled in, and secrets and the contents of credential
 * files included. changes may be NULL. The selectors that policies give a tunnel are not its keys.
 */
bool config_differs(const struct config *a, const struct config *b, struct config_changes *changes);
bool config_tunnel_differs(const struct config_tunnel *a, const struct config_tunnel *b,
			   struct config_changes *changes);
bool config_port_differs(const struct config_port *a, const struct config_port *b,
			 struct config_changes *changes);
/* False, with the cause in error, if a key that is read only at the start differs. */
bool config_needs_no_restart(const struct config *old, const struct config *next,
			     char error[CONFIG_ERROR_MAX]);

/* The configuration in the file's own shape, with defaults filled in and lists always lists. */
json_t *config_to_json(const struct config *config, bool with_keys);
/* The same in parts, without secrets: all but tunnels and policies, and one item of those. */
json_t *config_settings_to_json(const struct config *config);
json_t *config_item_to_json(const struct config *config, const char *list, uint32_t index);
/* The algorithm tables and every configuration key, for tools and the reference page. */
json_t *config_reference_json(void);
json_t *prefixes_to_json(const struct config_prefixes *prefixes);
/* As the file spells it. */
const char *config_action_name(enum policy_action action);

static inline bool config_has_routed_tunnels(const struct config *config)
{
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].interface)
			return true;
	return false;
}
