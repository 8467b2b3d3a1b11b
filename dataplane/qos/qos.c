/* The scheduler that RX calls. It reads no clock: every time comes from its caller. */
#include <stdlib.h>

#include "dataplane/core/fate_log.h"
#include "dataplane/qos/classes.h"
#include "dataplane/qos/spokes.h"
#include "ipsec/ip.h"

/* A burst shares one reading of the clock, so it may run this far ahead of the link. */
#define PASS_AHEAD (20 * MICROSECOND)
#define PRIORITY_RESERVE 8    /* one in this many places is kept for priority classes */
#define LOSSLESS_BACKLOG 1024 /* leaves the rest for fragments */

struct qos {
	struct bottleneck *link;
	struct queued *unused;
	uint32_t held;
	uint64_t skipped; /* how far its own times are ahead of the caller's */
	struct spokes spokes;
	struct classes classes;
	struct qos_plan plan; /* its lists are not kept */
	struct queued places[];
};

ALWAYS_INLINE struct qos_pass grant(struct qos *qos, unsigned index, unsigned dscp,
				    const struct qos_facts *facts, uint64_t now)
{
	const struct qos_class_plan *class = &qos->plan.classes[index];
	struct bottleneck *link = qos->link;
	uint32_t bytes = facts->wire_length + qos->plan.overhead;

	if (RARELY(link->capped >> index & 1)) {
		if (link->queues[index].cap.free_at > now + PASS_AHEAD)
			return (struct qos_pass){0};
		shaper_spend(&link->queues[index].cap, bytes, now);
	}
	shaper_wake(&link->shaper, now);
	shaper_add(&link->shaper, bytes);
	shared_add(class->counters->matched, 1);
	return (struct qos_pass){true, class->meter, class->outer_dscp[dscp]};
}

/* Apart, so that the usual case makes no call and has no registers to save. */
__attribute__((noinline)) static struct qos_pass
pass_after_search(struct qos *qos, unsigned dscp, const struct qos_facts *facts, uint64_t now)
{
	if (qos->spokes.count && spokes_find(&qos->spokes, facts->tunnel))
		return (struct qos_pass){0};
	return grant(qos, classes_find(&qos->classes, dscp, facts), dscp, facts, now);
}

struct qos_pass qos_pass(struct qos *qos, const uint8_t *ip, const struct qos_facts *facts,
			 uint64_t now)
{
	now += qos->skipped;
	if (qos->held || qos->link->shaper.free_at > now + PASS_AHEAD)
		return (struct qos_pass){0};
	unsigned dscp = ip_traffic_class(ip) >> 2;
	unsigned index = __builtin_ctz(classes_sieve(&qos->classes, dscp, facts->flow));

	if (qos->spokes.count || qos->classes.picky >> index & 1)
		return pass_after_search(qos, dscp, facts, now);
	return grant(qos, index, dscp, facts, now);
}

/* The longer a queue, the more it must leave free, so that slow tunnels cannot take every place. */
ALWAYS_INLINE bool has_place(const struct qos *qos, const struct bottleneck *bottleneck,
			     unsigned class)
{
	uint32_t capacity = qos->plan.capacity;
	uint32_t reserve = bottleneck->priority >> class & 1 ? 0 : capacity / PRIORITY_RESERVE;

	return bottleneck_has_room(bottleneck, class) &&
	       qos->held + bottleneck->queues[class].count / 2 < capacity - reserve;
}

enum drop_reason qos_enqueue(struct qos *qos, const struct arrival *arrival,
			     const struct qos_facts *facts, uint64_t now)
{
	unsigned dscp = ip_traffic_class(buffer_data(arrival->mbuf)) >> 2;
	unsigned index = classes_find(&qos->classes, dscp, facts);
	const struct qos_class_plan *class = &qos->plan.classes[index];
	struct spoke *spoke = qos->spokes.count ? spokes_find(&qos->spokes, facts->tunnel) : NULL;
	struct bottleneck *first = spoke ? spoke->bottleneck : qos->link;

	shared_add(class->counters->matched, 1);
	fate_note_class(arrival->mbuf, class->meter);
	if (!has_place(qos, first, index)) {
		shared_add(class->counters->queue_full, 1);
		return DROP_QUEUE_FULL;
	}
	struct queued *packet = qos->unused;

	qos->unused = packet->next;
	qos->held++;
	shared_add(class->counters->queued, 1);
	packet->arrival = *arrival;
	packet->arrival.traffic_class = class->meter;
	packet->arrival.dscp = class->outer_dscp[dscp];
	packet->bytes = facts->wire_length + qos->plan.overhead;
	packet->class = index;
	bottleneck_push(first, packet, now + qos->skipped);
	if (spoke)
		spokes_reschedule(&qos->spokes, spoke);
	return DROP_NONE;
}

ALWAYS_INLINE void release(struct qos *qos, struct queued *packet, enum drop_reason verdict,
			   struct arrival *arrival)
{
	struct qos_counters *counters = qos->plan.classes[packet->class].counters;

	*arrival = packet->arrival;
	arrival->verdict = verdict;
	shared_add(counters->queued, -1);
	if (RARELY(verdict == DROP_QUEUE_FULL))
		shared_add(counters->queue_full, 1);
	else if (RARELY(verdict))
		shared_add(counters->queue_delay, 1);
	packet->next = qos->unused;
	qos->unused = packet;
	qos->held--;
}

