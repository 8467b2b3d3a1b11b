/* The next hops that routes share, as FRR installs them, and groups of such. */
#include <linux/nexthop.h>
#include <search.h>

#include "ctrl/host/rib/rib.h"

static int compare_ids(const void *a, const void *b)
{
	return ORDER(((const struct nexthop *)a)->id, ((const struct nexthop *)b)->id);
}

static struct nexthop *find(const struct rib *rib, uint32_t id)
{
	struct nexthop **found = tfind(&(struct nexthop){.id = id}, &rib->nexthops, compare_ids);

	return found ? *found : NULL;
}

const struct nexthop *nexthops_find(const struct rib *rib, uint32_t id)
{
	return find(rib, id);
}

static void forget(struct rib *rib, struct nexthop *nexthop)
{
	tdelete(nexthop, &rib->nexthops, compare_ids);
	TAILQ_REMOVE(&rib->nexthops_by_age, nexthop, link);
	free(nexthop->paths.items);
	free(nexthop);
}

bool nexthops_note(struct rib *rib, const struct nlmsghdr *message)
{
	struct nexthop *new = must(calloc(1, sizeof(*new)));
	uint32_t id = new->id = linux_nexthop_read(&new->paths, rib->host, message);
	struct nexthop *old = find(rib, id);
	bool stays = id && message->nlmsg_type == RTM_NEWNEXTHOP, known = old;
	bool differs = !stays || !old || paths_order(&old->paths, &new->paths);

	if (old)
		forget(rib, old);
	new->seen = rib->resync.number;
	must(tsearch(new, &rib->nexthops, compare_ids));
	TAILQ_INSERT_TAIL(&rib->nexthops_by_age, new, link);
	if (!stays)
		forget(rib, new);
	return differs && choices_outdate(rib, SUBJECT_NEXTHOP, id, NULL) && known;
}

static void read_answer(const struct nlmsghdr *message, void *rib)
{
	nexthops_note(rib, message);
}

static void ask(struct rib *rib, uint32_t id)
{
	struct netlink *netlink = &rib->host->netlink;

	mnl_attr_put_u32(
		netlink_begin(netlink, RTM_GETNEXTHOP, 0, &(struct nhmsg){}, sizeof(struct nhmsg)),
		NHA_ID, id);
	netlink_ask(netlink, read_answer, rib);
}

void nexthops_check(struct rib *rib, const struct nlmsghdr *message)
{
	path_list paths = {};

	ask(rib, linux_nexthop_read(&paths, rib->host, message));
	free(paths.items);
}

bool nexthops_sweep(struct rib *rib)
{
	struct nexthop *oldest = TAILQ_FIRST(&rib->nexthops_by_age);

	if (!oldest || oldest->seen == rib->resync.number)
		return false;
	uint32_t id = oldest->id;

	forget(rib, oldest);
	choices_outdate(rib, SUBJECT_NEXTHOP, id, NULL);
	ask(rib, id);
	return true;
}

void nexthops_free(struct rib *rib)
{
	while (rib->nexthops)
		forget(rib, *(struct nexthop **)rib->nexthops);
}
