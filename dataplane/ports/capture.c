/*
 * Every packet is scheduled from the start of the replay, never from the one before, so lateness
 * does not add up. "Elapsed" below is that schedule: nanoseconds since the first packet was due.
 */
#include "dataplane/ports/capture.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_ether.h>

#include "dataplane/core/clock.h"
#include "dataplane/core/fate_log.h"
#include "dataplane/ports/capture_reader.h"
#include "ipsec/ip.h"

#define SNAP_LENGTH 262144
#define WRITE_BUFFER (64 * 1024)     /* small, since a write holds up TX */
#define LEAD_IN (2 * MILLISECOND)    /* for the threads to settle before the first packet is due */
#define BURST_BYTES_MAX (256 * 1024) /* so that RX's backlog can hold a burst's fragments */
#define SKIP_MARGIN (2 * MICROSECOND)

struct capture_side {
	struct port port;
	struct capture *capture;
	struct capture_reader reader;
	const char *output;
	pcap_dumper_t *dumper;
	int write_error;
	char write_buffer[WRITE_BUFFER];
};

struct capture {
	struct capture_plan plan;
	const struct buffers *buffers;
	pcap_t *format;
	char log_buffers[2][WRITE_BUFFER];
	int64_t tx_stall; /* TX's */
	uint64_t epoch;	  /* the first packet's time stamp */
	/* RX's. */
	struct capture_side *next; /* whose record comes next; NULL at the end */
	uint64_t due;		   /* elapsed, for that record */
	bool started, failed;
	uint64_t origin; /* clock_now() at elapsed 0. TX reads it, and it moves only while TX is
			    idle */
	uint64_t loop, last_poll;
	int64_t rx_stall;
	uint64_t packets, bytes;
	uint64_t last_stamp,
		capture_time; /* the latter never steps back, and runs on through loops */
	struct capture_side sides[PORT_ROLES];
};

static struct capture_side *earliest(struct capture *capture)
{
	struct capture_side *lan = &capture->sides[PORT_LAN], *wan = &capture->sides[PORT_WAN];

	if (!lan->reader.header)
		return wan->reader.header ? wan : NULL;
	return wan->reader.header && wan->reader.time < lan->reader.time ? wan : lan;
}

static bool start_next_loop(struct capture *capture)
{
	if (!capture->packets || capture->loop + 1 == capture->plan.loops)
		return false;
	shared_add(capture->loop, 1);
	for (struct capture_side *side = capture->sides; side < capture->sides + PORT_ROLES; side++)
		if (side->reader.path && !capture_reader_open(&side->reader, side->reader.warning,
							      sizeof(side->reader.warning)))
			return false;
	/* A mean gap between the last packet and the first one again. */
	capture->capture_time += capture->capture_time / capture->packets;
	capture->last_stamp = capture->epoch;
	return true;
}

static uint64_t scheduled_time(struct capture *capture, uint64_t stamp)
{
	double rate = capture->plan.rate, elapsed = 0;

	/* A packet stamped before an earlier one follows it at once. */
	if (stamp > capture->last_stamp) {
		capture->capture_time += stamp - capture->last_stamp;
		capture->last_stamp = stamp;
	}
	if (capture->plan.pace == PACE_CAPTURE && rate == 1)
		return capture->capture_time;
	if (capture->plan.pace == PACE_CAPTURE)
		elapsed = capture->capture_time / rate;
	else if (capture->plan.pace == PACE_PPS)
		elapsed = capture->packets * 1e9 / rate;
	else if (capture->plan.pace == PACE_MBPS)
		elapsed = capture->bytes * 8e3 / rate;
	return elapsed < 0x1p62 ? elapsed : 0x1p62;
}

static void announce(struct capture *capture)
{
	for (struct capture_side *side = capture->sides; side < capture->sides + PORT_ROLES;
	     side++) {
		side->port.finished = !capture->next;
		side->port.next_due =
			side == capture->next ? capture->origin + capture->due : NEVER;
	}
}

static void schedule_next(struct capture *capture)
{
	capture->next = earliest(capture);
	if (!capture->next && start_next_loop(capture))
		capture->next = earliest(capture);
	if (capture->next)
		capture->due = scheduled_time(capture, capture->next->reader.time);
}

