/*
 * With thousands of tunnels, finding a packet's SA is a chain of cache misses. These walk the chain
 * for a whole burst one link at a time, so that the misses overlap. They only read: the frames
 * are not checked yet, and a wrong guess costs nothing but time.
 */
#include "dataplane/rx/state.h"

#define FITS_IN_CACHE 256 /* rules or SAs */

/* The frame's IP header and version, or NULL. At least 48 bytes lie there, if only of tailroom. */
ALWAYS_INLINE const uint8_t *guess_ip(const struct rte_mbuf *mbuf, unsigned *version)
{
	const uint8_t *ip = buffer_data(mbuf) + RTE_ETHER_HDR_LEN;

	if (!buffer_is_whole(mbuf))
		return NULL;
	*version = ip_version(ip) == 6 ? 6 : 4;
	return ip;
}

static unsigned find_buckets(const struct classifier *classifier, struct rte_mbuf **frames,
			     unsigned count, const uint32_t **buckets)
{
	unsigned found = 0, version;

	for (unsigned i = 0; i < count; i++) {
		const uint8_t *ip = guess_ip(frames[i], &version);
		const struct classifier_group *group =
			ip ? classifier->largest[version == 6] : NULL;

		if (!group)
			continue;
		union ip_bits local =
			classifier_mask(ip_source(ip, version), group->local_mask, version);
		union ip_bits remote =
			classifier_mask(ip_destination(ip, version), group->remote_mask, version);

		buckets[found] = &group->buckets[classifier_bucket(group, local, remote, version)];
		touch(buckets[found++]);
	}
	return found;
}

void rx_look_ahead_outbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count)
{
	const struct policy *policy = rx->tables.policy;
	const uint32_t *buckets[BATCH_MAX];

	if (policy->count < FITS_IN_CACHE)
		return;
	count = find_buckets(&policy->classifier, frames, count, buckets);
	for (unsigned i = 0; i < count; i++) {
		touch(&policy->classifier.entries[*buckets[i]]);
		touch(&policy->classifier.entries[*buckets[i]].conclusive);
		touch(&policy->rules[*buckets[i]].tunnel);
	}
	for (unsigned i = 0; i < count; i++)
		if (policy->rules[*buckets[i]].tunnel)
			touch(policy->rules[*buckets[i]].tunnel);
	for (unsigned i = 0; i < count; i++) {
		const struct tunnel *tunnel = policy->rules[*buckets[i]].tunnel;

		if (tunnel && tunnel->epoch == rx->tables.epoch && tunnel->sa)
			touch(&tunnel->sa->sequence);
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
