/* A configuration's SAs, as the ipsec layer takes them. */
#include "ctrl/manual/private.h"

#define STAND_IN_SPI 0xe5000000

static struct sa_protocol_spec configured(const struct config_protocol *protocol,
					  enum direction direction)
{
	const struct config_sa *sa = &protocol->sa[direction];

	if (!protocol->present || !sa->spi)
		return (struct sa_protocol_spec){0};
	return (struct sa_protocol_spec){sa->spi, protocol->proposals[0].suite, sa->cipher_key,
					 sa->integrity_key, sa->sequence};
}

/* A replay runs no IKE. */
static struct sa_protocol_spec stand_in(const struct config_protocol *protocol, uint32_t tunnel,
					struct crypto_suite fallback, const uint8_t *key)
{
	return (struct sa_protocol_spec){
		STAND_IN_SPI + tunnel,
		protocol->proposal_count ? protocol->proposals[0].suite : fallback,
		key,
		key,
	};
}

static void fill_in_for_ike(const struct config_tunnel *tunnel, uint32_t index,
			    struct sa_spec *spec)
{
	const struct crypto_suite esp = {cipher_algorithm_find("aes128gcm16")};
	const struct crypto_suite ah = {cipher_algorithm_find("null"),
					integrity_algorithm_find("sha256")};

	if (tunnel->ah.present)
		spec->ah = stand_in(&tunnel->ah, index, ah, tunnel->ike->stand_in_key);
	if (tunnel->esp.present || !tunnel->ah.present)
		spec->esp = stand_in(&tunnel->esp, index, esp, tunnel->ike->stand_in_key);
	if (!tunnel->remote.version)
		ip_address_parse(tunnel->local.version == 4 ? "203.0.113.254" : "2001:db8::fe",
				 &spec->ends.remote);
}

bool manual_spec(const struct gateway *gateway, const struct config *config, uint32_t index,
		 enum direction direction, struct sa_spec *spec)
{
	const struct config_tunnel *tunnel = &config->tunnels[index];

	*spec = (struct sa_spec){
		.direction = direction,
		.mode = tunnel->mode,
		.ends = {tunnel->local, tunnel->remote},
		.cpi = tunnel->compress ? IPCOMP_CPI_DEFLATE : 0,
		.replay_window = direction == INBOUND ? tunnel->replay_window : 0,
		.hard = tunnel->hard,
	};
	if (tunnel->udp_encap) {
		spec->ends.local_port = tunnel->local_port;
		spec->ends.remote_port = tunnel->remote_port;
	}
	if (!tunnel->ike) {
		spec->esp = configured(&tunnel->esp, direction);
		spec->ah = configured(&tunnel->ah, direction);
	} else if (!gateway->live) {
		fill_in_for_ike(tunnel, index, spec);
		spec->hard = (struct lifetime){0}; /* IKE would have rekeyed in time */
	}
	return spec->esp.spi || spec->ah.spi;
}

uint64_t protocol_position(const struct sa *sa, unsigned protocol)
{
	if (protocol == ESP || !sa->esp.key)
		return sa_position(sa);
	if (sa->direction == INBOUND)
		return shared_load(sa->bundle_window.highest);
	return sa_position(sa) + sa->ah_sequence_offset;
}
