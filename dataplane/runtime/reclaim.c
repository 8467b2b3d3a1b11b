/*
 * Frees what the control thread has replaced, in two steps and without ever waiting. RCU alone
 * would not do, since a packet in the ring belongs to no thread:
 *
 *   1. RX and TX have seen a later epoch. They hold no old pointer now, and RX has published every
 *      batch that might. The rings' positions are noted.
 *   2. TX has retired the batches before those positions.
 */
#include "dataplane/runtime/state.h"

void dataplane_advance_epoch(struct dataplane *dataplane)
{
	struct pipeline *pipeline = &dataplane->pipeline;

	shared_publish(pipeline->epoch, pipeline->epoch + 1);
	doorbell_ring(&pipeline->rx_bell, 1);
	doorbell_ring(&pipeline->tx_bell, 1);
}

void dataplane_retire(struct dataplane *dataplane, void (*release)(void *), void *object)
{
	dataplane_advance_epoch(dataplane);
	if (!object)
		return;
	struct retiree *retiree = or_abort(malloc(sizeof(*retiree)));

	*retiree = (struct retiree){
		.release = release, .object = object, .epoch = dataplane->pipeline.epoch};
	*dataplane->retirees_end = retiree;
	dataplane->retirees_end = &retiree->next;
}

static bool stages_run(const struct dataplane *dataplane)
{
	return dataplane->started && !dataplane->stopped;
}

static void set_fences(struct dataplane *dataplane)
{
	uint64_t seen = stages_run(dataplane) ? RTE_MIN(rx_seen_epoch(dataplane->rx),
							tx_seen_epoch(dataplane->tx))
					      : UINT64_MAX;

	for (struct retiree *retiree; (retiree = *dataplane->unfenced) && retiree->epoch <= seen;) {
		for (unsigned i = 0; i < DIRECTIONS; i++)
			retiree->fences[i] =
				ordered_ring_published(&dataplane->pipeline.lanes[i].ring);
		dataplane->unfenced = &retiree->next;
	}
}

static bool is_passed(const struct dataplane *dataplane, const struct retiree *retiree)
{
	for (unsigned i = 0; i < DIRECTIONS && stages_run(dataplane); i++)
		if (ordered_ring_retired(&dataplane->pipeline.lanes[i].ring) < retiree->fences[i])
			return false;
	return true;
}

bool dataplane_reclaim(struct dataplane *dataplane)
{
	set_fences(dataplane);
	while (dataplane->unfenced != &dataplane->retirees &&
	       is_passed(dataplane, dataplane->retirees)) {
		struct retiree *retiree = dataplane->retirees;

		dataplane->retirees = retiree->next;
		if (dataplane->unfenced == &retiree->next)
			dataplane->unfenced = &dataplane->retirees;
		if (dataplane->retirees_end == &retiree->next)
			dataplane->retirees_end = &dataplane->retirees;
		retiree->release(retiree->object);
		free(retiree);
	}
	return dataplane->retirees;
}
