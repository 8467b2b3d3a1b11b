/*
 * The dataplane as the control thread sees it. Unless a comment says otherwise, only that thread
 * calls these, and none of them waits for a stage.
 */
#pragma once

#include "crypto/cryptodev/cryptodev.h"
#include "dataplane/core/buffers.h"
#include "dataplane/core/events.h"
#include "dataplane/core/port.h"
#include "dataplane/core/trace.h"
#include "dataplane/runtime/placement.h"
#include "dataplane/tables/listeners.h"
#include "dataplane/tables/tunnel.h"
#include "ipsec/lookup/policy.h"

/* Buffers that the stages, their queues and their threads' caches may hold, without QoS. */
#define DATAPLANE_BUFFERS(threads) (12288 + 768 * ((threads) + 2))

struct dataplane;
struct qos;

struct dataplane_plan {
	struct port *ports[PORTS_MAX]; /* at least one of each role; they stay the caller's */
	unsigned port_count;
	const struct buffers *buffers;
	struct placement placement;
	enum crypto_engine_choice crypto_engine;
	struct cryptodev *cryptodev; /* or NULL; it stays the caller's */
	bool busy_poll;
	bool profile;	     /* fill in stage_times */
	bool general_paths;  /* for tests: take no short path */
	uint64_t stall_seed; /* not 0: workers pause at random, to shake out ordering faults */
};

/* Life. Until a policy is set, everything is discarded. */

struct dataplane *dataplane_create(const struct dataplane_plan *plan, char *error,
				   size_t error_size);
bool dataplane_start(struct dataplane *dataplane, char *error, size_t error_size);
/* True once every port has given its last frame and nothing is in flight. */
bool dataplane_finished(const struct dataplane *dataplane);
/* Stops receiving, waits for what is in flight, and joins the threads. */
void dataplane_stop(struct dataplane *dataplane);
/* Frees whatever is still set or retired. Remove the SAs and tunnels first. */
void dataplane_destroy(struct dataplane *dataplane);

/*
 * Changes. Each takes effect within a millisecond. What is handed over becomes the dataplane's,
 * and what it replaces is freed by dataplane_reclaim() once no packet can hold it. These small
 * allocations abort the process if they fail, since half a change cannot be undone.
 */

void dataplane_set_policy(struct dataplane *dataplane, struct policy *policy);
/* What the WAN may send to the gateway itself, and so what the gateway may answer. Copied. */
void dataplane_set_host_allow(struct dataplane *dataplane, const struct selector_list *allow);
/* Where IPsec packets end: every tunnel's local address, and its port if it takes ESP in UDP. */
void dataplane_set_listeners(struct dataplane *dataplane, struct listeners *listeners);
void dataplane_set_fib(struct dataplane *dataplane, struct fib *fib);
/*
 * After changes to that FIB. Raises the epoch only if they concern what RX has cached or queued.
 * True if the way to some peer may be another.
 */
bool dataplane_routes_changed(struct dataplane *dataplane);
/* Which of source << 16 | destination count in the choice among a route's hops. */
void dataplane_hash_ports(struct dataplane *dataplane, unsigned version, uint32_t mask);
/* NULL turns it off. What the old one still holds goes to the new one, in order. */
void dataplane_set_qos(struct dataplane *dataplane, struct qos *qos);

struct tunnel *dataplane_add_tunnel(struct dataplane *dataplane);
void dataplane_set_tunnel(struct dataplane *dataplane, struct tunnel *tunnel,
			  const struct tunnel_settings *settings);
void dataplane_set_standing(struct dataplane *dataplane, struct tunnel *tunnel,
			    enum tunnel_standing standing);
/* Takes a record from malloc(), or NULL for a tunnel that has no monitor. */
void dataplane_set_pings(struct dataplane *dataplane, struct tunnel *tunnel,
			 struct ping_record *pings);
/* Remove its SAs first, and set a policy that does not name it. */
void dataplane_remove_tunnel(struct dataplane *dataplane, struct tunnel *tunnel);

