#include "ctrl/gateway/sas.h"

#include "ctrl/gateway/private.h"
#include "dataplane/core/clock.h"

uint64_t sa_position(const struct sa *sa)
{
	return sa->direction == OUTBOUND ? shared_load(sa->sequence)
					 : shared_load(sa->window.highest);
}

/* AH's ICV lies inside the bytes that it covers, which no two drivers treat alike. */
static void open_session(struct gateway *gateway, struct sa *sa, const struct sa_spec *spec)
{
	char note[CRYPTODEV_NOTE_MAX] = "";

	if (sa->ah.key && !gateway->priv->told_of_ah)
		log_info("crypto: AH runs on the CPU");
	gateway->priv->told_of_ah |= sa->ah.key != NULL;
	if (sa->esp.key)
		sa->session = cryptodev_session_create(
			gateway->cryptodev, &spec->esp.suite,
			spec->direction == OUTBOUND ? CRYPTO_SEAL : CRYPTO_OPEN,
			spec->esp.cipher_key, spec->esp.integrity_key, note);
	if (*note)
		log_warning("crypto: %s", note);
}

struct gateway_sa *gateway_create_sa(struct gateway *gateway, struct gateway_tunnel *tunnel,
				     const struct sa_spec *spec, const struct lifetime *soft)
{
	struct gateway_sa *sa = calloc(1, sizeof(*sa));

	if (!sa)
		return NULL;
	sa->sa = sa_create(spec, tunnel->tunnel);
	if (!sa->sa) {
		log_warning(
			"tunnel %s: no memory for an SA, or ipsec-mb gives wrong answers for it",
			tunnel->config->name);
		free(sa);
		return NULL;
	}
	if (gateway->cryptodev)
		open_session(gateway, sa->sa, spec);
	sa->tunnel = tunnel;
	sa->hard = spec->hard;
	if (soft)
		sa->soft = *soft;
	sa->installed = clock_now();
	LIST_INSERT_HEAD(&tunnel->sas, sa, link);
	return sa;
}

/* A new outbound SA is a rekey if another already takes its traffic. */
static void announce_rekey(const struct gateway *gateway, const struct gateway_sa *sa)
{
	const struct selector *first = sa->sa->selectors->items;
	const struct flow flow = {first->local,
				  first->remote,
				  first->local_ports.first,
				  first->remote_ports.first,
				  first->version,
				  first->protocol,
				  FLOW_PORTS_KNOWN};
	const struct sa *old = sa_set_find(&sa->tunnel->tunnel->outbound, &flow);

	if (old)
		gateway_emit(gateway, "rekey", sa->tunnel,
			     json_pack("{so so}", "spi",
				       json_sprintf("0x%08x", sa_outer_spi(sa->sa)), "old_spi",
				       json_sprintf("0x%08x", sa_outer_spi(old))));
}

void gateway_use_sa(struct gateway *gateway, struct gateway_sa *sa)
{
	if (sa->in_use)
		return;
	sa->in_use = true;
	if (sa->sa->direction == OUTBOUND)
		announce_rekey(gateway, sa);
	dataplane_add_sa(gateway->dataplane, sa->sa);
	if (sa->sa->direction == INBOUND)
		return;
	/* As in the dataplane, it goes ahead of the others. */
	LIST_REMOVE(sa, link);
	LIST_INSERT_HEAD(&sa->tunnel->sas, sa, link);
	LIST_INSERT_HEAD(&gateway->priv->outbound_by_spi[sa_outer_spi(sa->sa) % SPI_BUCKETS], sa,
			 spi_link);
	gateway_tunnel_changed(gateway, sa->tunnel);
}

void gateway_suspend_sa(struct gateway *gateway, struct gateway_sa *sa)
{
	if (!sa->in_use)
		return;
	sa->in_use = false;
	LIST_REMOVE(sa, spi_link);
	dataplane_remove_sa(gateway->dataplane, sa->sa);
	gateway_tunnel_changed(gateway, sa->tunnel);
}

