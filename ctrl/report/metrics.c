#include "ctrl/report/metrics.h"

#include "ctrl/health/health.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/tunnel_metrics.h"
#include "ctrl/report/values.h"
#include "ctrl/util/log.h"
#include "ctrl/util/log_queue.h"
#include "dataplane/core/clock.h"

/* Histogram bounds are powers of two of nanoseconds, which the dataplane's buckets share. */
#define BOUND_BITS_MIN 8
#define BOUND_BITS_MAX 33
#define TUNNEL_SERIES_MAX 10000u
#define TUNNELS_A_SLICE 128

static void single(struct writer *writer, const char *name, const char *type, const char *help,
		   uint64_t value)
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
		write_count(writer, "_bucket", LABELS(label, value, "le", bound), below);
	}
	write_count(writer, "_bucket", LABELS(label, value, "le", "+Inf"), count);
	write_real(writer, "_sum", LABELS(label, value), histogram->sum / SECOND);
	write_count(writer, "_count", LABELS(label, value), count);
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

static uint64_t total_of(json_t *counts)
{
	uint64_t total = 0;
	const char *name;
	json_t *count;

	json_object_foreach(counts, name, count)
		total += count_of(count);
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
		       count_of(json_object_get(class, "packets")));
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
		       count_of(json_object_get(item, "packets")));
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

static void write_totals(struct writer writer)
{
	const struct gateway *gateway = writer.gateway;
	struct dataplane_stats *stats = stats_read(gateway);
	json_t *result = stats_json_from(gateway, stats);

	begin(&writer, "build_info", "gauge", "The release, and what does the crypto.");
	sample(&writer,
	       LABELS("version", ESPLANE_VERSION, "crypto_engine",
		      dataplane_crypto_engine(gateway->dataplane)),
	       1);
	begin(&writer, "uptime_seconds", "gauge", "How long the dataplane has run.");
	write_real(&writer, "", NULL, (double)stats->duration / SECOND);
	single(&writer, "log_lines_lost_total", "counter", "Lines that a blocked log has lost.",
	       log_lines_lost());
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
	json_decref(result);
	free(stats);
}

/* It counts the tunnels that are up, writes the totals, and then each of tunnel_metrics. */
struct cursor {
	const struct gateway *gateway;
	bool has_totals;
	uint32_t counted, silent, conditions[CONDITIONS];
	uint32_t metric, listed;
	uint32_t tunnel_count, tunnel_ids[]; /* as they were at the start */
};

void *metrics_begin(const struct gateway *gateway)
{
	uint32_t count = gateway->config->tunnel_count;
	struct cursor *cursor = must(malloc(sizeof(*cursor) + count * sizeof(uint32_t)));

	*cursor = (struct cursor){gateway, .tunnel_count = count};
	for (uint32_t i = 0; i < count; i++)
		cursor->tunnel_ids[i] = gateway->tunnels[i]->tunnel->id;
	return cursor;
}

/* NULL if a reload has removed it. */
static const struct gateway_tunnel *tunnel_at(const struct cursor *cursor, uint32_t index)
{
	return gateway_tunnel_by_id(cursor->gateway, cursor->tunnel_ids[index]);
}

static void count_tunnels(struct cursor *cursor)
{
	uint32_t end = RTE_MIN(cursor->tunnel_count, cursor->counted + 2 * TUNNELS_A_SLICE);

	while (cursor->counted < end) {
		const struct gateway_tunnel *tunnel = tunnel_at(cursor, cursor->counted++);

		if (!tunnel)
			continue;
		cursor->conditions[tunnel_condition(cursor->gateway, tunnel)]++;
		cursor->silent += tunnel->health->hearing.is_silent;
	}
}

static void list_tunnels(struct writer *writer, struct cursor *cursor)
{
	const struct tunnel_metric *metric = &tunnel_metrics[cursor->metric];
	uint32_t count = RTE_MIN(cursor->tunnel_count, TUNNEL_SERIES_MAX);
	uint32_t end = RTE_MIN(count, cursor->listed + TUNNELS_A_SLICE);

	writer->name = metric->name;
	if (!cursor->listed)
		begin(writer, metric->name, metric->type, metric->help);
	for (uint32_t i = cursor->listed; i < end; i++)
		if (tunnel_at(cursor, i))
			metric->write(writer, tunnel_at(cursor, i));
	cursor->listed = end < count ? end : 0;
	cursor->metric += end == count;
}

bool metrics_write_slice(void *argument, struct evbuffer *page)
{
	struct cursor *cursor = argument;
	struct writer writer = {page, cursor->gateway};

	if (cursor->counted < cursor->tunnel_count) {
		count_tunnels(cursor);
	} else if (!cursor->has_totals) {
		write_totals(writer);
		begin(&writer, "tunnels", "gauge",
		      "Tunnels that can send, that wait for traffic or a call, and that have a "
		      "fault.");
		sample(&writer, LABELS("state", "up"), cursor->conditions[CONDITION_UP]);
		sample(&writer, LABELS("state", "idle"), cursor->conditions[CONDITION_IDLE]);
		sample(&writer, LABELS("state", "down"), cursor->conditions[CONDITION_DOWN]);
		single(&writer, "tunnels_silent", "gauge", "Tunnels that send and hear nothing.",
		       cursor->silent);
		cursor->has_totals = true;
	} else {
		list_tunnels(&writer, cursor);
	}
	return tunnel_metrics[cursor->metric].name;
}
