/*
 * The twins' ARP and neighbour discovery caches. Linux does not see the dataplane's traffic, so it
 * is told which neighbours to find, and to probe the stale ones, which stay in use meanwhile.
 *
 * That request, NTF_USE, also makes a permanent entry dynamic, and cannot be made conditional. So
 * each entry is read first, and one that the operator pins between the two is put back.
 */
#include <errno.h>
#include <linux/neighbour.h>

#include "ctrl/host/rib/rib.h"

#define STATIC (NUD_PERMANENT | NUD_NOARP)
#define USABLE (NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE | STATIC)

/* What Linux says of one. */
struct entry {
	struct ip_address address;
	uint8_t port, flags, mac[6];
	uint16_t state;
	bool exists, usable;
	bool is_foreign; /* the operator or another program looks after it */
};

static bool read_entry(struct entry *entry, const struct host *host, const struct nlmsghdr *message)
{
	const struct ndmsg *header = netlink_header(message, sizeof(*header));
	const struct link *link = header ? link_find(host, header->ndm_ifindex) : NULL;
	const struct nlattr *table[NDA_MAX + 1] = {};

	if (!link || link->kind != LINK_TWIN || header->ndm_flags & NTF_PROXY)
		return false;
	netlink_index_message(message, sizeof(*header), table, NDA_MAX);
	*entry = (struct entry){
		.address = netlink_address(table[NDA_DST]),
		.port = link->target,
		.flags = header->ndm_flags,
		.state = header->ndm_state,
		.exists = message->nlmsg_type == RTM_NEWNEIGH,
		.is_foreign = header->ndm_state & STATIC || header->ndm_flags & NTF_EXT_LEARNED ||
			      netlink_number(table[NDA_FLAGS_EXT]) & NTF_EXT_MANAGED};
	entry->usable = entry->exists && entry->state & USABLE && header->ndm_type == RTN_UNICAST &&
			table[NDA_LLADDR] &&
			mnl_attr_get_payload_len(table[NDA_LLADDR]) == sizeof(entry->mac);
	if (entry->usable)
		memcpy(entry->mac, mnl_attr_get_payload(table[NDA_LLADDR]), sizeof(entry->mac));
	return entry->address.version;
}

static struct neighbour *find(const struct rib *rib, unsigned port,
			      const struct ip_address *address)
{
	struct ip_prefix host = prefix_of_host(address);

	return prefix_tree_find(&rib->neighbours[port], &host);
}

const struct neighbour *neighbours_find(const struct rib *rib, unsigned port,
					const struct ip_address *address)
{
	const struct neighbour *neighbour = find(rib, port, address);

	return neighbour && neighbour->usable ? neighbour : NULL;
}

static struct neighbour *find_or_add(struct rib *rib, const struct entry *entry)
{
	struct neighbour *neighbour = find(rib, entry->port, &entry->address);
	struct ip_prefix host = prefix_of_host(&entry->address);

	if (neighbour) {
		TAILQ_REMOVE(&rib->neighbours_by_age, neighbour, link);
	} else {
		neighbour = must(malloc(sizeof(*neighbour)));
		*neighbour = (struct neighbour){.address = entry->address, .port = entry->port};
		prefix_tree_set(&rib->neighbours[entry->port], &host, neighbour);
	}
	neighbour->seen = rib->resync.number;
	TAILQ_INSERT_TAIL(&rib->neighbours_by_age, neighbour, link);
	return neighbour;
}

static void take_entry(struct rib *rib, const struct entry *entry)
{
	struct neighbour *neighbour = find_or_add(rib, entry);
	struct ip_prefix host = prefix_of_host(&entry->address);
	bool came_or_went = neighbour->usable != entry->usable;

	if (came_or_went || memcmp(neighbour->mac, entry->mac, sizeof(entry->mac)) != 0)
		choices_outdate(rib, SUBJECT_NEIGHBOUR, entry->port, &entry->address);
	neighbour->usable = entry->usable;
	memcpy(neighbour->mac, entry->mac, sizeof(entry->mac));
	if (!neighbour->usable && !neighbour->asked) {
		prefix_tree_set(&rib->neighbours[entry->port], &host, NULL);
		TAILQ_REMOVE(&rib->neighbours_by_age, neighbour, link);
		free(neighbour);
	}
	if (came_or_went)
		rib_publish(rib, &host);
}

static struct nlmsghdr *begin(struct host *host, const struct entry *about, uint16_t type,
			      uint16_t flags, struct ndmsg header)
{
	header.ndm_family = netlink_family(&about->address);
	header.ndm_ifindex = host->twins[about->port] ? host->twins[about->port]->index : 0;

	struct nlmsghdr *message =
		netlink_begin(&host->netlink, type, flags, &header, sizeof(header));

	netlink_put_address(message, NDA_DST, &about->address);
	return message;
}