struct gateway_sa *gateway_find_outbound_sa(const struct gateway *gateway, uint32_t spi,
					    const struct ip_address *peer)
{
	struct gateway_sa *sa;

	LIST_FOREACH(sa, &gateway->priv->outbound_by_spi[spi % SPI_BUCKETS], spi_link)
		if (sa_outer_spi(sa->sa) == spi &&
		    ip_address_equal(&sa->sa->path->ends.remote, peer))
			return sa;
	return NULL;
}

void gateway_move_sa(struct gateway *gateway, struct gateway_sa *sa, const struct endpoints *ends)
{
	bool new_path = !ip_address_equal(&sa->sa->path->ends.remote, &ends->remote);

	dataplane_move_sa(gateway->dataplane, sa->sa, ends);
	if (new_path)
		gateway_publish_tunnel(gateway, sa->tunnel, 0);
	gateway_tunnel_changed(gateway, sa->tunnel);
}

static void add_counts(struct traffic_counts *counts, const struct sa *sa)
{
	counts->packets[sa->direction] += shared_load(sa->packets);
	counts->bytes[sa->direction] += shared_load(sa->bytes);
	counts->path.lost += shared_load(sa->path_counts.lost);
	counts->path.reordered += shared_load(sa->path_counts.reordered);
	counts->path.duplicated += shared_load(sa->path_counts.duplicated);
	for (unsigned reason = 0; reason < TUNNEL_DROP_REASONS; reason++)
		counts->drops[reason] += shared_load(sa->drops[reason]);
}

struct traffic_counts gateway_tunnel_counts(const struct gateway_tunnel *tunnel)
{
	struct traffic_counts counts = tunnel->past ? *tunnel->past : (struct traffic_counts){0};
	const struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->sas, link)
		add_counts(&counts, sa->sa);
	LIST_FOREACH(sa, &tunnel->retired, link)
		add_counts(&counts, sa->sa);
	for (unsigned reason = 0; reason < TUNNEL_DROP_REASONS; reason++)
		counts.drops[reason] += shared_load(tunnel->tunnel->drops[reason]);
	return counts;
}

/* No packet holds it any more, so its counts and numbers are final. */
static void release_sa(void *object)
{
	struct gateway_sa *sa = object;

	if (sa->tunnel) {
		if (!sa->tunnel->past)
			sa->tunnel->past = must(calloc(1, sizeof(*sa->tunnel->past)));
		add_counts(sa->tunnel->past, sa->sa);
		LIST_REMOVE(sa, link);
	}
	if (sa->released)
		sa->released(sa);
	cryptodev_session_destroy(sa->sa->session);
	sa_destroy(sa->sa);
	free(sa);
}

void gateway_reclaim_soon(struct gateway *gateway)
{
	event_active(gateway->priv->reclaim_timer, EV_TIMEOUT, 0);
}

void gateway_remove_sa(struct gateway *gateway, struct gateway_sa *sa)
{
	struct gateway_tunnel *tunnel = sa->tunnel;
	bool was_sending = sa->in_use && sa->sa->direction == OUTBOUND;

	if (was_sending)
		LIST_REMOVE(sa, spi_link);
	sa->in_use = false;
	sa->removed = true;
	LIST_REMOVE(sa, link);
	LIST_INSERT_HEAD(&tunnel->retired, sa, link);
	dataplane_remove_sa(gateway->dataplane, sa->sa);
	dataplane_defer(gateway->dataplane, release_sa, sa);
	gateway_reclaim_soon(gateway);
	if (was_sending)
		gateway_tunnel_changed(gateway, tunnel);
}

uint64_t gateway_sa_age(const struct gateway_sa *sa)
{
	return sa->earlier_time + clock_now() - sa->installed;
}

bool gateway_sa_has_aged(const struct gateway_sa *sa, const struct lifetime *lifetime)
{
	return lifetime->seconds && gateway_sa_age(sa) / SECOND >= lifetime->seconds;
}

struct gateway_sa *gateway_outbound_sa(const struct gateway_tunnel *tunnel)
{
	struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->sas, link)
		if (sa->in_use && sa->sa->direction == OUTBOUND && !sa->hard_reached)
			return sa;
	return NULL;
}

bool gateway_tunnel_is_up(const struct gateway_tunnel *tunnel)
{
	return gateway_outbound_sa(tunnel);
}
