/*
 * The routing information base: a copy of Linux's main and local tables, its next-hop objects and
 * the twins' neighbours. A change to it changes the FIB, at a cost that follows what it affects.
 */
#pragma once

#include <sys/queue.h>

#include "ctrl/gateway/service.h"
#include "ctrl/host/rib/linux_routes.h"
#include "ctrl/host/rib/prefix_tree.h"

/* A prefix in the FIB. */
struct destination {
	struct ip_prefix prefix;
	path_list paths; /* the most preferred first; none in a neighbour's host route */
	struct choice *choice;
	uint32_t backstop; /* the metric of the route that one stands before, or 0 */
};

/* The best of some paths, worked out once for all the prefixes that have them. */
struct choice {
	path_list paths;
	struct ip_address neighbour;  /* the prefix's one address, if it is a known neighbour's */
	uint8_t length, route_length; /* these differ in a neighbour's host route */
	bool is_lan;		      /* on a port with role: both, it leads to the LAN half */

	struct fib_group *group;
	bool is_void;	/* all its paths are ignored */
	bool tunnelled; /* some route leads into a tunnel, other than for the link's own subnet */
	bool encloses;	/* and the best one leads nowhere else */
	uint32_t tunnel_metric; /* the least of such a route */

	uint32_t users;
	struct dependency *dependencies;
	bool outdated;
	LIST_ENTRY(choice) link; /* while it is outdated */
};

struct nexthop {
	uint32_t id, seen;
	path_list paths;
	TAILQ_ENTRY(nexthop) link;
};

struct neighbour {
	struct ip_address address;
	uint8_t port;
	uint8_t mac[6];
	bool usable; /* one that is not is kept only while it is asked for */
	uint32_t seen;
	TAILQ_ENTRY(neighbour) link;

	bool asked;  /* Linux was told to probe it, and its announcements are not all read yet */
	bool pinned; /* one of them made it permanent, as follows */
	uint8_t pinned_mac[6], pinned_flags;
	struct neighbour *next_asked;
};

enum resync_phase {
	RESYNC_IDLE,
	RESYNC_NEXTHOPS,
	RESYNC_NEIGHBOURS,
	RESYNC_ROUTES,
	RESYNC_ENDING, /* the announcements of its last moments are read first */
	RESYNC_SWEEP,
};

struct resync {
	enum resync_phase phase;
	uint32_t number; /* of the latest dump */
	bool wanted;	 /* Linux may have changed something silently since that began */
	bool awaited;	 /* it began for such a reason, and has not ended */
	bool disturbed;	 /* it may have skipped something */
	bool spoilt;	 /* it failed, or announcements were lost meanwhile */
	unsigned doubt;	 /* while not 0, routes may be missing from the copy */
	uint64_t started, rested, due,
		patience; /* the next begins when due, and not before rested */
	void *withdrawn;  /* a search tree of the routes that went meanwhile */
	struct ip_prefix swept;
	struct netlink netlink;
};

struct rib {
	struct host *host;
	struct fib *fib;
	struct prefix_tree destinations, neighbours[PORTS_MAX];
	struct prefix_tree unreviewed;	     /* the prefixes within which guards may be wrong */
	void *choices, *subjects, *nexthops; /* search trees */
	LIST_HEAD(, choice) outdated;
	TAILQ_HEAD(, nexthop) nexthops_by_age; /* the one last seen is last */
	TAILQ_HEAD(, neighbour) neighbours_by_age;
	struct neighbour *asked;
	struct config_prefixes lan; /* a copy of the configuration's */
	bool bypasses;		    /* what no tunnel takes leaves in clear */
	uint32_t warned_table;
	struct resync resync;
};

/* rib.c */

/* Takes over the socket, for dumps. The FIB stays the caller's. */
void rib_init(struct rib *rib, struct host *host, struct fib *fib, struct mnl_socket *socket);
void rib_free(struct rib *rib);
/* Takes in a buffer of Linux's announcements. */
void rib_note(struct rib *rib, const void *buffer, int size);
/* Where it goes among the routes of its metric. */
enum placing {
	PLACE_FIRST,
	PLACE_LAST,
	PLACE_INSTEAD,
	PLACE_AS_DUMPED,
};
void rib_add(struct rib *rib, const struct linux_route *route, enum placing placing);
void rib_remove(struct rib *rib, const struct linux_route *route);
/* Brings the FIB up to date for this prefix, after its paths or its neighbour came or went. */
void rib_publish(struct rib *rib, const struct ip_prefix *prefix);

