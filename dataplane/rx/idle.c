/* What RX does when it has no work: skips idle time, finishes, or says how long it may sleep. */
#include "dataplane/rx/state.h"

static bool has_unpublished(const struct rx *rx)
{
	for (const struct rx_lane *lane = rx->lanes; lane < rx->lanes + DIRECTIONS; lane++)
		if (lane->backlog.count || lane->slow.count || (lane->open && lane->open->count))
			return true;
	return rx->old_qos;
}

static bool is_wanted(const struct rx *rx)
{
	return !rte_ring_empty(rx->slow.mailboxes->to_rx) ||
	       !rte_ring_empty(rx->slow.mailboxes->hairpin);
}

/* The rings first: what TX takes from them may come back through the queue. */
static bool holds_nothing(const struct rx *rx)
{
	const struct qos *qos = rx->tables.qos;

	return !has_unpublished(rx) && pipeline_is_empty(rx->pipeline) && !is_wanted(rx) &&
	       !(qos && qos_next_due(qos) != NEVER);
}

static void finish(struct rx *rx)
{
	if (rx->give_up_at == NEVER)
		rx->give_up_at = rx->slow.now;
	reassembly_expire(&rx->reassembly, &rx->slow, NEVER);
	rx_review_held(rx);
	if (holds_nothing(rx))
		shared_publish(rx->drained, true);
}

struct rx_idle rx_idle(struct rx *rx)
{
	const struct qos *qos = rx->tables.qos;
	struct rx_idle idle = {.until = qos ? qos_next_due(qos) : NEVER,
			       .polls = has_unpublished(rx)};
	bool finished = true, empty = holds_nothing(rx);

	for (unsigned i = 0; i < rx->ports->count && rx->give_up_at == NEVER; i++) {
		struct port *port = rx->ports->items[i];

		if (empty && port->ops->idle) {
			uint64_t skipped = port->skipped;

			port->ops->idle(port, rx->slow.now);
			reassembly_age(&rx->reassembly, port->skipped - skipped);
			if (qos)
				qos_age(rx->tables.qos, port->skipped - skipped);
		}
		finished &= port->finished;
		if (port->scheduled || port->ready_fd)
			idle.until = RTE_MIN(idle.until, port->next_due);
		else
			idle.polls = true;
	}
	if (finished && empty && !rx->drained)
		finish(rx);
	if (is_wanted(rx) || shared_load(rx->latest->epoch) != rx->tables.epoch ||
	    hold_queue_is_stale(&rx->held, rx->tables.fib))
		idle.until = 0;
	if (RARELY(rx->ports->items[0]->virtual_time) && idle.until != NEVER) {
		if (!has_unpublished(rx) && pipeline_is_empty(rx->pipeline))
			clock_advance(idle.until);
		idle.until = 0;
	}
	return idle;
}
