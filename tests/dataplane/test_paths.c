/*
 * RX, the worker and ESP each have a short path for plain packets. Every scenario runs once with
 * them and once without, and must leave the same bytes, counters, drops and traces.
 */
#include <sys/random.h>

#include <rte_random.h>

#include "dataplane/ports/eal.h"
#include "tests/dataplane/scenario.h"
#include "tests/support/cmocka.h"

#define SEEDS 400
#define BURSTS 40

enum {
	TO_HOST = PORT_ROLES,
	COUNTERS,
	TRACES,
	RECORDS
};

struct record {
	char *bytes;
	size_t size;
	FILE *file;
};

struct test_port {
	struct port port;
	struct rte_mbuf *frames[BATCH_MAX];
	unsigned count;
	FILE *sent;
};

static struct buffers buffers;
static struct dataplane_stats stats, totals;

/* In the C library's place, so that both runs choose the same IVs. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags __rte_unused)
{
	memset(buffer, 0x5a, length);
	return length;
}

static unsigned receive(struct port *base, struct rte_mbuf **frames, uint64_t *times __rte_unused,
			unsigned room __rte_unused, uint64_t now __rte_unused)
{
	struct test_port *port = (struct test_port *)base;
	unsigned count = port->count;

	memcpy(frames, port->frames, count * sizeof(*frames));
	port->count = 0;
	return count;
}

static void record_frame(FILE *file, struct rte_mbuf *frame)
{
	fwrite(buffer_data(frame), frame->pkt_len, 1, file);
	rte_pktmbuf_free(frame);
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			 uint64_t now __rte_unused)
{
	for (unsigned i = 0; i < count; i++)
		record_frame(((struct test_port *)port)->sent, frames[i]);
	return count;
}

static void settle(struct dataplane *dataplane, FILE *to_host)
{
	struct host_packet packet;

	while (rx_step(dataplane->rx) + worker_step(dataplane->workers) + tx_step(dataplane->tx))
		while (dataplane_take_for_host(dataplane, &packet, 1))
			record_frame(to_host, packet.mbuf);
}

static void record_counters(const struct scenario *scenario, FILE *file)
{
	fprintf(file, "%lu %lu %lu %lu", stats.in, stats.generated, stats.out, stats.host);
	fwrite(stats.drops, sizeof(stats.drops), 1, file);
	for (unsigned i = 0; i < DIRECTIONS; i++) {
		fwrite(&stats.directions[i].volume, sizeof(struct volume), 1, file);
		fwrite(&stats.classes[i].volume, sizeof(struct volume), 1, file);
	}
	for (unsigned i = 0; i < SCENARIO_TUNNELS * DIRECTIONS; i++) {
		const struct sa *sa = scenario->sas[i / DIRECTIONS][i % DIRECTIONS];

		fprintf(file, "%lu %lu %lu %lu", sa->sequence, sa->window.highest, sa->packets,
			sa->bytes);
		fwrite(sa->drops, sizeof(sa->drops), 1, file);
		fwrite(sa->tunnel->drops, sizeof(sa->tunnel->drops), 1, file);
	}
}

static void record_trace(const struct trace *trace, FILE *file)
{
	for (uint32_t i = 0; trace && i < trace->started; i++) {
		const struct trace_record *record = &trace->records[i];

		assert_int_not_equal(record->outcome, TRACE_PENDING);
		fprintf(file, "%u %u %u %u %u %u %lu %u\n", record->outcome, record->reason,
			record->out_port, record->has_rule, record->rule_line, record->tunnel,
			record->sequence, record->flow.protocol);
	}
}

/* The clock stands still until the end, when it jumps past every time limit. */
static void run(uint64_t seed, bool general_paths, struct record *records)
{
	static const struct port_ops ops = {.receive = receive, .transmit = transmit};
	struct test_port ports[PORT_ROLES] = {{{&ops}, .sent = records[PORT_LAN].file},
					      {{&ops}, .sent = records[PORT_WAN].file}};
	struct scenario scenario = {seed, {&ports[PORT_LAN].port, &ports[PORT_WAN].port}};
	char error[256];

	clock_scale = 0;
	clock_window = (struct clock_window){.due = NEVER};
	rte_srand(seed);
	scenario_draw_ports(&scenario);
	struct dataplane *dataplane = dataplane_create(
		&(struct dataplane_plan){
			{scenario.ports[PORT_LAN], scenario.ports[PORT_WAN]},
			PORT_ROLES,
			&buffers,
			{{{.rx = true, .tx = true}}, .thread_count = 1, .worker_count = 1},
			.general_paths = general_paths},
		error, sizeof(error));

	scenario_draw_tables(&scenario, dataplane);
	for (unsigned i = 0; i < SCENARIO_TUNNELS; i++)
		scenario.sas[i][OUTBOUND]->plain_esp_tunnel = !general_paths;
	const struct trace *trace = dataplane_trace(dataplane, draw(&scenario, 2) * 300);

	for (unsigned burst = 0; burst < BURSTS; burst++) {
		struct test_port *port = &ports[draw(&scenario, PORT_ROLES)];

		for (unsigned left = 1 + draw(&scenario, scenario.burst_max); left; left--)
			port->frames[port->count++] =
				scenario_draw_frame(&scenario, &buffers, port->port.role);
		settle(dataplane, records[TO_HOST].file);
	}
	clock_scale = 1ull << 32;
	settle(dataplane, records[TO_HOST].file);
	dataplane_read_stats(dataplane, &stats);
	assert_int_equal(stats.in_flight, 0);
	assert_int_equal(buffers_in_use(&buffers), 0);
	record_counters(&scenario, records[COUNTERS].file);
	record_trace(trace, records[TRACES].file);
	scenario_free(&scenario, dataplane);
	dataplane_destroy(dataplane);
}

static void compare(uint64_t seed)
{
	static const char *const names[RECORDS] = {"LAN frames", "WAN frames", "host packets",
						   "counters", "traces"};
	struct record runs[2][RECORDS];

	for (unsigned general = 0; general < 2; general++) {
		for (struct record *record = runs[general]; record < runs[general] + RECORDS;
		     record++)
			record->file = open_memstream(&record->bytes, &record->size);
		run(seed, general, runs[general]);
	}
	for (unsigned i = 0; i < RECORDS; i++) {
		fclose(runs[0][i].file);
		fclose(runs[1][i].file);
		if (runs[0][i].size != runs[1][i].size ||
		    memcmp(runs[0][i].bytes, runs[1][i].bytes, runs[0][i].size) != 0)
			fail_msg("seed %lu: the %s differ", seed, names[i]);
		free(runs[0][i].bytes);
		free(runs[1][i].bytes);
	}
}

static void short_and_general_paths_agree(void **state __rte_unused)
{
	unsigned reasons = 0;

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		compare(seed);
		totals.in += stats.in;
		totals.out += stats.out;
		for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
			reasons += stats.drops[reason] && !totals.drops[reason];
			totals.drops[reason] += stats.drops[reason];
		}
	}
	/* Or the scenarios would prove little. */
	assert_true(totals.out > totals.in / 4);
	assert_true(reasons >= 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(short_and_general_paths_agree)};
	const struct buffer_plan plan = {2048, 2048, 4};
	char error[256];

	if (!eal_start(&(struct eal_plan){.memory_bytes = buffer_plan_bytes(&plan)}, error,
		       sizeof(error)) ||
	    !buffers_create(&buffers, &plan))
		return EXIT_FAILURE;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
