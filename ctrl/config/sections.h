/* How the sections of the configuration call one another. Each uses only those above it. */
#pragma once

#include "ctrl/config/reader.h"

/* icmp.c. A name's number depends on the protocol, so a range holds ICMP_NAMED and its index. */
#define ICMP_NAMED 256
bool parse_icmp_type(const char *text, struct port_range *range);
bool parse_icmp_code(const char *text, struct port_range *range);
const char *icmp_name(unsigned value);
/* Refuses types and codes that do not go with the rest of the match. */
void check_icmp_match(struct reader *reader, unsigned line, const struct config_match *match);
/* The match's types and codes in this protocol, as a selector's ranges. There may be none. */
struct config_ranges icmp_ranges(struct reader *reader, const struct config_match *match,
				 unsigned protocol);

/* match.c. MATCH_KEYS are the rows for a struct config_match in a section's table. */
key_reader read_match_networks, read_protocols, read_port_ranges, read_icmp_types, read_icmp_codes;
key_writer write_ranges, write_icmp;
key_comparer same_ranges;
// clang-format off
#define MATCH_KEY(name, help, reader, writer, kind, base, member) \
	{name, help, reader, writer, same_##kind, \
	 .field = {(base) + offsetof(struct config_match, member)}, \
	 .only_if = {(base) + offsetof(struct config_match, member) + \
		     offsetof(struct config_##kind, count), sizeof(uint32_t)}}
#define MATCH_KEYS(base) \
	MATCH_KEY("local", "Addresses on this side.", read_match_networks, write_prefixes, \
		  prefixes, base, local), \
	MATCH_KEY("remote", "Addresses on the far side.", read_match_networks, write_prefixes, \
		  prefixes, base, remote), \
	MATCH_KEY("protocol", "IP protocols.", read_protocols, write_ranges, \
		  ranges, base, protocols), \
	MATCH_KEY("local_port", "Ports on this side.", read_port_ranges, write_ranges, \
		  ranges, base, local_ports), \
	MATCH_KEY("remote_port", "Ports on the far side.", read_port_ranges, write_ranges, \
		  ranges, base, remote_ports), \
	MATCH_KEY("icmp_type", "ICMP or ICMPv6 types.", read_icmp_types, write_icmp, \
		  ranges, base, icmp_types), \
	MATCH_KEY("icmp_code", "Codes of those types.", read_icmp_codes, write_icmp, \
		  ranges, base, icmp_codes)
// clang-format on
/* Multiplies the lists out, and refuses a match that no packet can meet. */
struct selector_list match_expand(struct reader *reader, unsigned line,
				  const struct config_match *match);
bool protocol_has_ports(unsigned protocol);
const struct config_tunnel *find_tunnel(struct reader *reader, const struct node *name);

/* crypto.c */
key_reader read_crypto_devices;
key_writer write_crypto_devices;
void check_crypto_devices(struct reader *reader, const struct node *root);
/* Of the one algorithm that is not NULL. */
void check_known_answers(struct reader *reader, const struct node *node,
			 const struct cipher_algorithm *cipher,
			 const struct integrity_algorithm *integrity);

/* dscp.c */
#define EVERY_DSCP UINT64_MAX
key_reader read_dscps;	    /* uint64_t, a bit for each */
key_reader read_outer_dscp; /* uint8_t[CONFIG_DSCP_VALUES] */
key_writer write_dscps, write_outer_dscp;

/* qos.c */
extern const struct section qos_section, tunnel_qos_section;
key_reader read_qos, read_tunnel_qos;

/* port.c */
extern const struct section port_section;
key_reader read_ports, read_interface_name;
void require_live_ports(struct reader *reader, unsigned line);

/* uplinks.c. The target is a struct config_tunnel. */
key_reader read_local;
key_writer write_local;
key_comparer same_local;
/* Once the peer's IP version is known, or is 0. */
void choose_local(struct reader *reader, unsigned line, struct config_tunnel *tunnel);
/* The index of the port of that name, or -1. */
int find_port(const struct config *config, const char *name);

/* one_arm.c: `role: both`. The first follows the ports, and the second the policies. */
void add_lan_half(struct reader *reader);
void list_lan_networks(struct reader *reader);

/* routes.c */
extern const struct section route_section;
key_reader read_routes;

/* proposal.c. The targets are a struct config_protocol and a struct config_ike. */
key_reader read_proposals, read_ike_proposals;
key_writer write_proposals;
bool is_group(const char *keyword);
/* By IANA's number. NULL if there is none. */
const char *group_by_number(unsigned long number);

/* ike/spelling.c. The node's proposals in strongSwan's keywords, each followed by a comma. */
#define PROPOSALS_TEXT_MAX 4096
enum proposal_kind {
	PROPOSAL_FOR_IKE,
	PROPOSAL_FOR_ESP,
	PROPOSAL_FOR_AH,
};
char *respell_proposals(struct reader *reader, const struct node *node, enum proposal_kind kind);

/* secrets.c. The path is that of the key's own file, or NULL if the configuration holds it. */
void check_secret(struct reader *reader, unsigned line, const void *key, size_t length,
		  const char *path);
void note_secret_file(struct reader *reader, unsigned line, const char *path);

/* protocol.c */
extern const struct section protocol_section;
key_reader read_protocol;

/* ike/bundle.c. Frees what OpenSSL has made of the files, however the parse has ended. */
void release_bundles(struct reader *reader);

/* ike/section.c */
extern const struct section ike_section;
key_reader read_ike;
/* Once the whole tunnel, which node is, has been read. */
void finish_ike(struct reader *reader, const struct node *node, struct config_tunnel *tunnel);
/* Once the policies have added theirs. */
void check_ike_selectors(struct reader *reader, const struct config_tunnel *tunnel);

/* monitor.c */
extern const struct section monitor_section;
key_reader read_monitor;
/* Once the ports and the tunnel's selectors are known. */
void finish_monitor(struct reader *reader, const struct config_tunnel *tunnel);

/* linux.c: what `ports: linux` means for the other keys. */
/* Once the tunnel's keys have been read. */
void default_local(struct reader *reader, const struct node *node, struct config_tunnel *tunnel);
void check_linux_ports(struct reader *reader, const struct node *root);

/* tunnel.c */
extern const struct section tunnel_section;
key_reader read_tunnels;

/* policy.c */
extern const struct section policy_section, host_section;
key_reader read_policies, read_default_action;
key_writer write_default_action;
/* Gives each tunnel the selectors of the policies that name it, and refuses one left with none. */
void join_policies_to_tunnels(struct reader *reader);

/* shadow.c */
void check_shadowed_rules(struct reader *reader);

/* include.c. The root, with the tunnels and policies of the files that it includes. */
const struct node *include_files(struct reader *reader, const struct node *root);
key_reader read_include;
key_writer write_include;
/* The number of bytes read, or -1 with errno set. A pipe will do as well as a file. */
ssize_t read_whole_file(const char *path, char *text, size_t size);

/* gateway.c: the top level */
extern const struct section gateway_section;
void read_gateway(struct reader *reader, const struct node *root);
