#include "ctrl/host/clean.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <nftables/libnftables.h>

#include "ctrl/host/boot_guard.h"
#include "ctrl/host/host.h"
#include "ctrl/host/isolate.h"
#include "ctrl/host/own_routes.h"

typedef LIST_OF(struct nlmsghdr *) message_list;

static void keep(message_list *found, const struct nlmsghdr *message)
{
	*list_add(found) = memcpy(must(malloc(message->nlmsg_len)), message, message->nlmsg_len);
}

static void find_route(const struct nlmsghdr *message, void *found)
{
	if (((const struct rtmsg *)mnl_nlmsg_get_payload(message))->rtm_protocol == ROUTE_PROTOCOL)
		keep(found, message);
}

static void find_rule(const struct nlmsghdr *message, void *found)
{
	if (own_routes_made_rule(message))
		keep(found, message);
}

/* Linux takes its own description of an object as the request to delete it. */
static bool delete_all(struct netlink *netlink, uint16_t get, uint16_t delete, netlink_reader *find,
		       char error[CONFIG_ERROR_MAX])
{
	message_list found = {};
	int fault = netlink_dump(netlink, get, sizeof(struct rtmsg), find, &found);

	for (uint32_t i = 0; i < found.count; i++) {
		const struct nlmsghdr *message = found.items[i];

		if (!fault && message->nlmsg_len <= sizeof(netlink->request)) {
			netlink_begin(netlink, delete, 0, mnl_nlmsg_get_payload(message),
				      mnl_nlmsg_get_payload_len(message));
			fault = netlink_ask(netlink, NULL, NULL);
			fault = fault == ESRCH || fault == ENOENT ? 0 : fault;
		}
		free(found.items[i]);
	}
	free(found.items);
	return !fault ||
	       fail(error, "cannot remove the gateway's routes and rules: %s", strerror(fault));
}

/* A gateway's table has its policy link's name. While it runs, a second one stands beside that. */
static bool delete_tables(struct nft_ctx *nft, bool *others_run, char error[CONFIG_ERROR_MAX])
{
	if (nft_run_cmd_from_buffer(nft, "list tables inet"))
		return fail(error,
			    "cannot read Linux's firewall: run as root, or with CAP_NET_ADMIN");
	char *listing = must(strdup(nft_ctx_get_output_buffer(nft))), command[128],
	     ignored[CONFIG_ERROR_MAX];
	bool done = true;

	for (char *rest = listing, *line; (line = strsep(&rest, "\n"));) {
		const char *name = strstr(line, "inet " POLICY_LINK_NAME);

		if (!name)
			continue;
		const char *suffix = name + strlen("inet " POLICY_LINK_NAME);

		name += strlen("inet ");
		suffix += strspn(suffix, "0123456789");
		*others_run |= !strcmp(suffix, "-live");
		snprintf(command, sizeof(command), "list table inet %s-live", name);
		if (*suffix || nft_apply(nft, command, ignored))
			continue;
		struct firewall firewall;

		firewall_open(&firewall, name, 0);
		if (firewall.turned_on_ipv6_forwarding)
			settings_forward_ipv6(false);
		firewall_close(&firewall);
		snprintf(command, sizeof(command), "delete table inet %s", name);
		done &= nft_apply(nft, command, error);
	}
	free(listing);
	return done;
}

bool host_clean(const struct config *config, char error[CONFIG_ERROR_MAX])
{
	struct netlink netlink = {must(netlink_socket(0))};
	struct nft_ctx *nft = nft_open();
	bool others_run = false;
	bool done = isolate_claim(config, error) && delete_tables(nft, &others_run, error) &&
		    isolate_undo(&netlink, config, error);

	if (done)
		boot_guard_lift();
	if (done && others_run)
		log_warning("another gateway runs on this machine, so the guard routes stay");
	else if (done)
		done = delete_all(&netlink, RTM_GETRULE, RTM_DELRULE, find_rule, error) &&
		       delete_all(&netlink, RTM_GETROUTE, RTM_DELROUTE, find_route, error);
	nft_ctx_free(nft);
	mnl_socket_close(netlink.socket);
	return done;
}
