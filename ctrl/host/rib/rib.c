#include "ctrl/host/rib/rib.h"

/* Local routes come first, and other tables' last. Linux's own win a tie with what is implied. */
static int rank_order(const struct path *a, const struct path *b)
{
	return ORDER(a->kind != PATH_LOCAL, b->kind != PATH_LOCAL) ?: ORDER(a->kind == PATH_RULED, b->kind == PATH_RULED) ?: ORDER(a->metric, b->metric)
		?: ORDER(a->route - ROUTE_IMPLIED < PORTS_MAX, b->route - ROUTE_IMPLIED < PORTS_MAX);
}

static bool is_of_route(const struct path *path, const struct path *other)
{
	return path->route == other->route && !rank_order(path, other);
}

/* Whether the routes put it on a link that it is known on. */
static bool is_on_link(const struct rib *rib, const path_list *paths,
		       const struct ip_address *address)
{
	for (unsigned port = 0; port < PORTS_MAX; port++) {
		const struct link *twin = rib->host->twins[port];

		if (!twin || !neighbours_find(rib, port, address))
			continue;
		for (uint32_t i = 0; i < paths->count; i++) {
			const struct path *path = &paths->items[i];

			if (path->kind == PATH_FORWARD && !path->gateway.version &&
			    (path->nexthop || path->interface == twin->index))
				return true;
		}
	}
	return false;
}

/*
 * A neighbour's host route has the paths of the route that holds it, and differs only by its MAC.
 * So a station's ARP cannot draw a tunnel's traffic.
 */
static struct choice *choose(struct rib *rib, const struct ip_prefix *prefix,
			     const struct destination *source)
{
	if (!source)
		return NULL;
	struct choice key = {source->paths, .length = prefix->length,
			     .route_length = source->prefix.length};

	key.is_lan = rib->lan.count && bsearch(&source->prefix, rib->lan.items, rib->lan.count,
					       sizeof(*rib->lan.items), compare_with_network);
	if (prefix->length == ip_address_bits(prefix->address.version) &&
	    is_on_link(rib, &source->paths, &prefix->address))
		key.neighbour = prefix->address;
	return key.neighbour.version || key.length == key.route_length ? choice_take(rib, &key)
								       : NULL;
}

static struct destination *find_or_add(struct rib *rib, const struct ip_prefix *prefix)
{
	struct destination *destination = prefix_tree_find(&rib->destinations, prefix);

	if (!destination) {
		destination = must(calloc(1, sizeof(*destination)));
		destination->prefix = *prefix;
		prefix_tree_set(&rib->destinations, prefix, destination);
	}
	return destination;
}

static void free_destination(void *destination)
{
	free(((struct destination *)destination)->paths.items);
	free(destination);
}

static void publish_neighbours_within(struct rib *rib, const struct ip_prefix *prefix)
{
	for (unsigned port = 0; port < PORTS_MAX; port++) {
		struct ip_prefix host = *prefix;
		const struct neighbour *neighbour;

		while ((neighbour = prefix_tree_next(&rib->neighbours[port], &host)) &&
		       prefix_holds(prefix, &neighbour->address)) {
			host = prefix_of_host(&neighbour->address);
			rib_publish(rib, &host);
		}
	}
}

void rib_publish(struct rib *rib, const struct ip_prefix *prefix)
{
	struct destination *destination = find_or_add(rib, prefix);
	const struct destination *source =
		destination->paths.count
			? destination
			: prefix_tree_match(&rib->destinations, &prefix->address, prefix->length);
	struct choice *old = destination->choice, *choice = choose(rib, prefix, source);

	if (choice != old)
		fib_set(rib->fib, prefix,
			choice	 ? choice->group
			: source ? source->choice->group
				 : NULL);
	destination->choice = choice;
	if (!choice) {
		prefix_tree_set(&rib->destinations, prefix, NULL);
		free_destination(destination);
	}
	if (choice != old && prefix->length < ip_address_bits(prefix->address.version))
		publish_neighbours_within(rib, prefix);
	choice_release(rib, old);
}

/* The route that a new one replaces: the first of its metric, and in IPv6 of its sort. */
static const struct path *replaced_by(const path_list *paths, const struct path *new)
{
	const struct path *first = NULL, *alike = NULL;

	for (uint32_t i = paths->count; i-- > 0;) {
		const struct path *path = &paths->items[i];

		if (rank_order(path, new))
			continue;
		first = path;
		if ((path->route == ROUTE_JOINED) == (new->route == ROUTE_JOINED))
			alike = path;
	}
	return alike ?: first;
}

static bool goes_before(const struct rib *rib, const struct path *new, const struct path *path,
			enum placing placing)
{
	int order = rank_order(new, path);

	return order ? order < 0
		     : placing == PLACE_FIRST ||
			       (placing == PLACE_AS_DUMPED && path->seen != rib->resync.number);
}

static void append_route(const struct rib *rib, path_list *paths, const struct linux_route *route)
{
	for (uint32_t i = 0; i < route->paths.count; i++) {
		struct path *path = list_add(paths);

		*path = route->paths.items[i];
		path->seen = rib->resync.number;
	}
}