/* On a schedule, the two files are read as one. At top speed that would only break up batches. */
static bool has_turn(const struct capture_side *side)
{
	const struct capture_side *next = side->capture->next;

	return side->port.scheduled ? next == side : next && side->reader.header;
}

/* What its header states, without the link's padding. 0 if it is not IP. */
static uint32_t stated_length(const struct rte_mbuf *frame)
{
	const uint8_t *ip = buffer_data(frame) + RTE_ETHER_HDR_LEN;
	uint16_t type = frame->pkt_len >= RTE_ETHER_HDR_LEN + IPV4_HEADER ? get16(ip - 2) : 0;

	if (type == RTE_ETHER_TYPE_IPV6)
		return IPV6_HEADER + get16(ip + IPV6_LENGTH);
	return type == RTE_ETHER_TYPE_IPV4 ? get16(ip + IPV4_LENGTH) : 0;
}

/* The frame is NULL if the reader could make none. */
static void begin_fate(const struct capture_side *side, struct rte_mbuf *frame,
		       enum drop_reason refusal, uint64_t now)
{
	const struct capture *capture = side->capture;
	uint32_t stated = frame ? stated_length(frame) : 0;
	uint32_t framed = frame ? frame->pkt_len : side->reader.header->len;
	struct fate_mark mark = {
		.number = capture->packets,
		.arrival = side->port.scheduled ? capture->due : now - capture->origin,
		.length = stated ? stated
				 : RTE_MAX(framed, (uint32_t)RTE_ETHER_HDR_LEN) - RTE_ETHER_HDR_LEN,
		.traffic_class = FATE_NO_CLASS,
		.flags = side->port.role == PORT_WAN ? FATE_FROM_WAN : 0,
	};

	if (stated && fate_log.rtp)
		fate_note_if_rtp(mark.number, buffer_data(frame) + RTE_ETHER_HDR_LEN,
				 framed - RTE_ETHER_HDR_LEN);
	if (frame && !refusal)
		fate_follow(frame, mark);
	else
		fate_write_drop(mark, refusal);
}

/* RX may sleep until a packet is due, so only the time since then counts. */
static void note_poll(struct capture *capture, uint64_t now)
{
	int64_t late = now - capture->origin - capture->due, away = now - capture->last_poll;

	if (capture->next && RTE_MIN(late, away) > capture->rx_stall)
		capture->rx_stall = RTE_MIN(late, away);
	shared_store(capture->last_poll, now);
}

static unsigned receive(struct port *port, struct rte_mbuf **frames, uint64_t *arrivals,
			unsigned room, uint64_t now)
{
	struct capture_side *side = (struct capture_side *)port;
	struct capture *capture = side->capture;
	unsigned count = 0;

	if (RARELY(!capture->started)) {
		capture->started = true;
		capture->origin = now + (port->scheduled ? LEAD_IN : 0);
	}
	if (RARELY(shared_load(capture->failed)))
		capture->next = NULL;
	note_poll(capture, now);
	uint64_t bytes_end = capture->bytes + BURST_BYTES_MAX;

	for (unsigned tries = room; tries && has_turn(side) && capture->bytes < bytes_end;
	     tries--) {
		/* The origin may lie before the clock's zero, hence the signed difference. */
		if (port->scheduled && (int64_t)(capture->origin + capture->due - now) > 0)
			break;
		enum drop_reason reason =
			capture_reader_frame(&side->reader, capture->buffers, &frames[count]);

		if (reason == DROP_NO_BUFFER)
			break;
		struct rte_mbuf *frame = reason ? NULL : frames[count];

		if (RARELY(capture->plan.screen) && frame)
			reason = capture->plan.screen(capture->plan.context, port->role, frame);
		if (fate_log.fates)
			begin_fate(side, frame, reason, now);
		if (reason) {
			rte_pktmbuf_free(frame);
			shared_add(port->drops[reason], 1);
		} else {
			arrivals[count++] = capture->origin + capture->due;
		}
		capture->packets++;
		capture->bytes += side->reader.header->len;
		capture_reader_advance(&side->reader);
		schedule_next(capture);
	}
	announce(capture);
	return count;
}

