#include "dataplane/core/mailbox.h"

#include <sys/eventfd.h>

bool mailbox_send_to_rx(struct mailboxes *mailboxes, const struct arrival *arrival)
{
	if (!rte_ring_mp_enqueue_bulk_elem(mailboxes->to_rx, arrival, sizeof(*arrival), 1, NULL))
		return false;
	doorbell_ring(&mailboxes->rx_bell, 1);
	return true;
}

bool mailbox_post(struct mailbox *mailbox, const void *item, size_t size)
{
	if (!rte_ring_mp_enqueue_bulk_elem(mailbox->ring, item, size, 1, NULL))
		return false;
	if (!atomic_exchange(&mailbox->signalled, true))
		eventfd_write(mailbox->fd, 1);
	return true;
}

unsigned mailbox_take(struct mailbox *mailbox, void *items, size_t size, unsigned room)
{
	/* First, so that an item posted from here on is either taken now or signalled again. */
	atomic_exchange(&mailbox->signalled, false);
	return rte_ring_mc_dequeue_burst_elem(mailbox->ring, items, size, room, NULL);
}
