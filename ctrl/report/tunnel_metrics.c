#include "ctrl/report/tunnel_metrics.h"

#include "ctrl/gateway/usable.h"
#include "ctrl/health/health.h"
#include "ctrl/report/stats.h"

#define MICROSECONDS 1e6 /* in a second */

enum condition tunnel_condition(const struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	if (tunnel_is_usable(gateway, tunnel))
		return CONDITION_UP;
	json_t *status = tunnel_status(gateway, tunnel);
	bool has_fault = json_is_string(json_object_get(status, "reason"));

	json_decref(status);
	return has_fault ? CONDITION_DOWN : CONDITION_IDLE;
}

static void sample_tunnel(struct writer *writer, const struct gateway_tunnel *tunnel,
			  uint64_t value)
{
	sample(writer, LABELS("tunnel", tunnel->config->name), value);
}

static void sample_directions(struct writer *writer, const char *tunnel, const uint64_t *counts)
{
	for (unsigned i = 0; i < DIRECTIONS; i++)
		sample(writer, LABELS("tunnel", tunnel, "direction", direction_names[i]),
		       counts[i]);
}

static void write_up(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_tunnel(writer, tunnel, tunnel_is_usable(writer->gateway, tunnel));
}

static void write_tunnel_packets(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_directions(writer, tunnel->config->name, gateway_tunnel_counts(tunnel).packets);
}

static void write_tunnel_bytes(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_directions(writer, tunnel->config->name, gateway_tunnel_counts(tunnel).bytes);
}

static void write_tunnel_drops(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	struct traffic_counts counts = gateway_tunnel_counts(tunnel);

	for (unsigned reason = DROP_NONE + 1; reason < TUNNEL_DROP_REASONS; reason++)
		if (counts.drops[reason])
			sample(writer,
			       LABELS("tunnel", tunnel->config->name, "reason",
				      drop_descriptions[reason].name),
			       counts.drops[reason]);
}

static json_t *ike_json(const struct writer *writer, const struct gateway_tunnel *tunnel)
{
	return tunnel->config->ike ? tunnel_status(writer->gateway, tunnel) : NULL;
}

static void write_ike_state(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	json_t *ike = ike_json(writer, tunnel);
	const char *state = json_string_value(json_object_get(ike, "state"));

	if (state)
		sample(writer, LABELS("tunnel", tunnel->config->name, "state", state), 1);
	json_decref(ike);
}

static void write_days_left(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	static const char *const files[] = {"certificate", "ca", "crl"};
	const struct config_ike *ike = tunnel->config->ike;

	if (!ike)
		return;
	const time_t expiries[] = {ike->certificate_expiry, ike->ca_expiry, ike->lists.expiry};

	for (size_t i = 0; i < RTE_DIM(files); i++)
		if (expiries[i])
			write_real(writer, "",
				   LABELS("tunnel", tunnel->config->name, "file", files[i]),
				   difftime(expiries[i], time(NULL)) / 86400);
}

static void write_rekey_time(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	json_t *ike = ike_json(writer, tunnel), *seconds = json_object_get(ike, "rekey_in_s");

	if (json_is_number(seconds))
		write_real(writer, "", LABELS("tunnel", tunnel->config->name),
			   json_number_value(seconds));
	json_decref(ike);
}

static void write_down(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_tunnel(writer, tunnel, tunnel_condition(writer->gateway, tunnel) == CONDITION_DOWN);
}

static void write_silent(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_tunnel(writer, tunnel, tunnel->health->hearing.is_silent);
}

static void write_carrying(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	const struct gateway_tunnel *carrier = tunnel_carrier(writer->gateway, tunnel);

	if (carrier)
		sample_tunnel(writer, tunnel, carrier == tunnel);
}

static void write_pairs(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	const struct tunnel_health *health = tunnel->health;
	uint32_t counts[PAIR_STATES] = {0};

	for (uint32_t i = 0; i < health->pair_count; i++)
		counts[health->pairs[i].state]++;
	for (unsigned state = 0; health->pair_count && state < PAIR_STATES; state++)
		sample(writer,
		       LABELS("tunnel", tunnel->config->name, "state", pair_state_names[state]),
		       counts[state]);
}

