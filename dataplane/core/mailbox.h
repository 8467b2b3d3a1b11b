/* The bounded queues beside the rings: to the control thread, and from any thread to RX. */
#pragma once

#include <rte_ring.h>

#include "dataplane/core/arrival.h"
#include "dataplane/core/doorbell.h"

struct mailbox {
	struct rte_ring *ring;
	int fd;			/* an eventfd, which wakes the reader */
	_Atomic bool signalled; /* saves a system call for each item while the reader is behind */
};

struct mailboxes {
	struct rte_ring *flow_samples[DIRECTIONS]; /* to the control thread, which polls */
	/* Of struct arrival. Apart, so that a hub's own packets and its spokes' never crowd each
	 * other. */
	struct rte_ring *to_rx;
	struct rte_ring *hairpin; /* from TX: decrypted, and bound for another tunnel */
	struct doorbell rx_bell;
	struct mailbox events, to_host;
};

/* These two return false if the queue is full. */
bool mailbox_send_to_rx(struct mailboxes *mailboxes, const struct arrival *arrival);
bool mailbox_post(struct mailbox *mailbox, const void *item, size_t size);
unsigned mailbox_take(struct mailbox *mailbox, void *items, size_t size, unsigned room);