/* An inbound SA is live from now. An outbound one goes ahead of its tunnel's others. */
void dataplane_add_sa(struct dataplane *dataplane, struct sa *sa);
/* Unpublishes it, if it was added. The caller then hands it to dataplane_defer(). */
void dataplane_remove_sa(struct dataplane *dataplane, struct sa *sa);
void dataplane_move_sa(struct dataplane *dataplane, struct sa *sa, const struct endpoints *ends);
/* Not for a negotiated SA, which is found by them. */
void dataplane_set_sa_selectors(struct dataplane *dataplane, struct sa *sa,
				const struct selector_list *selectors);
/* Gives an inbound SA a window of this size, which forgets nothing that was seen. */
void dataplane_resize_window(struct dataplane *dataplane, struct sa *sa, uint32_t size);
/* From now on it drops everything, as sa_expired. */
void dataplane_expire_sa(struct dataplane *dataplane, struct sa *sa);

/* Calls release(object), from dataplane_reclaim(), once no stage or packet can hold the object. */
void dataplane_retire(struct dataplane *dataplane, void (*release)(void *), void *object);
/* The same for what the last change unpublished, but RX keeps its decisions for other tunnels. */
void dataplane_defer(struct dataplane *dataplane, void (*release)(void *), void *object);
/* Call it every few milliseconds while it returns true, which means that more is waiting. */
bool dataplane_reclaim(struct dataplane *dataplane);

/* Events, and the host. One other thread may take over the host's three. */

/* Each is an eventfd: read it, then take until nothing is left. */
int dataplane_event_fd(const struct dataplane *dataplane);
int dataplane_host_fd(const struct dataplane *dataplane);
bool dataplane_take_event(struct dataplane *dataplane, struct dataplane_event *event);
unsigned dataplane_take_for_host(struct dataplane *dataplane, struct host_packet *packets,
				 unsigned room);

enum injection {
	INJECT_TWIN_FRAME, /* an untagged Ethernet frame from a port's twin; target is the port */
	INJECT_TUNNEL_PACKET, /* an IP packet from a routed tunnel's interface; target is its id,
				 or NO_TUNNEL for one of the host's that the policy is to judge */
	INJECT_KEEPALIVE,     /* an IP packet of the gateway's own for the WAN, past the policy */
};

/* Copies the bytes. Any thread may call it. A packet that finds no room is a named drop. */
void dataplane_inject(struct dataplane *dataplane, enum injection kind, uint32_t target,
		      const void *data, uint32_t length);

/* Has the tunnel send its monitor's next ping, past any QoS. False if there is no room just now. */
bool dataplane_ping(struct dataplane *dataplane, struct tunnel *tunnel,
		    const struct ip_address *from, const struct ip_address *to);

/* Watching. */

void dataplane_read_stats(const struct dataplane *dataplane, struct dataplane_stats *stats);
/* The more often they are taken, the more there are. */
unsigned dataplane_take_flow_samples(struct dataplane *dataplane, enum direction direction,
				     struct flow_sample *samples, unsigned room);
const char *dataplane_crypto_engine(const struct dataplane *dataplane);
/* Counts a thread's turns, so one that stands still is stalled. A sleeper turns every 100 ms. */
uint64_t dataplane_heartbeat(const struct dataplane *dataplane, unsigned thread);
/* The largest inner packet that the tunnel takes whole through this SA's present route. */
uint32_t dataplane_inner_mtu(const struct dataplane *dataplane, const struct sa *sa);

enum sa_path_fault {
	PATH_OK,
	PATH_NO_LOCAL_ADDRESS,
	PATH_NO_ROUTE,
	PATH_NO_LINK,
};

/* Why no packet can leave for the peer. A remote of version 0 asks only about the local address. */
enum sa_path_fault dataplane_path_fault(const struct dataplane *dataplane,
					const struct ip_address *local,
					const struct ip_address *remote);
/* Another number whenever dataplane_path_fault() may have another answer. */
uint64_t dataplane_paths_version(const struct dataplane *dataplane);
/* Traces into a ring of count records, at most 65,536, or stops for 0. Good until the next call. */
struct trace *dataplane_trace(struct dataplane *dataplane, uint32_t count);
