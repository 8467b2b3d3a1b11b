/* The one table of drop reasons: counters, traces and the docs all use these names. */
#pragma once

#include <stdbool.h>

/* X(constant, name, is it a fault, meaning, cure) */
/* clang-format off */
#define TUNNEL_DROP_TABLE(X) \
	X(MALFORMED, "malformed", true, "A header, length or checksum is not valid.", \
	  "Look at the packets with Wireshark.") \
	X(NO_SA, "no_sa", true, "The policy says protect, but the tunnel has no live SA.", \
	  "Give the tunnel an out: SA, or see why IKE is down with esplane show tunnels.") \
	X(SA_EXPIRED, "sa_expired", true, "The SA has passed its hard lifetime.", \
	  "Give it new keys or a longer lifetime.") \
	X(SEQUENCE_EXHAUSTED, "sequence_exhausted", true, "The SA has no sequence numbers left.", \
	  "Give it new keys, and add -esn to the proposal.") \
	X(TTL_EXCEEDED, "ttl_exceeded", true, "The TTL or hop limit ran out.", \
	  "Normal for traceroute and link-local multicast; otherwise look for a routing loop.") \
	X(TOO_BIG, "too_big", true, "The packet does not fit and may not be fragmented.", \
	  "Raise the mtu, or lower the senders'. Capture with segmentation offload off.") \
	X(BAD_ICV, "bad_icv", true, "The integrity check failed.", \
	  "Check that the in: keys and the proposal match the sender's.") \
	X(BAD_PADDING, "bad_padding", true, "The ESP padding is wrong after decryption.", \
	  "Check that the cipher_key matches the sender's.") \
	X(BAD_COMPRESSION, "bad_compression", true, "An IPComp payload does not inflate to a packet.", \
	  "Check that both ends have compress: true.") \
	X(REPLAYED, "replayed", true, "This sequence number was accepted before.", \
	  "Set replay_window: 0 to loop an ESP capture.") \
	X(TOO_LATE, "too_late", true, "The sequence number is behind the replay window.", \
	  "Raise replay_window, or lower the in: sequence.") \
	X(SELECTOR_MISMATCH, "selector_mismatch", true, "The decrypted packet is outside its SA's selectors.", \
	  "Check that local_ts and remote_ts mirror the peer's.") \
	X(CONGESTION, "congestion", true, "The outer header was marked CE, and the inner one cannot carry the mark (RFC 6040).", \
	  "The path is congested.") \
	X(NO_ROUTE, "no_route", true, "There is no route to the destination.", \
	  "Add a route, or a gateway to the port.") \
	X(NO_NEIGHBOUR, "no_neighbour", true, "The next hop did not answer ARP or neighbour discovery.", \
	  "Check the cable, the VLAN and the next hop's address.") \
	X(CRYPTO_FAILED, "crypto_failed", true, "A crypto device failed the operation, or never returned it.", \
	  "Check the device and its driver, or set crypto_engine: auto.") \
	X(DUMMY, "dummy", false, "An ESP dummy packet (RFC 4303 2.6).", "")

#define OTHER_DROP_TABLE(X) \
	X(NOT_IP, "not_ip", true, "The frame is neither IPv4 nor IPv6.", \
	  "Normal for ARP, spanning tree and the like, which IPsec does not carry.") \
	X(TRUNCATED, "truncated", true, "The frame is shorter than its IP header says.", \
	  "The capture was probably cut by its snap length: capture again with -s 0.") \
	X(NO_POLICY, "no_policy", true, "No policy or tunnel matches, and the default is discard.", \
	  "Widen local_ts and remote_ts, add a policy, or set default: bypass.") \
	X(POLICY_DISCARD, "policy_discard", true, "A discard policy matches.", \
	  "esplane trace names the rule.") \
	X(UNPROTECTED, "unprotected", true, "Cleartext came from the WAN where the policy demands protection.", \
	  "Check the peer's policy. In a replay, cleartext belongs in --lan-in.") \
	X(BAD_SOURCE, "bad_source", true, "The source address is the gateway's own, or belongs on another side.", \
	  "Look for a forger or a loop, or give the source a route to the side that it is on.") \
	X(UNKNOWN_SPI, "unknown_spi", true, "No inbound SA has this SPI and destination.", \
	  "Check the in: spi and the tunnel's local address.") \
	X(NOT_FOR_US, "not_for_us", true, "The frame is for another MAC address or VLAN, or has an address that routers do not forward.", \
	  "Normal on a shared segment.") \
	X(REASSEMBLY_FAILED, "reassembly_failed", true, "A fragment's packet stayed incomplete, overlapped or found no room.", \
	  "Lower the sender's mtu, so that ESP is not fragmented.") \
	X(QUEUE_FULL, "queue_full", true, "A queue inside the gateway was full.", \
	  "Offer less traffic, or give the gateway more cores or a higher rate.") \
	X(QUEUE_DELAY, "queue_delay", true, "Queue management dropped it to keep the delay short.", \
	  "Normal when a class is offered more than its share.") \
	X(RATE_LIMITED, "rate_limited", true, "Too many packets were sent to the gateway itself.", \
	  "Look for a flood.") \
	X(NO_BUFFER, "no_buffer", true, "The buffer pool was empty.", \
	  "Start the gateway with more --buffers.") \
	X(TX_FULL, "tx_full", true, "The port did not take the packet.", \
	  "Check the link and its speed.") \
	X(RX_MISSED, "rx_missed", true, "The port's own receive queue overran.", \
	  "Offer less traffic, or give the gateway more cores.") \
	X(REASSEMBLED, "reassembled", false, "A fragment that became part of a whole packet.", "") \
	X(KEEPALIVE, "keepalive", false, "A NAT keepalive (RFC 3948 2.3).", "") \
	X(MONITOR_ANSWER, "monitor_answer", false, "The answer to a monitor's ping.", "")
/* clang-format on */

#define DROP_CONSTANT(constant, ...) DROP_##constant,
enum drop_reason {
	DROP_NONE,
	TUNNEL_DROP_TABLE(DROP_CONSTANT) OTHER_DROP_TABLE(DROP_CONSTANT) DROP_REASONS
};
#undef DROP_CONSTANT

/* The reasons below this one are also counted for each tunnel and SA. */
#define TUNNEL_DROP_REASONS DROP_NOT_IP

struct drop_description {
	const char *name, *meaning, *cure;
	bool fault; /* false where the packet ends here by design */
};

extern const struct drop_description drop_descriptions[DROP_REASONS];