/* best_path.c */

/* Works out its hops from its paths, their links' carriers and the neighbours. */
void best_path_choose(struct rib *rib, struct choice *choice);

/* choices.c */

/* What a choice may depend on. Its number is an interface's, a neighbour's port, or an id. */
enum subject_kind {
	SUBJECT_LINK,
	SUBJECT_NEIGHBOUR,
	SUBJECT_NEXTHOP,
};

/* The key has its first five fields set, and no others. */
struct choice *choice_take(struct rib *rib, const struct choice *key);
/* Takes NULL. */
void choice_release(struct rib *rib, struct choice *choice);
void choice_depend(struct rib *rib, struct choice *choice, enum subject_kind kind, uint32_t number,
		   const struct ip_address *address);
/* Returns whether any choice depends on it. */
bool choices_outdate(struct rib *rib, enum subject_kind kind, uint32_t number,
		     const struct ip_address *address);
void choices_outdate_all(struct rib *rib);
/* Makes one outdated choice again. False if there is none. */
bool choices_step(struct rib *rib);
/* Their groups stay in the FIB. */
void choices_free(struct rib *rib);

/* nexthops.c */

const struct nexthop *nexthops_find(const struct rib *rib, uint32_t id);
/* RTM_NEWNEXTHOP or RTM_DELNEXTHOP. True if it changes or removes one that routes use. */
bool nexthops_note(struct rib *rib, const struct nlmsghdr *message);
/* Asks Linux about the object that a dump's message, which may be old by now, speaks of. */
void nexthops_check(struct rib *rib, const struct nlmsghdr *message);
/* Asks about one that the dump did not show. False if there is none. */
bool nexthops_sweep(struct rib *rib);
void nexthops_free(struct rib *rib);

/* neighbours.c. The first four are as for next-hop objects. */

const struct neighbour *neighbours_find(const struct rib *rib, unsigned port,
					const struct ip_address *address);
void neighbours_note(struct rib *rib, const struct nlmsghdr *message);
void neighbours_check(struct rib *rib, const struct nlmsghdr *message);
bool neighbours_sweep(struct rib *rib);
/* Has Linux find or confirm its MAC, unless the entry is the operator's. */
void neighbours_resolve(struct rib *rib, unsigned port, const struct ip_address *address);
/* Call it whenever all announcements have been read. */
void neighbours_settle(struct rib *rib);

/* guards.c */

/* Adds or drops this prefix's guard, as its routes and the next wider one's require. */
void guards_review(struct rib *rib, const struct ip_prefix *prefix);
/* Whether traffic that falls to this prefix, or past it to a wider one, stays in a tunnel. */
bool guards_enclose(const struct rib *rib, const struct ip_prefix *prefix);
/* The same review for all that lie within the prefix, by guards_step(). */
void guards_review_within(struct rib *rib, const struct ip_prefix *prefix);
/* Whether another table's routes into tunnels are copied, for their guards' sake. */
bool guards_take_table(struct rib *rib, const struct linux_route *route);
/* False if there is nothing to do. */
bool guards_step(struct rib *rib);

/* resync.c */

/* Linux may have removed or changed routes without a word. */
void resync_request(struct rib *rib);
/* Announcements were lost. */
void resync_after_loss(struct rib *rib);
/* Linux announced that it removed or replaced a route, which is NULL if it is not one to copy. */
void resync_note_removal(struct rib *rib, const struct linux_route *route);
/* Call it only when all announcements have been read. False if there is nothing to do by now. */
bool resync_step(struct rib *rib, uint64_t now);
void resync_free(struct rib *rib);

/* describe.c */

/* Answers the "routes" command. Takes a NULL rib. */
void rib_describe(const struct rib *rib, struct control_client *client);
