#include "dataplane/core/sampler.h"

#include "dataplane/core/events.h"
#include "dataplane/tables/tunnel.h"

#define SAMPLES_A_DOUBLING 32

COLD static void take_sample(struct rte_ring *queue, const struct ipsec_packet *packet,
			     enum direction direction, uint32_t weight)
{
	struct flow_sample sample = {.length = packet->length, .weight = weight};
	struct ip_layout layout;

	if (!packet->sa || (direction == INBOUND && packet->verdict) ||
	    !ip_read_flow(packet->data, packet->length, direction, &sample.flow, &layout))
		return;
	sample.tunnel = packet->sa->tunnel->id;
	rte_ring_sp_enqueue_elem(queue, &sample, sizeof(sample));
}

/* One packet at random of each run of so many, so that no pattern in the traffic biases it. */
void sample_flows(struct rte_ring *queue, uint64_t *random, const struct batch *batch,
		  enum direction direction)
{
	for (uint32_t first = 0, run; first < batch->count; first += run) {
		run = 1u << rte_ring_count(queue) / SAMPLES_A_DOUBLING;
		*random = *random * 6364136223846793005 + 1442695040888963407;
		uint32_t chosen = first + ((*random >> 32) * run >> 32);

		if (chosen < batch->count)
			take_sample(queue, &batch->packets[chosen], direction, run);
	}
}
