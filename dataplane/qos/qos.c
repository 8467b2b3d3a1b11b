/* The scheduler that RX calls. It reads no clock: every time comes from its caller. */
#include <stdlib.h>

#include "dataplane/core/buffers.h"
#include "dataplane/qos/classes.h"
#include "dataplane/qos/spokes.h"
#include "ipsec/ip.h"

/* A burst shares one reading of the clock, so it may run this far ahead of the link. */
#define PASS_AHEAD (20 * MICROSECOND)
#define PRIORITY_RESERVE 8    /* one in this many places is kept for priority classes */
#define LOSSLESS_BACKLOG 1024 /* leaves the rest for fragments */

struct scheduler {
	struct qos qos;
	struct bottleneck *link;
	struct queued *unused;
	uint32_t held;
	uint64_t skipped; /* how far its own times are ahead of the caller's */
	struct spokes spokes;
	struct classes classes;
	struct qos_plan plan; /* its lists are not kept */
	struct queued places[];
};

ALWAYS_INLINE struct qos_pass grant(struct scheduler *scheduler, unsigned index, unsigned dscp,
				    const struct qos_facts *facts, uint64_t now)
{
	const struct qos_class_plan *class = &scheduler->plan.classes[index];
	struct bottleneck *link = scheduler->link;
	uint32_t bytes = facts->wire_length + scheduler->plan.overhead;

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
__attribute__((noinline)) static struct qos_pass pass_after_search(struct scheduler *scheduler,
								   unsigned dscp,
								   const struct qos_facts *facts,
								   uint64_t now)
{
	if (scheduler->spokes.count && spokes_find(&scheduler->spokes, facts->tunnel))
		return (struct qos_pass){0};
	return grant(scheduler, classes_find(&scheduler->classes, dscp, facts), dscp, facts, now);
}

static struct qos_pass pass(struct qos *qos, const uint8_t *ip, const struct qos_facts *facts,
			    uint64_t now)
{
	struct scheduler *scheduler = (struct scheduler *)qos;

	now += scheduler->skipped;
	if (scheduler->held || scheduler->link->shaper.free_at > now + PASS_AHEAD)
		return (struct qos_pass){0};
	unsigned dscp = ip_traffic_class(ip) >> 2;
	unsigned index = __builtin_ctz(classes_sieve(&scheduler->classes, dscp, facts->flow));

	if (scheduler->spokes.count || scheduler->classes.picky >> index & 1)
		return pass_after_search(scheduler, dscp, facts, now);
	return grant(scheduler, index, dscp, facts, now);
}

/* The longer a queue, the more it must leave free, so that slow tunnels cannot take every place. */
ALWAYS_INLINE bool has_place(const struct scheduler *scheduler, const struct bottleneck *bottleneck,
			     unsigned class)
{
	uint32_t capacity = scheduler->plan.capacity;
	uint32_t reserve = bottleneck->priority >> class & 1 ? 0 : capacity / PRIORITY_RESERVE;

	return bottleneck_has_room(bottleneck, class) &&
	       scheduler->held + bottleneck->queues[class].count / 2 < capacity - reserve;
}

static enum drop_reason enqueue(struct qos *qos, const struct arrival *arrival,
				const struct qos_facts *facts, uint64_t now)
{
	struct scheduler *scheduler = (struct scheduler *)qos;
	unsigned dscp = ip_traffic_class(buffer_data(arrival->mbuf)) >> 2;
	unsigned index = classes_find(&scheduler->classes, dscp, facts);
	const struct qos_class_plan *class = &scheduler->plan.classes[index];
	struct spoke *spoke =
		scheduler->spokes.count ? spokes_find(&scheduler->spokes, facts->tunnel) : NULL;
	struct bottleneck *first = spoke ? spoke->bottleneck : scheduler->link;

	shared_add(class->counters->matched, 1);
	if (!has_place(scheduler, first, index)) {
		shared_add(class->counters->queue_full, 1);
		return DROP_QUEUE_FULL;
	}
	struct queued *packet = scheduler->unused;

	scheduler->unused = packet->next;
	scheduler->held++;
	shared_add(class->counters->queued, 1);
	packet->arrival = *arrival;
	packet->arrival.traffic_class = class->meter;
	packet->arrival.dscp = class->outer_dscp[dscp];
	packet->bytes = facts->wire_length + scheduler->plan.overhead;
	packet->class = index;
	bottleneck_push(first, packet, now + scheduler->skipped);
	if (spoke)
		spokes_reschedule(&scheduler->spokes, spoke);
	return DROP_NONE;
}

ALWAYS_INLINE void release(struct scheduler *scheduler, struct queued *packet,
			   enum drop_reason verdict, struct arrival *arrival)
{
	struct qos_counters *counters = scheduler->plan.classes[packet->class].counters;

	*arrival = packet->arrival;
	arrival->verdict = verdict;
	shared_add(counters->queued, -1);
	if (RARELY(verdict == DROP_QUEUE_FULL))
		shared_add(counters->queue_full, 1);
	else if (RARELY(verdict))
		shared_add(counters->queue_delay, 1);
	packet->next = scheduler->unused;
	scheduler->unused = packet;
	scheduler->held--;
}

/* RFC 3168 5. The inner header takes the mark, and the outer one copies it. */
COLD static enum drop_reason signal_congestion(struct scheduler *scheduler, struct queued *packet)
{
	uint8_t *ip = buffer_data(packet->arrival.mbuf);

	if (!(ip_traffic_class(ip) & ECN_MASK))
		return DROP_QUEUE_DELAY;
	ip_set_traffic_class(ip, ip_traffic_class(ip) | ECN_CE);
	shared_add(scheduler->plan.classes[packet->class].counters->marked, 1);
	return DROP_NONE;
}

/* The next packet through this bottleneck, if one is due, and whether to drop it instead. */
ALWAYS_INLINE struct queued *serve(struct scheduler *scheduler, struct bottleneck *bottleneck,
				   uint64_t now, enum drop_reason *verdict)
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
		*verdict = signal_congestion(scheduler, packet);
	if (!*verdict)
		bottleneck_charge(bottleneck, packet, now);
	return packet;
}

