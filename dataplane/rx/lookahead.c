/*
 * With thousands of tunnels, finding a packet's SA is a chain of cache misses. These walk the chain
 * for a whole burst one link at a time, so that the misses overlap. They only read: the frames
 * are not checked yet, and a wrong guess costs nothing but time.
 */
#include "dataplane/net/ethernet.h"
#include "dataplane/rx/state.h"

#define FITS_IN_CACHE 256 /* tunnels or SAs */

/* The frame's IP header and version, or NULL. At least 48 bytes lie there, if only of tailroom. */
ALWAYS_INLINE const uint8_t *guess_ip(const struct rte_mbuf *mbuf, unsigned *version)
{
	if (!buffer_is_whole(mbuf))
		return NULL;
	const uint8_t *frame = buffer_data(mbuf);
	const uint8_t *ip =
		frame + link_ethernet_length(get16(frame + LINK_MACS) == RTE_ETHER_TYPE_VLAN);

	*version = ip_version(ip) == 6 ? 6 : 4;
	return ip;
}

/* The first rule that the classifier would try, or the default. */
ALWAYS_INLINE const struct policy_rule *guess_rule(const struct policy *policy, const uint8_t *ip,
						   unsigned version)
{
	struct flow flow = {.ports = FLOW_PORTS_KNOWN};

	flow_fill(&flow, ip, version, OUTBOUND, IPPROTO_UDP);
	return &policy->rules[classifier_guess(&policy->classifier, &flow)];
}

/* The SAs of a hub's tunnel, by the first pair of prefix lengths, which most spokes will share. */
static void look_among_spokes(const struct sa_table *table, struct rte_mbuf **frames,
			      unsigned count)
{
	uint32_t keys[BATCH_MAX];
	const struct sa *sas[BATCH_MAX];
	unsigned found = 0, version;

	for (unsigned i = 0; i < count; i++) {
		const uint8_t *ip = guess_ip(frames[i], &version);

		keys[i] = ip ? sa_shape_key(table->shapes[0], ip_source(ip, version),
					    ip_destination(ip, version))
			     : 0;
		touch(&table->index->slots[sa_index_home(table->index, keys[i])]);
	}
	for (unsigned i = 0; i < count; i++) {
		uint32_t at = sa_index_home(table->index, keys[i]);

		sas[found] = sa_index_next(table->index, keys[i], &at);
		found += sas[found] != NULL;
	}
	for (unsigned i = 0; i < found; i++) {
		touch(&sas[i]->mode);
		touch(&sas[i]->sequence);
		touch(sas[i]->first_selectors);
		touch(&((const struct sa_selectors *)sas[i]->first_selectors)->items[0].protocol);
	}
}

/* The table of the frame's tunnel, if that has many SAs. */
static const struct sa_table *guess_hub(const struct policy *policy, const struct rte_mbuf *frame)
{
	unsigned version;
	const uint8_t *ip = guess_ip(frame, &version);
	const struct tunnel *tunnel = ip ? guess_rule(policy, ip, version)->tunnel : NULL;
	const struct sa_table *table = tunnel ? shared_acquire(tunnel->outbound.table) : NULL;

	return table && table->index->mask >= FITS_IN_CACHE && shared_acquire(table->shape_count)
		       ? table
		       : NULL;
}

void rx_look_ahead_outbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count)
{
	const struct policy *policy = rx->tables.policy;
	const struct sa_table *hub = count > 1 ? guess_hub(policy, frames[0]) : NULL;
	const struct policy_rule *rules[BATCH_MAX];
	unsigned found = 0, version;

	if (hub)
		look_among_spokes(hub, frames, count);
	if (policy->tunnel_count < FITS_IN_CACHE)
		return;
	for (unsigned i = 0; i < count; i++) {
		const uint8_t *ip = guess_ip(frames[i], &version);

		if (ip)
			rules[found++] = version == 4 ? guess_rule(policy, ip, 4)
						      : guess_rule(policy, ip, 6);
	}
	for (unsigned i = 0; i < found; i++)
		touch(rules[i]);
	for (unsigned i = 0; i < found; i++)
		if (rules[i]->tunnel)
			touch(rules[i]->tunnel);
	for (unsigned i = 0; i < found; i++) {
		const struct tunnel *tunnel = rules[i]->tunnel;
		const struct sa *sa = tunnel ? shared_acquire(tunnel->outbound.newest) : NULL;

		if (sa) {
			touch(&sa->mode);
			touch(&sa->sequence);
		}
	}
}

void rx_look_ahead_inbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count)
{
	const struct sa_index *index = rx->tables.sas;
	const struct sa_index_slot *slots[BATCH_MAX];
	unsigned found = 0, version;

	if (index->mask < FITS_IN_CACHE)
		return;
	for (unsigned i = 0; i < count; i++) {
		const uint8_t *ip = guess_ip(frames[i], &version);

		if (!ip)
			continue;
		bool in_udp = ip[version == 4 ? IPV4_PROTOCOL : IPV6_NEXT] == IPPROTO_UDP;
		uint32_t spi =
			get32(ip + ip_base_header_length(version) + (in_udp ? UDP_HEADER : 0));

		slots[found] = &index->slots[sa_index_home(index, spi)];
		touch(&slots[found++]->sa);
	}
	for (unsigned i = 0; i < found; i++) {
		const struct sa *sa = shared_load(slots[i]->sa);

		if (sa && sa != SA_INDEX_REMOVED)
			sa_prefetch(sa);
	}
}
