/*
 * Frees what the control thread has replaced, in two steps and without ever waiting. RCU alone
 * would not do, since a packet in the ring belongs to no thread:
 *
 *   1. RX and TX have seen a later epoch. They hold no old pointer now, and RX has published every
 *      batch that might. The rings' positions are noted.
 *   2. TX has retired the batches before those positions.
 */
#include "dataplane/runtime/state.h"

void dataplane_next_epoch(struct dataplane *dataplane, uint64_t *outdated)
{
	uint64_t epoch = dataplane->tables.epoch + 1;

	if (outdated)
		shared_store(*outdated, epoch);
	shared_publish(dataplane->tables.epoch, epoch);
	doorbell_ring(&dataplane->mailboxes.rx_bell, 1);
	doorbell_ring(&dataplane->pipeline.tx_bell, 1);
}

void dataplane_advance_epoch(struct dataplane *dataplane)
{
	dataplane_next_epoch(dataplane, &dataplane->tables.rules_epoch);
}

void dataplane_retire(struct dataplane *dataplane, void (*release)(void *), void *object)
{
	dataplane_advance_epoch(dataplane);
	dataplane_defer(dataplane, release, object);
}

void dataplane_defer(struct dataplane *dataplane, void (*release)(void *), void *object)
{
	if (!object)
		return;
	struct deferred *deferred = or_abort(malloc(sizeof(*deferred)));

	*deferred = (struct deferred){
		.release = release, .object = object, .epoch = dataplane->tables.epoch};
	*dataplane->deferred_end = deferred;
	dataplane->deferred_end = &deferred->next;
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

	for (struct deferred *deferred;
	     (deferred = *dataplane->unfenced) && deferred->epoch <= seen;) {
		for (unsigned i = 0; i < DIRECTIONS; i++)
			deferred->fences[i] =
				ordered_ring_published(&dataplane->pipeline.lanes[i].ring);
		dataplane->unfenced = &deferred->next;
	}
}

static bool is_passed(const struct dataplane *dataplane, const struct deferred *deferred)
{
	for (unsigned i = 0; i < DIRECTIONS && stages_run(dataplane); i++)
		if (ordered_ring_retired(&dataplane->pipeline.lanes[i].ring) < deferred->fences[i])
			return false;
	return true;
}

bool dataplane_reclaim(struct dataplane *dataplane)
{
	set_fences(dataplane);
	while (dataplane->unfenced != &dataplane->deferred &&
	       is_passed(dataplane, dataplane->deferred)) {
		struct deferred *deferred = dataplane->deferred;

		dataplane->deferred = deferred->next;
		if (dataplane->unfenced == &deferred->next)
			dataplane->unfenced = &dataplane->deferred;
		if (dataplane->deferred_end == &deferred->next)
			dataplane->deferred_end = &dataplane->deferred;
		deferred->release(deferred->object);
		free(deferred);
	}
	return dataplane->deferred;
}
