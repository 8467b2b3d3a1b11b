/* The dataplane's life, its queues to and from the control thread, and its counters. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "dataplane/core/sampler.h"
#include "dataplane/net/monitor_ping.h"
#include "dataplane/runtime/state.h"

#define TO_RX_SLOTS 4096
#define HAIRPIN_SLOTS 8192 /* holds all that the inbound ring can send back */
#define TO_HOST_SLOTS 2048
#define EVENT_SLOTS 4096
#define DRAIN_DEADLINE (5 * SECOND)

static struct rte_ring *queue_create(size_t item_size, unsigned slots)
{
	size_t size = rte_ring_get_memsize_elem(item_size, slots);
	struct rte_ring *ring = or_abort(aligned_alloc(RTE_CACHE_LINE_SIZE, size));

	rte_ring_init(ring, "queue", slots, 0);
	return ring;
}

static void mailbox_init(struct mailbox *mailbox, size_t item_size, unsigned slots)
{
	mailbox->ring = queue_create(item_size, slots);
	mailbox->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
}

static void mailbox_free(struct mailbox *mailbox)
{
	free(mailbox->ring);
	close(mailbox->fd);
}

static void port_table_init(struct port_table *ports, const struct dataplane_plan *plan)
{
	ports->count = plan->port_count;
	/* Backwards, so that each role ends up with its first port. */
	for (unsigned i = plan->port_count; i--;) {
		const struct port *port = ports->items[i] = plan->ports[i];
		struct next_hop *hop = &ports->port_hops[i];

		*hop = (struct next_hop){
			.vlan = port->vlan, .kind = HOP_READY, .port = i, .mtu = port->mtu};
		memcpy(hop->macs, port->peer_mac, sizeof(port->peer_mac));
		memcpy(hop->macs + sizeof(port->peer_mac), port->mac, sizeof(port->mac));
		ports->roles[i] = port->role;
		ports->of_linux = port->of_linux;
		ports->wholes[i] = i;
		if (port->lan_half)
			ports->wholes[port->lan_half] = i;
		ports->role_hops[port->role] = *hop;
		if (port->addressed)
			ports->role_hops[port->role].kind = HOP_NONE;
	}
}

static void name_crypto(struct dataplane *dataplane, const struct cryptodev *cryptodev)
{
	snprintf(dataplane->crypto_name, sizeof(dataplane->crypto_name), "%s%s%s",
		 cryptodev ? cryptodev_names(cryptodev) : "", cryptodev ? ", and on the CPU " : "",
		 crypto_engine_name(dataplane->workers[0].transformer->engine));
}

static bool watch_ports(struct dataplane *dataplane)
{
	const struct port_table *ports = &dataplane->ports;

	for (unsigned i = 0; i < ports->count; i++)
		if (ports->items[i]->ready_fd &&
		    !doorbell_watch(&dataplane->mailboxes.rx_bell, ports->items[i]->ready_fd))
			return false;
	return true;
}

static bool create_stages(struct dataplane *dataplane, const struct dataplane_plan *plan,
			  const char **cause)
{
	const struct placement *placement = &plan->placement;
	const struct slow_path slow = {plan->buffers, &dataplane->ports, &dataplane->mailboxes};
	struct worker_plan worker = {&dataplane->pipeline,
				     &dataplane->tables,
				     &dataplane->ports,
				     plan->buffers,
				     plan->crypto_engine,
				     plan->cryptodev,
				     .general_paths = plan->general_paths};

	dataplane->rx = or_abort(rx_create(&(struct rx_plan){
		.pipeline = &dataplane->pipeline,
		.tables = &dataplane->tables,
		.slow = slow,
		.worker_count = placement->worker_count,
		.has_worker = placement->threads[0].worker != NO_WORKER,
		.has_tx = placement->threads[0].tx,
		.alone = placement->thread_count == 1,
		.general_paths = plan->general_paths,
	}));
	dataplane->tx = or_abort(tx_create(&dataplane->pipeline, &dataplane->tables, &slow));
	for (unsigned i = 0; i < placement->worker_count; i++) {
		worker.index = i;
		worker.stall_seed = plan->stall_seed * (2 * i + 1);
		if (!worker_init(&dataplane->workers[i], &worker, cause))
			return false;
	}
	name_crypto(dataplane, plan->cryptodev);
	return true;
}

