/* The kernel settings of the gateway's interfaces. */
#include "ctrl/host/host.h"

#include <errno.h>

#include <stdio.h>
#include <unistd.h>

#define RP_FILTER_LOOSE 2
#define NO_LINK_LOCAL_ADDRESS 1

static FILE *open_setting(unsigned version, const char *interface, const char *key,
			  const char *mode)
{
	char path[128];

	snprintf(path, sizeof(path), "/proc/sys/net/ipv%u/conf/%s/%s", version, interface, key);
	return fopen(path, mode);
}

/* Only for one-digit settings. */
static int read_setting(unsigned version, const char *interface, const char *key)
{
	FILE *file = open_setting(version, interface, key, "re");

	if (!file)
		return 0;

	int digit = fgetc(file);

	fclose(file);
	return digit - '0';
}

static void write_setting(unsigned version, const char *interface, const char *key, int value)
{
	static _Atomic bool warned;

	/* Some writes have side effects even where the value stays. */
	if (read_setting(version, interface, key) == value)
		return;
	FILE *file = open_setting(version, interface, key, "r+e");

	if (file) {
		/* No newline: for some keys Linux 6.1 takes one byte, and refuses the rest. */
		fprintf(file, "%d", value);
		if (fclose(file) == 0)
			return;
	}
	/* A kernel without IPv6 has no such files, and needs none. */
	if (errno == ENOENT || warned)
		return;
	warned = true;
	log_warning("cannot set net.ipv%u.conf.%s.%s and its like (%s): in a container, mount "
		    "/proc/sys writable",
		    version, interface, key, strerror(errno));
}

void settings_mend_link(const char *name, enum link_kind kind)
{
	write_setting(6, name, "disable_ipv6", 0);
	/* The firewall decides what is forwarded. */
	write_setting(4, name, "forwarding", 1);
	/* For one interface this forwards nothing: it makes Linux advertise itself as a router. */
	if (kind == LINK_TWIN)
		write_setting(6, name, "forwarding", 1);
}

/* A reply may come by another tunnel. Linux takes the larger of this and "all". */
void settings_follow_rp_filter(const char *name)
{
	write_setting(4, name, "rp_filter",
		      read_setting(4, "all", "rp_filter") ? RP_FILTER_LOOSE : 0);
}

/* Whether Linux itself must fall to another's route while this one has no carrier. */
static bool has_backup(const struct link *link)
{
	const struct config *config = link->host->gateway->config;
	unsigned uplinks = 0;

	if (host_is_linux(link->host))
		return link->kind == LINK_TUNNEL;
	for (unsigned i = 0; i < config->port_count; i++)
		uplinks += config->ports[i].role == CONFIG_ROLE_WAN;
	return link->kind == LINK_TWIN && uplinks > 1 &&
	       config->ports[link->target].role == CONFIG_ROLE_WAN;
}

/* As a router's interface, whatever the machine's defaults are. */
void settings_prepare_link(const struct link *link)
{
	const char *name = link->name;

	/* In a container. Here the firewall does what matters of it. */
	if (host_is_linux(link->host) && access("/proc/sys/net/ipv4/ip_forward", W_OK))
		return;

	settings_follow_rp_filter(name);
	write_setting(4, name, "accept_local", 0);
	write_setting(4, name, "accept_source_route", 0);
	write_setting(4, name, "send_redirects", 0);
	write_setting(4, name, "promote_secondaries", 1);
	/* It answers ARP for its own addresses only, and asks from them. */
	write_setting(4, name, "arp_ignore", 1);
	write_setting(4, name, "arp_announce", 2);
	write_setting(4, name, "proxy_arp", 0);
	for (unsigned version = 4; version <= 6; version += 2) {
		write_setting(version, name, "accept_redirects", 0);
		write_setting(version, name, "ignore_routes_with_linkdown", has_backup(link));
	}
	write_setting(6, name, "accept_ra", 0);
	write_setting(6, name, "keep_addr_on_down", 1);
	/* Linux solicits no neighbour while its link-local address is tentative. */
	write_setting(6, name, "accept_dad", 0);
	write_setting(6, name, "router_solicitations", 0);
	if (link->kind == LINK_POLICY)
		write_setting(6, name, "addr_gen_mode", NO_LINK_LOCAL_ADDRESS);
	if (!host_is_linux(link->host))
		settings_mend_link(name, link->kind);
}

bool settings_has_ipv6(const char *name)
{
	return read_setting(6, name, "mtu") && !read_setting(6, name, "disable_ipv6");
}

bool settings_forwards(unsigned version)
{
	return read_setting(version, "all", "forwarding");
}

void settings_forward_ipv6(bool on)
{
	write_setting(6, "all", "forwarding", on);
}
