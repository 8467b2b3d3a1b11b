/* What is a good tunnel, but more than this strongSwan or the peer's can do. */
#include <unistd.h>

#include "ctrl/config/ike/private.h"

#define ML_PLUGIN "/usr/lib/ipsec/plugins/libstrongswan-ml.so"
#define STOCK_MAX_PACKET 10000
#define IKE_AUTH_REST 1000 /* headers, identities, proposals and a signature */

static bool names_ml_kem(const char *proposals)
{
	return proposals && strstr(proposals, "mlkem");
}

/* RFC 7296 3.13.1 */
static size_t selector_size(unsigned version)
{
	return version == 4 ? 16 : 40;
}

static size_t side_size(const struct config_prefixes *networks)
{
	size_t size = 0;

	for (uint32_t i = 0; i < networks->count; i++)
		size += selector_size(networks->items[i].address.version);
	return size;
}

static size_t offer_size(const struct config_tunnel *tunnel)
{
	size_t size = side_size(&tunnel->local_ts) + side_size(&tunnel->remote_ts);

	for (uint32_t i = tunnel->own_selector_count; i < tunnel->selectors.count; i++)
		size += 2 * selector_size(tunnel->selectors.items[i].version);
	return IKE_AUTH_REST + tunnel->ike->certificate.length +
	       (tunnel->ike->sa_per_pair ? 0 : size);
}

void check_against_strongswan(struct reader *reader, const struct config_tunnel *tunnel)
{
	if ((names_ml_kem(tunnel->ike->proposals) || names_ml_kem(tunnel->esp.proposal_text) ||
	     names_ml_kem(tunnel->ah.proposal_text)) &&
	    access(ML_PLUGIN, F_OK))
		(reader->use == CONFIG_FOR_RUN || config_has_devices(reader->config) ? reader_fail
										     : reader_warn)(
			reader, tunnel->line,
			"this machine's strongSwan has no ML-KEM: mlkem needs version 6 built with "
			"its ml plugin, which Debian leaves out; ppk resists quantum computers "
			"too");
	if (offer_size(tunnel) > STOCK_MAX_PACKET)
		reader_warn(
			reader, tunnel->line,
			"its networks and certificates make an IKE message of about %zu bytes, and "
			"a strongSwan peer discards those above %d unless it raises "
			"charon.max_packet",
			offer_size(tunnel), STOCK_MAX_PACKET);
}