struct dataplane *dataplane_create(const struct dataplane_plan *plan, char *error,
				   size_t error_size)
{
	struct dataplane *dataplane =
		or_abort(aligned_alloc(_Alignof(struct dataplane), sizeof(*dataplane)));
	struct mailboxes *mailboxes = &dataplane->mailboxes;
	const char *cause = "too many open files";

	memset(dataplane, 0, sizeof(*dataplane));
	dataplane->placement = plan->placement;
	dataplane->busy_poll = plan->busy_poll;
	dataplane->buffers = plan->buffers;
	dataplane->pipeline.profile = plan->profile;
	port_table_init(&dataplane->ports, plan);
	mailboxes->to_rx = queue_create(sizeof(struct arrival), TO_RX_SLOTS);
	mailboxes->hairpin = queue_create(sizeof(struct arrival), HAIRPIN_SLOTS);
	mailbox_init(&mailboxes->to_host, sizeof(struct host_packet), TO_HOST_SLOTS);
	mailbox_init(&mailboxes->events, sizeof(struct dataplane_event), EVENT_SLOTS);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		mailboxes->flow_samples[i] =
			queue_create(sizeof(struct flow_sample), FLOW_SAMPLE_SLOTS);
	dataplane_init_tables(dataplane);
	if (mailboxes->events.fd >= 0 && mailboxes->to_host.fd >= 0 && watch_ports(dataplane) &&
	    create_stages(dataplane, plan, &cause))
		return dataplane;
	snprintf(error, error_size, "%s", cause);
	dataplane_destroy(dataplane);
	return NULL;
}

bool dataplane_start(struct dataplane *dataplane, char *error, size_t error_size)
{
	dataplane_reclaim(dataplane);
	dataplane->started = clock_now();
	tx_begin(dataplane->tx, dataplane->started);
	if (threads_start(dataplane, error, error_size))
		return true;
	dataplane->stopped = clock_now();
	return false;
}

bool dataplane_finished(const struct dataplane *dataplane)
{
	return rx_is_drained(dataplane->rx);
}

/* What the host's thread put in or left behind while the stages were stopping. */
static void empty_queues(struct dataplane *dataplane)
{
	struct arrival arrival;
	struct host_packet packet;

	while (!rte_ring_sc_dequeue_elem(dataplane->mailboxes.to_rx, &arrival, sizeof(arrival)) ||
	       !rte_ring_sc_dequeue_elem(dataplane->mailboxes.hairpin, &arrival, sizeof(arrival))) {
		rte_pktmbuf_free(arrival.mbuf);
		dataplane->inject_drops[DROP_QUEUE_FULL]++;
	}
	while (dataplane_take_for_host(dataplane, &packet, 1))
		rte_pktmbuf_free(packet.mbuf);
}

void dataplane_stop(struct dataplane *dataplane)
{
	if (!dataplane->started || dataplane->stopped)
		return;
	uint64_t deadline = clock_now() + DRAIN_DEADLINE;

	shared_store(dataplane->pipeline.stopping, true);
	dataplane_advance_epoch(dataplane);
	while (!dataplane_finished(dataplane) && clock_now() < deadline)
		usleep(200);
	threads_stop(dataplane);
	for (unsigned i = 0; i < dataplane->placement.worker_count; i++)
		if (worker_awaits_device(&dataplane->workers[i]))
			cryptodev_give_up(dataplane->workers[i].plan.cryptodev);
	dataplane->stopped = clock_now();
	empty_queues(dataplane);
}

void dataplane_destroy(struct dataplane *dataplane)
{
	if (!dataplane)
		return;
	dataplane_stop(dataplane);
	empty_queues(dataplane);
	dataplane_free_tables(dataplane);
	for (unsigned i = 0; i < WORKERS_MAX; i++)
		worker_free(&dataplane->workers[i]);
	rx_destroy(dataplane->rx);
	tx_destroy(dataplane->tx);
	doorbell_close(&dataplane->mailboxes.rx_bell);
	free(dataplane->mailboxes.to_rx);
	free(dataplane->mailboxes.hairpin);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		free(dataplane->mailboxes.flow_samples[i]);
	mailbox_free(&dataplane->mailboxes.to_host);
	mailbox_free(&dataplane->mailboxes.events);
	free(dataplane);
}

int dataplane_event_fd(const struct dataplane *dataplane)
{
	return dataplane->mailboxes.events.fd;
}

int dataplane_host_fd(const struct dataplane *dataplane)
{
	return dataplane->mailboxes.to_host.fd;
}

bool dataplane_take_event(struct dataplane *dataplane, struct dataplane_event *event)
{
	return mailbox_take(&dataplane->mailboxes.events, event, sizeof(*event), 1);
}

unsigned dataplane_take_for_host(struct dataplane *dataplane, struct host_packet *packets,
				 unsigned room)
{
	return mailbox_take(&dataplane->mailboxes.to_host, packets, sizeof(*packets), room);
}

static enum drop_reason inject(struct dataplane *dataplane, struct arrival *arrival,
			       const void *data, uint32_t length)
{
	/* Half of the queue is kept for the ICMP errors of the stages. */
	if (shared_load(dataplane->pipeline.stopping) ||
	    rte_ring_count(dataplane->mailboxes.to_rx) >= TO_RX_SLOTS / 2)
		return DROP_QUEUE_FULL;
	arrival->mbuf = buffer_copy(dataplane->buffers, data, length);
	if (!arrival->mbuf)
		return DROP_NO_BUFFER;
	if (mailbox_send_to_rx(&dataplane->mailboxes, arrival))
		return DROP_NONE;
	rte_pktmbuf_free(arrival->mbuf);
	return DROP_QUEUE_FULL;
}