static void write_lost(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_tunnel(writer, tunnel, gateway_tunnel_counts(tunnel).path.lost);
}

static void write_reordered(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_tunnel(writer, tunnel, gateway_tunnel_counts(tunnel).path.reordered);
}

static void write_duplicated(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	sample_tunnel(writer, tunnel, gateway_tunnel_counts(tunnel).path.duplicated);
}

static void write_pings(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	const struct monitor *monitor = tunnel->health->monitor;
	const char *name = tunnel->config->name;

	if (!monitor)
		return;
	sample(writer, LABELS("tunnel", name, "result", "answered"), monitor->round_trips.count);
	sample(writer, LABELS("tunnel", name, "result", "lost"), monitor->lost);
}

static void write_distribution(struct writer *writer, const struct gateway_tunnel *tunnel,
			       const struct distribution *distribution, double unit)
{
	const char *name = tunnel->config->name;
	uint64_t below = 0;
	char bound[32];

	for (unsigned i = 0; distribution->bounds[i]; i++) {
		below += distribution->buckets[i];
		snprintf(bound, sizeof(bound), "%g", distribution->bounds[i] / unit);
		write_count(writer, "_bucket", LABELS("tunnel", name, "le", bound), below);
	}
	write_count(writer, "_bucket", LABELS("tunnel", name, "le", "+Inf"), distribution->count);
	write_real(writer, "_sum", LABELS("tunnel", name), (double)distribution->sum / unit);
	write_count(writer, "_count", LABELS("tunnel", name), distribution->count);
}

static void write_round_trips(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	if (tunnel->health->monitor)
		write_distribution(writer, tunnel, &tunnel->health->monitor->round_trips,
				   MICROSECONDS);
}

static void write_jitter(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	if (tunnel->health->monitor)
		write_distribution(writer, tunnel, &tunnel->health->monitor->jitter, MICROSECONDS);
}

static void write_loss_bursts(struct writer *writer, const struct gateway_tunnel *tunnel)
{
	if (tunnel->health->monitor)
		write_distribution(writer, tunnel, &tunnel->health->monitor->loss_bursts, 1);
}

const struct tunnel_metric tunnel_metrics[] = {
	{"tunnel_up", "gauge", "1 while it has an SA and a path, and its monitor has not failed.",
	 write_up},
	{"tunnel_down", "gauge", "1 while a fault keeps it from being up. Idle is no fault.",
	 write_down},
	{"tunnel_silent", "gauge", "1 while it sends and hears nothing.", write_silent},
	{"tunnel_carrying", "gauge",
	 "1 for the one of a primary and its backups that takes the traffic.", write_carrying},
	{"tunnel_pairs", "gauge", "An IKE tunnel's pairs of networks, if it has several.",
	 write_pairs},
	{"tunnel_packets_total", "counter", "Packets carried.", write_tunnel_packets},
	{"tunnel_bytes_total", "counter", "Clear IP bytes carried.", write_tunnel_bytes},
	{"tunnel_drops_total", "counter", "A tunnel's drops, without zeros.", write_tunnel_drops},
	{"tunnel_path_lost", "gauge",
	 "The peer's packets that have not come. A late one lowers it.", write_lost},
	{"tunnel_path_reordered_total", "counter", "Packets that came after a later one.",
	 write_reordered},
	{"tunnel_path_duplicated_total", "counter", "Packets that had come before.",
	 write_duplicated},
	{"tunnel_state", "gauge", "1 for the state that an IKE tunnel is in.", write_ike_state},
	{"tunnel_certificate_days_left", "gauge", "Until the first expiry in a tunnel's files.",
	 write_days_left},
	{"tunnel_rekey_seconds", "gauge", "Time until an IKE tunnel's next rekey.",
	 write_rekey_time},
	{"monitor_pings_total", "counter", "A monitor's pings, by what became of them.",
	 write_pings},
	{"monitor_rtt_seconds", "histogram", "The round trips of a monitor's pings.",
	 write_round_trips},
	{"monitor_jitter_seconds", "histogram", "The change from one round trip to the next.",
	 write_jitter},
	{"monitor_loss_burst_pings", "histogram", "How many pings were lost in a row.",
	 write_loss_bursts},
	{},
};