/* A route that is there already keeps its place, unless a dump gives it another. */
void rib_add(struct rib *rib, const struct linux_route *route, enum placing placing)
{
	if (route->common.kind == PATH_RULED && !guards_take_table(rib, route))
		return;
	struct destination *destination = find_or_add(rib, &route->prefix);
	path_list old = destination->paths, new = {};
	const struct path *gone =
		placing == PLACE_INSTEAD ? replaced_by(&old, &route->common) : NULL;
	bool placed = false;

	for (uint32_t i = 0; i < old.count; i++)
		if (is_of_route(&old.items[i], &route->common))
			gone = &old.items[i];
	for (uint32_t i = 0; i < old.count; i++) {
		const struct path *path = &old.items[i];
		bool goes = gone && is_of_route(path, gone);

		if (!placed && (goes || ((!gone || placing == PLACE_AS_DUMPED) &&
					 goes_before(rib, &route->common, path, placing)))) {
			append_route(rib, &new, route);
			placed = true;
		}
		if (!goes)
			*list_add(&new) = *path;
	}
	if (!placed)
		append_route(rib, &new, route);
	free(old.items);
	destination->paths = new;
	rib_publish(rib, &route->prefix);
}

/* IPv6 can remove one path of a route. */
static bool names(const struct linux_route *route, const struct path *path)
{
	for (uint32_t i = 0; i < route->paths.count; i++) {
		const struct path *named = &route->paths.items[i];

		if (is_of_route(path, named) && path->interface == named->interface &&
		    ip_address_equal(&path->gateway, &named->gateway))
			return true;
	}
	return false;
}

void rib_remove(struct rib *rib, const struct linux_route *route)
{
	path_list *paths = &find_or_add(rib, &route->prefix)->paths;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < paths->count; i++)
		if (!names(route, &paths->items[i]))
			paths->items[kept++] = paths->items[i];
	paths->count = kept;
	rib_publish(rib, &route->prefix);
}

static enum placing placing_of(const struct nlmsghdr *message, const struct linux_route *route)
{
	if (message->nlmsg_flags & NLM_F_REPLACE)
		return PLACE_INSTEAD;
	return message->nlmsg_flags & NLM_F_APPEND || route->prefix.address.version == 6
		       ? PLACE_LAST
		       : PLACE_FIRST;
}

static void note_route(struct rib *rib, const struct nlmsghdr *message)
{
	struct linux_route route;
	bool is_copied = linux_route_read(&route, rib->host, message);
	bool removes = message->nlmsg_type == RTM_DELROUTE || message->nlmsg_flags & NLM_F_REPLACE;

	if (removes)
		resync_note_removal(rib, is_copied ? &route : NULL);
	if (!is_copied)
		return;
	/* Its guard may still wait for guards_step(). */
	if (removes)
		guards_review(rib, &route.prefix);
	bool enclosed = guards_enclose(rib, &route.prefix);

	if (message->nlmsg_type == RTM_DELROUTE)
		rib_remove(rib, &route);
	else
		rib_add(rib, &route, placing_of(message, &route));
	guards_review(rib, &route.prefix);
	if (guards_enclose(rib, &route.prefix) != enclosed)
		guards_review_within(rib, &route.prefix);
	free(route.paths.items);
}

static void note(struct rib *rib, const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = netlink_header(message, sizeof(*link));

	switch (message->nlmsg_type) {
	case RTM_NEWROUTE:
	case RTM_DELROUTE:
		note_route(rib, message);
		break;
	case RTM_NEWNEIGH:
	case RTM_DELNEIGH:
		neighbours_note(rib, message);
		break;
	case RTM_NEWNEXTHOP:
	case RTM_DELNEXTHOP:
		if (nexthops_note(rib, message))
			resync_request(rib);
		break;
	case RTM_NEWLINK:
	case RTM_DELLINK:
		if (link)
			choices_outdate(rib, SUBJECT_LINK, link->ifi_index, NULL);
		resync_request(rib);
		break;
	case RTM_NEWADDR:
	case RTM_DELADDR:
		resync_request(rib);
		break;
	default:
		break;
	}
}

void rib_note(struct rib *rib, const void *buffer, int size)
{
	for (const struct nlmsghdr *message = buffer; netlink_is_whole(message, size);
	     message = mnl_nlmsg_next(message, &size))
		note(rib, message);
}

void rib_init(struct rib *rib, struct host *host, struct fib *fib, struct mnl_socket *socket)
{
	*rib = (struct rib){.host = host, .fib = fib, .resync.netlink.socket = socket};
	TAILQ_INIT(&rib->nexthops_by_age);
	TAILQ_INIT(&rib->neighbours_by_age);
	resync_after_loss(rib);
}

void rib_free(struct rib *rib)
{
	prefix_tree_clear(&rib->destinations, free_destination);
	prefix_tree_clear(&rib->unreviewed, free);
	for (unsigned port = 0; port < PORTS_MAX; port++)
		prefix_tree_clear(&rib->neighbours[port], free);
	free(rib->lan.items);
	choices_free(rib);
	nexthops_free(rib);
	resync_free(rib);
}
