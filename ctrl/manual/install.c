/* Installs manual SAs, each going on from where its keys were last used. */
#include "ctrl/manual/private.h"

/* Takes what was used from a limit. False if nothing is left. */
static bool shorten(uint64_t *limit, uint64_t used)
{
	if (!*limit)
		return true;
	if (used >= *limit)
		return false;
	*limit -= used;
	return true;
}

static void resume_numbers(struct sa_spec *spec, struct ledger_entry *const entries[PROTOCOLS])
{
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct sa_protocol_spec *wanted = spec_protocol(spec, protocol);

		if (entries[protocol] && entries[protocol]->last > wanted->sequence)
			wanted->sequence = entries[protocol]->last;
		if (!wanted->suite.esn && wanted->sequence > UINT32_MAX)
			wanted->sequence = UINT32_MAX;
	}
}

/* No packet holds the SA any more, so the ledger can have its last numbers. */
static void released(struct gateway_sa *sa)
{
	struct manual *manual = sa->manual->manual;

	if (sa->sa->direction == INBOUND)
		reserve_note_inbound(manual, sa);
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct ledger_entry *entry = sa->manual->entries[protocol];

		if (!entry)
			continue;
		entry->last = RTE_MAX(entry->last, protocol_position(sa->sa, protocol));
		entry->installed = sa->installed;
		entry->packets = sa->earlier_packets + sa->sa->packets;
		entry->bytes = sa->earlier_bytes + sa->sa->bytes;
		entry->draining--;
		ledger_release(&manual->ledger, entry);
	}
	free(sa->manual);
	if (manual->waiting)
		event_active(manual->resume, EV_TIMEOUT, 0);
}

static struct gateway_sa *create(struct manual *manual, struct gateway_tunnel *tunnel,
				 struct sa_spec *spec)
{
	struct ledger_entry *const *entries = tunnel->manual->keys.entries[spec->direction];
	const struct ledger_entry *past = entries[spec->esp.spi ? ESP : AH];
	const struct lifetime hard = spec->hard;
	bool has_life = shorten(&spec->hard.packets, past->packets) &&
			shorten(&spec->hard.bytes, past->bytes);

	if (tunnel->manual->move)
		spec->ends = tunnel->manual->move->to;
	spec->selectors = tunnel->config->selectors;
	resume_numbers(spec, entries);
	struct gateway_sa *sa = must(gateway_create_sa(
		tunnel, spec, tunnel->config->ike ? NULL : &tunnel->config->soft));

	sa->manual = must(malloc(sizeof(*sa->manual)));
	sa->manual->manual = manual;
	sa->released = released;
	sa->hard = hard;
	sa->earlier_packets = past->packets;
	sa->earlier_bytes = past->bytes;
	if (past->installed)
		sa->installed = past->installed;
	if (!has_life || gateway_sa_has_aged(sa, &hard))
		dataplane_expire_sa(manual->gateway->dataplane, sa->sa);
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		sa->manual->entries[protocol] = entries[protocol];
		if (entries[protocol])
			entries[protocol]->holders++;
	}
	return sa;
}

static bool must_wait(struct ledger_entry *const entries[PROTOCOLS])
{
	return (entries[ESP] && entries[ESP]->draining) || (entries[AH] && entries[AH]->draining);
}

static void install(struct manual *manual, uint32_t index, enum direction direction)
{
	struct gateway *gateway = manual->gateway;
	struct gateway_tunnel *tunnel = gateway->tunnels[index];
	struct manual_tunnel *state = tunnel->manual;
	struct sa_spec spec;

	if (state->sas[direction] ||
	    !manual_spec(gateway, gateway->config, index, direction, &spec))
		return;
	if (must_wait(state->keys.entries[direction])) {
		manual->waiting = true;
		return;
	}
	struct gateway_sa *sa = create(manual, tunnel, &spec);

	state->sas[direction] = sa;
	if (direction == OUTBOUND) {
		state->position = sa_position(sa->sa);
		reserve_grant(manual, sa);
	}
	gateway_use_sa(gateway, sa);
	if (direction == INBOUND)
		gateway_tunnel_changed(gateway, tunnel);
}

void manual_install_tunnel(struct manual *manual, uint32_t index)
{
	install(manual, index, INBOUND);
	install(manual, index, OUTBOUND);
}

void manual_install_missing(struct manual *manual)
{
	manual->waiting = false;
	for (uint32_t i = 0; i < manual->gateway->config->tunnel_count; i++)
		manual_install_tunnel(manual, i);
}
