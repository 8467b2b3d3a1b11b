#include "ctrl/report/metrics.h"

#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/report/stats.h"
#include "ctrl/util/log.h"
#include "dataplane/core/clock.h"

/* Histogram bounds are powers of two of nanoseconds, which the dataplane's buckets share. */
#define BOUND_BITS_MIN 8
#define BOUND_BITS_MAX 33
#define TUNNEL_SERIES_MAX 10000u

/* A metric's lines must stand together, so each is written whole before the next begins. */
struct writer {
	struct evbuffer *page;
	const char *name;
};

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void begin(struct writer *writer, const char *name, const char *type, const char *help)
{
	writer->name = name;
	evbuffer_add_printf(writer->page, "# HELP esplane_%s %s\n# TYPE esplane_%s %s\n", name,
			    help, name, type);
}

static void write_escaped(struct evbuffer *page, const char *text)
{
	for (;;) {
		size_t plain = strcspn(text, "\\\"\n");

		evbuffer_add(page, text, plain);
		if (!text[plain])
			return;
		evbuffer_add_printf(page, "\\%c", text[plain] == '\n' ? 'n' : text[plain]);
		text += plain + 1;
	}
}

/* labels holds names and values in turn, or is NULL. */
static void write_line(struct writer *writer, const char *suffix, const char *const *labels,
		       double value)
{
	evbuffer_add_printf(writer->page, "esplane_%s%s", writer->name, suffix);
	for (unsigned i = 0; labels && labels[i]; i += 2) {
		evbuffer_add_printf(writer->page, "%c%s=\"", i ? ',' : '{', labels[i]);
		write_escaped(writer->page, labels[i + 1]);
		evbuffer_add(writer->page, "\"", 1);
	}
	evbuffer_add_printf(writer->page, "%s %.16g\n", labels ? "}" : "", value);
}

static void sample(struct writer *writer, const char *const *labels, double value)
{
	write_line(writer, "", labels, value);
}

static void single(struct writer *writer, const char *name, const char *type, const char *help,
		   double value)
{
	begin(writer, name, type, help);
	sample(writer, NULL, value);
}

static void write_histogram(struct writer *writer, const char *label, const char *value,
			    const struct histogram *histogram)
{
	uint64_t below = 0, count = histogram_count(histogram);
	unsigned bucket = 0;
	char bound[32];

	for (unsigned bits = BOUND_BITS_MIN; bits <= BOUND_BITS_MAX; bits++) {
		while (bucket < histogram_bucket(1ull << bits))
			below += histogram->buckets[bucket++];
		snprintf(bound, sizeof(bound), "%.10g", (double)(1ull << bits) / SECOND);
		write_line(writer, "_bucket", LABELS(label, value, "le", bound), below);
	}
	write_line(writer, "_bucket", LABELS(label, value, "le", "+Inf"), count);
	write_line(writer, "_sum", LABELS(label, value), histogram->sum / SECOND);
	write_line(writer, "_count", LABELS(label, value), count);
}

static void write_packets(struct writer *writer, const struct dataplane_stats *stats)
{
	single(writer, "packets_in_total", "counter", "Packets from the ports and the host.",
	       stats->in);
	single(writer, "packets_generated_total", "counter", "ICMP errors and extra fragments.",
	       stats->generated);
	single(writer, "packets_out_total", "counter", "Packets handed to a port.", stats->out);
	single(writer, "packets_host_total", "counter", "Packets handed to Linux.", stats->host);
	single(writer, "packets_reordered_total", "counter", "Packets that TX met out of order.",
	       stats->reordered);
	begin(writer, "drops_total", "counter", "Packets that ended here, by reason.");
	for (unsigned reason = DROP_NONE + 1; reason < DROP_REASONS; reason++)
		sample(writer,
		       LABELS("reason", drop_descriptions[reason].name, "fault",
			      drop_descriptions[reason].fault ? "true" : "false"),
		       stats->drops[reason]);
}