void dataplane_inject(struct dataplane *dataplane, enum injection kind, uint32_t target,
		      const void *data, uint32_t length)
{
	static const uint8_t origins[] = {[INJECT_TWIN_FRAME] = ORIGIN_TWIN,
					  [INJECT_TUNNEL_PACKET] = ORIGIN_INTERFACE,
					  [INJECT_KEEPALIVE] = ORIGIN_REPLY};
	unsigned port =
		kind == INJECT_TWIN_FRAME ? target : dataplane->ports.role_hops[PORT_WAN].port;
	struct arrival arrival = arrival_from(origins[kind], port, NULL, clock_now());

	arrival.tunnel = kind == INJECT_TUNNEL_PACKET ? target : NO_TUNNEL;
	arrival.flags = ARRIVAL_KEEP_TTL;
	++*(kind == INJECT_KEEPALIVE ? &dataplane->injected_own : &dataplane->injected);
	enum drop_reason reason = inject(dataplane, &arrival, data, length);

	if (reason)
		dataplane->inject_drops[reason]++;
}

bool dataplane_ping(struct dataplane *dataplane, struct tunnel *tunnel,
		    const struct ip_address *from, const struct ip_address *to)
{
	struct ping_record *record = tunnel->pings;
	struct arrival arrival = arrival_from(
		ORIGIN_REPLY, dataplane->ports.role_hops[PORT_WAN].port, NULL, clock_now());
	uint8_t ip[PING_BYTES_MAX];

	/* A hub's pings leave room for Linux's packets. */
	if (rte_ring_count(dataplane->mailboxes.to_rx) >= TO_RX_SLOTS / 4)
		return false;
	uint32_t length = monitor_ping_write(ip, from, to, tunnel, arrival.time);

	shared_store(record->round_trips[record->sent % PINGS_AWAITED], 0);
	shared_publish(record->sent, record->sent + 1);
	arrival.tunnel = tunnel->id;
	arrival.flags = ARRIVAL_KEEP_TTL | ARRIVAL_SCHEDULED;
	dataplane->injected_own++;
	enum drop_reason reason = inject(dataplane, &arrival, ip, length);

	if (reason)
		dataplane->inject_drops[reason]++;
	return true;
}

static void add_port_stats(const struct port *port, struct dataplane_stats *stats)
{
	stats->in += shared_load(port->received) + port->missed;
	stats->drops[DROP_RX_MISSED] += port->missed;
	for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
		uint64_t refused = shared_load(port->drops[reason]);

		stats->in += refused;
		stats->drops[reason] += refused;
	}
}

/* The ends are read before the beginnings, so that a packet in flight is not counted twice. */
void dataplane_read_stats(const struct dataplane *dataplane, struct dataplane_stats *stats)
{
	const struct port_table *ports = &dataplane->ports;

	memset(stats, 0, sizeof(*stats));
	if (dataplane->started)
		stats->duration = (dataplane->stopped ? dataplane->stopped : clock_now()) -
				  dataplane->started;
	for (unsigned i = 0; i < ports->count; i++)
		stats->out += shared_load(ports->items[i]->sent);
	for (unsigned reason = 0; reason < DROP_REASONS; reason++)
		stats->drops[reason] = dataplane->inject_drops[reason];
	tx_add_stats(dataplane->tx, dataplane->stopped, stats);
	rx_add_stats(dataplane->rx, stats);
	for (unsigned i = 0; i < dataplane->placement.worker_count; i++)
		worker_add_stats(&dataplane->workers[i], i, stats);
	for (unsigned i = 0; i < ports->count; i++)
		add_port_stats(ports->items[i], stats);
	stats->in += dataplane->injected;
	stats->generated += dataplane->injected_own;
	stats->in_flight = stats->in + stats->generated - stats->out - stats->host;
	for (unsigned reason = 0; reason < DROP_REASONS; reason++)
		stats->in_flight -= stats->drops[reason];
}

unsigned dataplane_take_flow_samples(struct dataplane *dataplane, enum direction direction,
				     struct flow_sample *samples, unsigned room)
{
	return rte_ring_sc_dequeue_burst_elem(dataplane->mailboxes.flow_samples[direction], samples,
					      sizeof(*samples), room, NULL);
}

const char *dataplane_crypto_engine(const struct dataplane *dataplane)
{
	return dataplane->crypto_name;
}

uint64_t dataplane_heartbeat(const struct dataplane *dataplane, unsigned thread)
{
	return shared_load(dataplane->threads[thread].heartbeat);
}