static void skip_idle(struct port *port, uint64_t now)
{
	struct capture *capture = ((struct capture_side *)port)->capture;

	if (!capture->plan.skip_idle || port->virtual_time || !port->scheduled ||
	    port->next_due == NEVER || port->next_due <= now + SKIP_MARGIN)
		return;
	shared_add(port->skipped, port->next_due - now - SKIP_MARGIN);
	capture->origin -= port->next_due - now - SKIP_MARGIN;
	announce(capture);
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count, uint64_t now)
{
	struct capture_side *side = (struct capture_side *)port;
	uint64_t stamp = side->capture->epoch + (now - side->capture->origin);
	struct pcap_pkthdr header = {.ts = {stamp / SECOND, stamp % SECOND}};

	for (unsigned i = 0; RARELY(side->capture->plan.leaves) && i < count; i++)
		side->capture->plan.leaves(side->capture->plan.context, port->role, frames[i]);
	for (unsigned i = 0; side->dumper && !side->write_error && i < count; i++) {
		header.caplen = header.len = frames[i]->pkt_len;
		pcap_dump((u_char *)side->dumper, &header, buffer_data(frames[i]));
		if (ferror_unlocked(pcap_dump_file(side->dumper))) {
			side->write_error = errno ? errno : EIO;
			shared_store(side->capture->failed, true);
		}
	}
	if (fate_log.fates && count)
		fate_write_sent(frames, count, port->role == PORT_WAN, now - side->capture->origin);
	int64_t away = now - shared_load(side->capture->last_poll);

	side->capture->tx_stall = RTE_MAX(side->capture->tx_stall, away);
	rte_pktmbuf_free_bulk(frames, count);
	return count;
}

static void close_nothing(struct port *port)
{
	(void)port;
}

static const struct port_ops capture_ops = {
	.receive = receive, .transmit = transmit, .idle = skip_idle, .close = close_nothing};

static void side_init(struct capture *capture, enum port_role role)
{
	const struct capture_plan *plan = &capture->plan;
	struct capture_side *side = &capture->sides[role];

	side->capture = capture;
	side->reader.path = plan->inputs[role];
	side->output = plan->outputs[role];
	side->port = (struct port){
		.ops = &capture_ops,
		.role = role,
		.mtu = plan->mtus[role] ? plan->mtus[role] : PORT_MTU_UNLIMITED,
		.mac = {2, 0, 0, 0, role, 1},
		.peer_mac = {2, 0, 0, 0, role, 2},
		.scheduled = plan->pace != PACE_TOPSPEED,
		.virtual_time = plan->virtual_time,
		.lossless = plan->pace == PACE_TOPSPEED,
		.link_up = true,
	};
	snprintf(side->port.name, sizeof(side->port.name), role == PORT_LAN ? "lan" : "wan");
}

