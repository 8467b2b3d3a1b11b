/* An SA's life in the control thread, whoever made its keys. */
#pragma once

#include "ctrl/gateway/tunnels.h"

/* Of clear packets that were sent, and of those dropped. */
struct traffic_counts {
	uint64_t packets[DIRECTIONS], bytes[DIRECTIONS];
	uint64_t drops[TUNNEL_DROP_REASONS];
	struct path_counts path;
};

struct gateway_sa {
	struct sa *sa;
	struct gateway_tunnel *tunnel;
	struct lifetime soft, hard;
	uint64_t installed;				       /* clock_now() */
	uint64_t earlier_packets, earlier_bytes, earlier_time; /* of its keys, before this SA */
	bool in_use, soft_reached, hard_reached, removed;
	LIST_ENTRY(gateway_sa) link, spi_link;

	/* The service that made it sets its own pointer, and may ask for the final counts. */
	struct child_sa *ike;
	struct manual_sa *manual;
	void (*released)(struct gateway_sa *sa);
};

/* It is not live before gateway_use_sa(). NULL if memory is short. */
struct gateway_sa *gateway_create_sa(struct gateway *gateway, struct gateway_tunnel *tunnel,
				     const struct sa_spec *spec, const struct lifetime *soft);
void gateway_use_sa(struct gateway *gateway, struct gateway_sa *sa);
/* Takes an outbound SA out of use, until gateway_use_sa(). */
void gateway_suspend_sa(struct gateway *gateway, struct gateway_sa *sa);
/* Its counts go to its tunnel's totals, and it is released and wiped once no packet holds it. */
void gateway_remove_sa(struct gateway *gateway, struct gateway_sa *sa);
/* Gives the SA new endpoints, and forgets the tunnel's path MTU if the peer's address is new. */
void gateway_move_sa(struct gateway *gateway, struct gateway_sa *sa, const struct endpoints *ends);
struct gateway_sa *gateway_find_outbound_sa(const struct gateway *gateway, uint32_t spi,
					    const struct ip_address *peer);
/* Nanoseconds since its keys were first installed. */
uint64_t gateway_sa_age(const struct gateway_sa *sa);
bool gateway_sa_has_aged(const struct gateway_sa *sa, const struct lifetime *lifetime);
/* The last number sent or the highest seen: ESP's, or AH's if it is alone. */
uint64_t sa_position(const struct sa *sa);

/* The SA that the tunnel's packets take first, or NULL. */
struct gateway_sa *gateway_outbound_sa(const struct gateway_tunnel *tunnel);
/* Whether an outbound SA is in use and has not expired. */
bool gateway_tunnel_is_up(const struct gateway_tunnel *tunnel);
/* Over every SA that the tunnel has had. */
struct traffic_counts gateway_tunnel_counts(const struct gateway_tunnel *tunnel);