/* Moves what is due on to the link's queues. Returns how many packets it dropped into arrivals. */
static unsigned serve_spokes(struct scheduler *scheduler, struct arrival *arrivals, unsigned room,
			     uint64_t now)
{
	unsigned dropped = 0;

	while (dropped < room && spokes_next_due(&scheduler->spokes) <= now) {
		struct spoke *spoke = scheduler->spokes.heap[1];
		enum drop_reason verdict = DROP_NONE;
		struct queued *packet = serve(scheduler, spoke->bottleneck, now, &verdict);

		spokes_reschedule(&scheduler->spokes, spoke);
		if (!packet)
			break;
		if (!verdict && !bottleneck_has_room(scheduler->link, packet->class))
			verdict = DROP_QUEUE_FULL;
		if (verdict)
			release(scheduler, packet, verdict, &arrivals[dropped++]);
		else
			bottleneck_push(scheduler->link, packet, now);
	}
	return dropped;
}

/* The link first, since its packets are the older. */
static unsigned flush(struct scheduler *scheduler, struct arrival *arrivals, unsigned room)
{
	unsigned count = 0;

	while (count < room && scheduler->held) {
		struct spoke *spoke = scheduler->link->waiting ? NULL : scheduler->spokes.heap[1];
		struct bottleneck *from = spoke ? spoke->bottleneck : scheduler->link;

		release(scheduler, bottleneck_pop(from, __builtin_ctz(from->waiting)), DROP_NONE,
			&arrivals[count++]);
		if (spoke)
			spokes_reschedule(&scheduler->spokes, spoke);
	}
	return count;
}

static unsigned dequeue(struct qos *qos, struct arrival *arrivals, unsigned room, uint64_t now)
{
	struct scheduler *scheduler = (struct scheduler *)qos;
	enum drop_reason verdict;
	struct queued *packet;

	if (RARELY(now == NEVER))
		return flush(scheduler, arrivals, room);
	now += scheduler->skipped;
	unsigned count = scheduler->spokes.busy ? serve_spokes(scheduler, arrivals, room, now) : 0;

	while (count < room && (packet = serve(scheduler, scheduler->link, now, &verdict)))
		release(scheduler, packet, verdict, &arrivals[count++]);
	return count;
}

static uint64_t next_due(const struct qos *qos)
{
	const struct scheduler *scheduler = (const struct scheduler *)qos;
	uint64_t due = spokes_next_due(&scheduler->spokes);

	if (scheduler->link->waiting)
		due = RTE_MIN(due, bottleneck_next_due(scheduler->link));
	return due == NEVER ? NEVER : due - RTE_MIN(due, scheduler->skipped);
}

static void age(struct qos *qos, uint64_t time)
{
	((struct scheduler *)qos)->skipped += time;
}

static unsigned room(const struct qos *qos)
{
	uint32_t held = ((const struct scheduler *)qos)->held;

	return held < LOSSLESS_BACKLOG ? LOSSLESS_BACKLOG - held : 0;
}

static void destroy(struct qos *qos)
{
	struct scheduler *scheduler = (struct scheduler *)qos;

	classes_free(&scheduler->classes);
	spokes_free(&scheduler->spokes);
	free(scheduler->link);
	free(scheduler);
}

struct qos *qos_create(const struct qos_plan *plan)
{
	static const struct qos_ops ops = {pass, enqueue, dequeue, next_due, room, age, destroy};
	struct scheduler *scheduler =
		calloc(1, sizeof(*scheduler) + plan->capacity * sizeof(*scheduler->places));

	if (!scheduler)
		return NULL;
	scheduler->qos.ops = &ops;
	scheduler->plan = *plan;
	for (uint32_t i = plan->capacity; i--;) {
		scheduler->places[i].next = scheduler->unused;
		scheduler->unused = &scheduler->places[i];
	}
	scheduler->link = bottleneck_create(plan, plan->rate);
	if (scheduler->link && classes_init(&scheduler->classes, plan) &&
	    spokes_init(&scheduler->spokes, plan))
		return &scheduler->qos;
	destroy(&scheduler->qos);
	return NULL;
}