/* What leaves on the LAN was decrypted, so it is its owner's alone from the start. */
static FILE *create_output(const struct capture_side *side)
{
	mode_t mode = side->port.role == PORT_LAN ? 0600 : 0666;
	int fd = open(side->output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
	struct stat status;

	if (fd < 0)
		return NULL;
	if (mode == 0600 && !fstat(fd, &status) && S_ISREG(status.st_mode) && fchmod(fd, mode)) {
		close(fd);
		return NULL;
	}
	return fdopen(fd, "wb");
}

static bool open_output(struct capture_side *side, char *error, size_t error_size)
{
	FILE *file = create_output(side);

	if (file) {
		setvbuf(file, side->write_buffer, _IOFBF, sizeof(side->write_buffer));
		__fsetlocking(file, FSETLOCKING_BYCALLER);
		side->dumper = pcap_dump_fopen(side->capture->format, file);
	}
	if (!side->dumper)
		snprintf(error, error_size, "%s: %s", side->output, strerror(errno));
	return side->dumper;
}

static bool open_log(FILE **file, const char *path, char *buffer, char *error, size_t error_size)
{
	if (!path)
		return true;
	*file = fopen(path, "wbe");
	if (*file)
		setvbuf(*file, buffer, _IOFBF, WRITE_BUFFER);
	else
		snprintf(error, error_size, "%s: %s", path, strerror(errno));
	return *file;
}

static bool close_log(FILE **file, const char *path, char *error, size_t error_size)
{
	bool whole = !*file || !(ferror(*file) | fclose(*file));

	*file = NULL;
	if (!whole)
		snprintf(error, error_size, "%s: cannot be written; is its disk full?", path);
	return whole;
}

static bool open_files(struct capture *capture, char *error, size_t error_size)
{
	struct capture_side *end = capture->sides + PORT_ROLES;

	for (struct capture_side *side = capture->sides; side < end; side++)
		if (side->reader.path && !capture_reader_open(&side->reader, error, error_size))
			return false;
	for (struct capture_side *side = capture->sides; side < end; side++)
		if (side->output && !open_output(side, error, error_size))
			return false;
	return open_log(&fate_log.fates, capture->plan.fates, capture->log_buffers[0], error,
			error_size) &&
	       open_log(&fate_log.rtp, capture->plan.rtp, capture->log_buffers[1], error,
			error_size);
}

struct capture *capture_open(const struct capture_plan *plan, const struct buffers *buffers,
			     char *error, size_t error_size)
{
	struct capture *capture = aligned_alloc(_Alignof(struct capture), sizeof(*capture));

	snprintf(error, error_size, "out of memory");
	if (!capture)
		return NULL;
	memset(capture, 0, sizeof(*capture));
	capture->plan = *plan;
	capture->plan.rate = plan->rate > 0 ? plan->rate : 1;
	capture->buffers = buffers;
	capture->format = pcap_open_dead_with_tstamp_precision(DLT_EN10MB, SNAP_LENGTH,
							       PCAP_TSTAMP_PRECISION_NANO);
	side_init(capture, PORT_LAN);
	side_init(capture, PORT_WAN);
	if (!capture->format || !open_files(capture, error, error_size)) {
		capture_close(capture, NULL, 0);
		return NULL;
	}
	if (earliest(capture))
		capture->epoch = capture->last_stamp = earliest(capture)->reader.time;
	schedule_next(capture);
	announce(capture);
	return capture;
}

struct port *capture_port(struct capture *capture, enum port_role role)
{
	return &capture->sides[role].port;
}

double capture_progress(const struct capture *capture)
{
	double size = 0, position = 0;

	for (unsigned role = 0; role < PORT_ROLES; role++) {
		size += capture->sides[role].reader.size;
		position += shared_load(capture->sides[role].reader.position);
	}
	if (!size || !capture->plan.loops)
		return 0;
	return (shared_load(capture->loop) + RTE_MIN(position / size, 1.0)) / capture->plan.loops;
}

bool capture_failed(const struct capture *capture)
{
	return shared_load(capture->failed) || (fate_log.fates && ferror(fate_log.fates));
}

const char *capture_warning(const struct capture *capture, enum port_role role)
{
	const char *warning = capture->sides[role].reader.warning;

	return warning[0] ? warning : NULL;
}

uint64_t capture_longest_stall(const struct capture *capture)
{
	if (capture->plan.pace == PACE_TOPSPEED || capture->plan.virtual_time)
		return 0;
	return RTE_MAX(capture->rx_stall, capture->tx_stall);
}

bool capture_close(struct capture *capture, char *error, size_t error_size)
{
	bool whole = close_log(&fate_log.fates, capture->plan.fates, error, error_size);

	whole &= close_log(&fate_log.rtp, capture->plan.rtp, error, error_size);
	for (struct capture_side *side = capture->sides; side < capture->sides + PORT_ROLES;
	     side++) {
		capture_reader_close(&side->reader);
		if (!side->dumper)
			continue;
		if (pcap_dump_flush(side->dumper) && !side->write_error)
			side->write_error = errno;
		pcap_dump_close(side->dumper);
		if (side->write_error) {
			snprintf(error, error_size, "%s: %s", side->output,
				 strerror(side->write_error));
			whole = false;
		}
	}
	if (capture->format)
		pcap_close(capture->format);
	free(capture);
	return whole;
}