/* RFC 3168 5. The inner header takes the mark, and the outer one copies it. */
COLD static enum drop_reason signal_congestion(struct qos *qos, struct queued *packet)
{
	uint8_t *ip = buffer_data(packet->arrival.mbuf);

	if (!(ip_traffic_class(ip) & ECN_MASK))
		return DROP_QUEUE_DELAY;
	ip_set_traffic_class(ip, ip_traffic_class(ip) | ECN_CE);
	shared_add(qos->plan.classes[packet->class].counters->marked, 1);
	return DROP_NONE;
}

/* The next packet through this bottleneck, if one is due, and whether to drop it instead. */
ALWAYS_INLINE struct queued *serve(struct qos *qos, struct bottleneck *bottleneck, uint64_t now,
				   enum drop_reason *verdict)
{
	int class = bottleneck_choose(bottleneck, now);

	if (class < 0)
		return NULL;
	struct class_queue *queue = &bottleneck->queues[class];
	struct queued *packet = bottleneck_pop(bottleneck, class);
	/* The last packet in a queue is no standing queue, however long it has waited. */
	uint64_t waited = queue->count && now > packet->since ? now - packet->since : 0;

	*verdict = DROP_NONE;
	if (RARELY(codel_is_overrun(&queue->codel, waited, queue->target)))
		*verdict = DROP_QUEUE_DELAY;
	else if (RARELY(codel_signals(&queue->codel, waited, queue->target, now)))
		*verdict = signal_congestion(qos, packet);
	if (!*verdict)
		bottleneck_charge(bottleneck, packet, now);
	return packet;
}

/* Moves what is due on to the link's queues. Returns how many packets it dropped into arrivals. */
static unsigned serve_spokes(struct qos *qos, struct arrival *arrivals, unsigned room, uint64_t now)
{
	unsigned dropped = 0;

	while (dropped < room && spokes_next_due(&qos->spokes) <= now) {
		struct spoke *spoke = qos->spokes.heap[1];
		enum drop_reason verdict = DROP_NONE;
		struct queued *packet = serve(qos, spoke->bottleneck, now, &verdict);

		spokes_reschedule(&qos->spokes, spoke);
		if (!packet)
			break;
		if (!verdict && !bottleneck_has_room(qos->link, packet->class))
			verdict = DROP_QUEUE_FULL;
		if (verdict)
			release(qos, packet, verdict, &arrivals[dropped++]);
		else
			bottleneck_push(qos->link, packet, now);
	}
	return dropped;
}

/* The link first, since its packets are the older. */
static unsigned flush(struct qos *qos, struct arrival *arrivals, unsigned room)
{
	unsigned count = 0;

	while (count < room && qos->held) {
		struct spoke *spoke = qos->link->waiting ? NULL : qos->spokes.heap[1];
		struct bottleneck *from = spoke ? spoke->bottleneck : qos->link;

		release(qos, bottleneck_pop(from, __builtin_ctz(from->waiting)), DROP_NONE,
			&arrivals[count++]);
		if (spoke)
			spokes_reschedule(&qos->spokes, spoke);
	}
	return count;
}

unsigned qos_dequeue(struct qos *qos, struct arrival *arrivals, unsigned room, uint64_t now)
{
	enum drop_reason verdict;
	struct queued *packet;

	if (RARELY(now == NEVER))
		return flush(qos, arrivals, room);
	now += qos->skipped;
	unsigned count = qos->spokes.busy ? serve_spokes(qos, arrivals, room, now) : 0;

	while (count < room && (packet = serve(qos, qos->link, now, &verdict)))
		release(qos, packet, verdict, &arrivals[count++]);
	return count;
}

uint64_t qos_next_due(const struct qos *qos)
{
	uint64_t due = spokes_next_due(&qos->spokes);

	if (qos->link->waiting)
		due = RTE_MIN(due, bottleneck_next_due(qos->link));
	return due == NEVER ? NEVER : due - RTE_MIN(due, qos->skipped);
}

void qos_age(struct qos *qos, uint64_t time)
{
	qos->skipped += time;
}

unsigned qos_held(const struct qos *qos)
{
	return qos->held;
}

unsigned qos_room(const struct qos *qos)
{
	return qos->held < LOSSLESS_BACKLOG ? LOSSLESS_BACKLOG - qos->held : 0;
}

void qos_destroy(struct qos *qos)
{
	classes_free(&qos->classes);
	spokes_free(&qos->spokes);
	free(qos->link);
	free(qos);
}

struct qos *qos_create(const struct qos_plan *plan)
{
	struct qos *qos = calloc(1, sizeof(*qos) + plan->capacity * sizeof(*qos->places));

	if (!qos)
		return NULL;
	qos->plan = *plan;
	for (uint32_t i = plan->capacity; i--;) {
		qos->places[i].next = qos->unused;
		qos->unused = &qos->places[i];
	}
	qos->link = bottleneck_create(plan, plan->rate);
	if (qos->link && classes_init(&qos->classes, plan) && spokes_init(&qos->spokes, plan))
		return qos;
	qos_destroy(qos);
	return NULL;
}