static void write_directions(struct writer *writer, const struct traffic_stats *traffic)
{
	begin(writer, "bytes_total", "counter", "IP bytes sent, as on the LAN and as on the WAN.");
	for (unsigned i = 0; i < DIRECTIONS; i++) {
		sample(writer, LABELS("direction", direction_names[i], "form", "clear"),
		       traffic[i].volume.clear_bytes);
		sample(writer, LABELS("direction", direction_names[i], "form", "protected"),
		       traffic[i].volume.protected_bytes);
	}
	begin(writer, "delay_seconds", "histogram", "From RX taking a packet to TX sending it.");
	for (unsigned i = 0; i < DIRECTIONS; i++)
		write_histogram(writer, "direction", direction_names[i], &traffic[i].delay);
	begin(writer, "jitter_seconds", "histogram", "The RFC 3550 estimate, at every packet.");
	for (unsigned i = 0; i < DIRECTIONS; i++)
		write_histogram(writer, "direction", direction_names[i], &traffic[i].jitter);
}

static const char *name_of(const json_t *object)
{
	return json_string_value(json_object_get(object, "name"));
}

static double total_of(json_t *counts)
{
	double total = 0;
	const char *name;
	json_t *count;

	json_object_foreach(counts, name, count)
		total += json_number_value(count);
	return total;
}

/* A class keeps it when a reload moves it in the list. */
static size_t id_of(const json_t *class)
{
	return json_integer_value(json_object_get(class, "id"));
}

static void write_classes(struct writer *writer, const json_t *classes,
			  const struct traffic_stats *traffic)
{
	json_t *class;
	size_t i;

	if (!json_array_size(classes))
		return;
	begin(writer, "class_packets_total", "counter", "Packets sent, by QoS class.");
	json_array_foreach(classes, i, class)
		sample(writer, LABELS("class", name_of(class)),
		       json_number_value(json_object_get(class, "packets")));
	begin(writer, "class_drops_total", "counter", "Packets dropped from a QoS class's queue.");
	json_array_foreach(classes, i, class)
		sample(writer, LABELS("class", name_of(class)),
		       total_of(json_object_get(class, "drops")));
	begin(writer, "class_delay_seconds", "histogram", "Delay by QoS class, queueing included.");
	json_array_foreach(classes, i, class)
		write_histogram(writer, "class", name_of(class), &traffic[id_of(class)].delay);
	begin(writer, "class_jitter_seconds", "histogram", "Jitter by QoS class.");
	json_array_foreach(classes, i, class)
		write_histogram(writer, "class", name_of(class), &traffic[id_of(class)].jitter);
}

static void write_threads(struct writer *writer, const struct gateway *gateway,
			  const json_t *result)
{
	json_t *item;
	size_t i;
	char stages[STAGES_TEXT_MAX];

	begin(writer, "worker_packets_total", "counter", "Packets that a worker has handled.");
	json_array_foreach(json_object_get(result, "workers"), i, item)
		sample(writer, LABELS("worker", name_of(item)),
		       json_number_value(json_object_get(item, "packets")));
	begin(writer, "thread_stalled", "gauge", "1 while a thread of the dataplane stands still.");
	json_array_foreach(json_object_get(result, "placement"), i, item)
		sample(writer,
		       LABELS("stages", stages_format(&gateway->placement.threads[i], stages)),
		       json_is_true(json_object_get(item, "stalled")));
}

static void write_ports(struct writer *writer, struct port *const *ports, unsigned count)
{
	begin(writer, "port_up", "gauge", "1 while the link is up.");
	for (unsigned i = 0; i < count; i++)
		sample(writer, LABELS("port", ports[i]->name), ports[i]->link_up);
	begin(writer, "port_received_total", "counter", "Frames received.");
	for (unsigned i = 0; i < count; i++)
		sample(writer, LABELS("port", ports[i]->name), shared_load(ports[i]->received));
	begin(writer, "port_sent_total", "counter", "Frames sent.");
	for (unsigned i = 0; i < count; i++)
		sample(writer, LABELS("port", ports[i]->name), shared_load(ports[i]->sent));
	begin(writer, "port_missed_total", "counter", "Frames that overran the receive queue.");
	for (unsigned i = 0; i < count; i++)
		sample(writer, LABELS("port", ports[i]->name), ports[i]->missed);
}

static void sample_directions(struct writer *writer, const char *tunnel, const uint64_t *counts)
{
	for (unsigned i = 0; i < DIRECTIONS; i++)
		sample(writer, LABELS("tunnel", tunnel, "direction", direction_names[i]),
		       counts[i]);
}