struct question {
	const struct host *host;
	struct entry entry;
};

static void read_answer(const struct nlmsghdr *message, void *context)
{
	struct question *question = context;
	struct entry entry;

	if (read_entry(&entry, question->host, message) && entry.port == question->entry.port &&
	    ip_address_equal(&entry.address, &question->entry.address))
		question->entry = entry;
}

/* Takes in what Linux has now. */
static struct entry ask(struct rib *rib, unsigned port, const struct ip_address *address)
{
	struct question question = {rib->host, {.address = *address, .port = port}};

	begin(rib->host, &question.entry, RTM_GETNEIGH, 0, (struct ndmsg){});
	netlink_ask(&rib->host->netlink, read_answer, &question);
	take_entry(rib, &question.entry);
	return question.entry;
}

static void probe(struct rib *rib, const struct entry *entry)
{
	static bool warned;
	struct neighbour *neighbour = find_or_add(rib, entry);

	if (!neighbour->asked) {
		neighbour->asked = true;
		neighbour->next_asked = rib->asked;
		rib->asked = neighbour;
	}
	begin(rib->host, entry, RTM_NEWNEIGH, entry->exists ? 0 : NLM_F_CREATE | NLM_F_EXCL,
	      (struct ndmsg){.ndm_flags = NTF_USE});
	if (netlink_ask(&rib->host->netlink, NULL, NULL) == ENOBUFS && !warned) {
		warned = true;
		log_warning(
			"Linux's neighbour table is full: raise net.ipv%u.neigh.default.gc_thresh3",
			entry->address.version);
	}
}

void neighbours_resolve(struct rib *rib, unsigned port, const struct ip_address *address)
{
	struct entry entry = ask(rib, port, address);

	if (!entry.is_foreign && (!entry.usable || entry.state == NUD_STALE))
		probe(rib, &entry);
}

void neighbours_note(struct rib *rib, const struct nlmsghdr *message)
{
	struct entry entry;

	if (!read_entry(&entry, rib->host, message))
		return;
	struct neighbour *neighbour = find(rib, entry.port, &entry.address);
	bool pins = entry.usable && entry.state & NUD_PERMANENT;
	bool by_operator = message->nlmsg_pid &&
			   message->nlmsg_pid != mnl_socket_get_portid(rib->host->netlink.socket);

	if (neighbour && neighbour->asked && (pins || by_operator || !entry.exists)) {
		neighbour->pinned = pins;
		neighbour->pinned_flags = entry.flags;
		memcpy(neighbour->pinned_mac, entry.mac, sizeof(entry.mac));
	}
	take_entry(rib, &entry);
	if (entry.usable && entry.state == NUD_STALE && !entry.is_foreign)
		neighbours_resolve(rib, entry.port, &entry.address);
}

void neighbours_settle(struct rib *rib)
{
	while (rib->asked) {
		struct neighbour was = *rib->asked;

		rib->asked->asked = rib->asked->pinned = false;
		rib->asked = was.next_asked;
		if (was.usable && !was.pinned)
			continue;
		struct entry entry = ask(rib, was.port, &was.address);

		/* The probe leaves it dynamic. If it has failed, the operator is removing it. */
		if (!was.pinned || !entry.exists || entry.state & (STATIC | NUD_FAILED))
			continue;
		mnl_attr_put(begin(rib->host, &entry, RTM_NEWNEIGH, NLM_F_REPLACE,
				   (struct ndmsg){.ndm_state = NUD_PERMANENT,
						  .ndm_flags = was.pinned_flags}),
			     NDA_LLADDR, sizeof(was.pinned_mac), was.pinned_mac);
		netlink_ask(&rib->host->netlink, NULL, NULL);
	}
}

static void check(struct rib *rib, unsigned port, const struct ip_address *address)
{
	struct entry entry = ask(rib, port, address);

	if (entry.usable && entry.state == NUD_STALE && !entry.is_foreign)
		probe(rib, &entry);
}

void neighbours_check(struct rib *rib, const struct nlmsghdr *message)
{
	struct entry entry;

	if (read_entry(&entry, rib->host, message) && entry.usable)
		check(rib, entry.port, &entry.address);
}

bool neighbours_sweep(struct rib *rib)
{
	const struct neighbour *oldest = TAILQ_FIRST(&rib->neighbours_by_age);

	if (!oldest || oldest->seen == rib->resync.number)
		return false;
	check(rib, oldest->port, &oldest->address);
	return true;
}
