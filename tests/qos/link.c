#include "tests/qos/link.h"

#include <math.h>
#include <stdlib.h>

#include "ipsec/ip.h"

#define BOOT_TIME (1000 * SECOND) /* the caller's clock does not start at 0 */

struct packet {
	struct rte_mbuf mbuf;
	uint8_t header[IPV4_HEADER];
	struct source *source;
	uint64_t number, time;
};

int link_create(void **state)
{
	struct link *link = aligned_alloc(_Alignof(struct link), sizeof(*link));

	*link = (struct link){
		.plan = {100 * MBIT, .overhead = 14, .capacity = 16384, .target = 5 * MILLISECOND},
		.random = 1,
	};
	*state = link;
	return 0;
}

int link_destroy(void **state)
{
	struct link *link = *state;

	link_flush(link);
	qos_destroy(link->qos);
	free(link);
	return 0;
}

struct qos_class_plan *link_class(struct link *link, struct qos_class_plan class)
{
	unsigned index = link->plan.class_count++;

	class.match = (struct qos_match){UINT64_MAX, {0, UINT16_MAX}};
	class.weight = class.weight ?: 1;
	class.limit = class.limit ?: 1000;
	class.meter = index;
	class.counters = &link->counters[index];
	if (index)
		link->plan.classes[index - 1].match.dscps = 1ull << (index - 1);
	link->plan.classes[index] = class;
	return &link->plan.classes[index];
}

struct source *link_source(struct link *link, struct source source)
{
	source.due = source.start;
	source.burst = source.burst ?: 1;
	link->sources[link->source_count] = source;
	return &link->sources[link->source_count++];
}

static uint64_t bits_of(const struct link *link, uint32_t size)
{
	return 8ull * (size + ENCAPSULATION + link->plan.overhead);
}

uint64_t link_packet_time(const struct link *link, uint32_t size, uint64_t rate)
{
	return rate ? bits_of(link, size) * SECOND / rate : 0;
}

static void transmit(struct link *link, const struct packet *packet)
{
	struct source *source = packet->source;
	uint64_t start = RTE_MAX(link->now, link->wire_free_at);

	link->wire_queue_max = RTE_MAX(link->wire_queue_max, start - link->now);
	link->wire_free_at = start + link_packet_time(link, source->size, link->plan.rate);
	assert_true(packet->number > source->last_number);
	source->last_number = packet->number;
	source->sent++;
	source->bits += bits_of(link, source->size);
	source->delay_last = link->wire_free_at - packet->time;
	source->delay_max = RTE_MAX(source->delay_max, source->delay_last);
	source->over_bound += source->delay_last > link->delay_bound;
	source->marked += (packet->header[1] & ECN_MASK) == ECN_CE;
}

static void finish(struct link *link, struct packet *packet, enum drop_reason verdict)
{
	struct source *source = packet->source;

	if (!verdict)
		transmit(link, packet);
	source->full += verdict == DROP_QUEUE_FULL;
	source->late += verdict == DROP_QUEUE_DELAY;
	if (!source->first_signal && source->late + source->marked)
		source->first_signal = link->now;
	free(packet);
}

static void offer(struct link *link, struct source *source)
{
	struct packet *packet = aligned_alloc(_Alignof(struct packet), sizeof(*packet));
	struct flow flow = {.version = 4, .protocol = IPPROTO_UDP};
	struct qos_facts facts = {&flow, source->tunnel, source->size + ENCAPSULATION,
				  source->size};
	uint64_t now = BOOT_TIME + link->now;

	*packet = (struct packet){.mbuf = {.buf_addr = packet->header},
				  .header = {0x45, source->dscp << 2 | source->ecn},
				  .source = source,
				  .number = ++source->offered,
				  .time = source->due};
	packet->mbuf.pkt_len = source->size;
	if (!link->room && qos_pass(link->qos, packet->header, &facts, now).granted) {
		finish(link, packet, DROP_NONE);
		return;
	}
	enum drop_reason verdict =
		qos_enqueue(link->qos, &(struct arrival){.mbuf = &packet->mbuf}, &facts, now);

	if (verdict)
		finish(link, packet, verdict);
	else if (++link->held > link->held_max)
		link->held_max = link->held;
}

static uint64_t next_gap(struct link *link, const struct source *source)
{
	uint64_t gap = source->burst * link_packet_time(link, source->size, source->rate);

	if (!source->random)
		return gap;
	link->random = link->random * 6364136223846793005 + 1442695040888963407;
	return -log(((link->random >> 11) + 1) * 0x1p-53) * gap;
}

/* Returns when the next packet will come. */
static uint64_t receive(struct link *link)
{
	uint64_t next = NEVER;

	for (struct source *source = link->sources; source < link->sources + link->source_count;
	     source++) {
		while (source->due <= link->now) {
			for (unsigned i = 0; i < source->burst; i++)
				offer(link, source);
			source->due += next_gap(link, source);
			if (source->stop && source->due >= source->stop)
				source->due = NEVER;
		}
		next = RTE_MIN(next, source->due);
	}
	return next;
}

static unsigned serve(struct link *link, unsigned room, uint64_t now)
{
	struct arrival arrival;
	unsigned count = 0;

	while (count < room && qos_dequeue(link->qos, &arrival, 1, now)) {
		count += !arrival.verdict;
		link->held--;
		finish(link, (struct packet *)arrival.mbuf, arrival.verdict);
	}
	return count;
}

void link_run(struct link *link, uint64_t duration)
{
	link->qos = link->qos ?: qos_create(&link->plan);
	for (uint64_t end = link->now + duration; link->now < end;) {
		uint64_t next = receive(link);

		serve(link, link->room ?: UINT32_MAX, BOOT_TIME + link->now);
		uint64_t due = qos_next_due(link->qos);

		assert_int_equal(due == NEVER, !link->held);
		/* A time that has passed would have RX spin. */
		assert_true(link->room || due > BOOT_TIME + link->now);
		next = link->poll ? link->now + link->poll : RTE_MIN(next, due - BOOT_TIME);
		link->now = RTE_MIN(next, end);
	}
}

unsigned link_flush(struct link *link)
{
	return serve(link, UINT32_MAX, NEVER);
}