static void write_tunnel_traffic(struct writer *writer, struct gateway_tunnel *const *tunnels,
				 uint32_t count)
{
	struct traffic_counts *counts = must(calloc(count + 1, sizeof(*counts)));

	for (uint32_t i = 0; i < count; i++)
		counts[i] = gateway_tunnel_counts(tunnels[i]);
	begin(writer, "tunnel_packets_total", "counter", "Packets carried.");
	for (uint32_t i = 0; i < count; i++)
		sample_directions(writer, tunnels[i]->config->name, counts[i].packets);
	begin(writer, "tunnel_bytes_total", "counter", "Clear IP bytes carried.");
	for (uint32_t i = 0; i < count; i++)
		sample_directions(writer, tunnels[i]->config->name, counts[i].bytes);
	begin(writer, "tunnel_drops_total", "counter", "A tunnel's drops, without zeros.");
	for (uint32_t i = 0; i < count; i++)
		for (unsigned reason = DROP_NONE + 1; reason < TUNNEL_DROP_REASONS; reason++)
			if (counts[i].drops[reason])
				sample(writer,
				       LABELS("tunnel", tunnels[i]->config->name, "reason",
					      drop_descriptions[reason].name),
				       counts[i].drops[reason]);
	free(counts);
}

static void write_ike(struct writer *writer, const struct gateway *gateway, uint32_t count)
{
	json_t *states = json_array(), *state;
	size_t i;

	for (i = 0; i < count; i++) {
		const struct gateway_tunnel *tunnel = gateway->tunnels[i];

		if (!tunnel->config->ike)
			continue;
		state = json_pack("{ss}", "name", tunnel->config->name);
		services_describe_tunnel(gateway, tunnel, state);
		json_array_append_new(states, state);
	}
	begin(writer, "tunnel_state", "gauge", "1 for the state that an IKE tunnel is in.");
	json_array_foreach(states, i, state) {
		const char *name = json_string_value(json_object_get(state, "state"));

		if (name)
			sample(writer, LABELS("tunnel", name_of(state), "state", name), 1);
	}
	begin(writer, "tunnel_rekey_seconds", "gauge", "Time until an IKE tunnel's next rekey.");
	json_array_foreach(states, i, state)
		if (json_is_number(json_object_get(state, "rekey_in_s")))
			sample(writer, LABELS("tunnel", name_of(state)),
			       json_number_value(json_object_get(state, "rekey_in_s")));
	json_decref(states);
}

static void write_tunnels(struct writer *writer, const struct gateway *gateway)
{
	uint32_t count = gateway->config->tunnel_count, up = 0;
	uint32_t listed = RTE_MIN(count, TUNNEL_SERIES_MAX);

	for (uint32_t i = 0; i < count; i++)
		up += gateway_tunnel_is_up(gateway->tunnels[i]);
	begin(writer, "tunnels", "gauge", "Tunnels that can send, and those that cannot.");
	sample(writer, LABELS("state", "up"), up);
	sample(writer, LABELS("state", "down"), count - up);
	begin(writer, "tunnel_up", "gauge", "1 while the tunnel has a live outbound SA.");
	for (uint32_t i = 0; i < listed; i++)
		sample(writer, LABELS("tunnel", gateway->tunnels[i]->config->name),
		       gateway_tunnel_is_up(gateway->tunnels[i]));
	write_tunnel_traffic(writer, gateway->tunnels, listed);
	write_ike(writer, gateway, listed);
}

void metrics_write(struct evbuffer *page, const struct gateway *gateway)
{
	struct writer writer = {page};
	struct dataplane_stats *stats = stats_read(gateway);
	json_t *result = stats_json_from(gateway, stats);

	begin(&writer, "build_info", "gauge", "The release, and what does the crypto.");
	sample(&writer,
	       LABELS("version", ESPLANE_VERSION, "crypto_engine",
		      dataplane_crypto_engine(gateway->dataplane)),
	       1);
	single(&writer, "uptime_seconds", "gauge", "How long the dataplane has run.",
	       (double)stats->duration / SECOND);
	single(&writer, "buffers_in_use", "gauge", "Packet buffers that are taken.",
	       buffers_in_use(&gateway->buffers));
	single(&writer, "state_disk_failing", "gauge",
	       "1 while sequence numbers cannot be reserved on disk.",
	       *gateway->disk_fault != '\0');
	write_packets(&writer, stats);
	write_directions(&writer, stats->directions);
	write_classes(&writer, json_object_get(result, "classes"), stats->classes);
	write_threads(&writer, gateway, result);
	write_ports(&writer, gateway->ports, gateway->port_count);
	write_tunnels(&writer, gateway);
	json_decref(result);
	free(stats);
}
