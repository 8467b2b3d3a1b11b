/*
 * What esplaned and its plugin in charon say to each other, over two SOCK_SEQPACKET pairs that
 * charon inherits. On one the plugin makes a call and waits for its reply. On the other esplaned
 * sends notices. SPIs and ports are in host byte order.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WIRE_VERSION 4
#define WIRE_CALL_FD 3
#define WIRE_NOTICE_FD 4
#define WIRE_RELAY_FD 7		      /* with `ports: linux`, IKE's messages; otherwise /dev/null */
#define WIRE_VICI_SCHEME "private://" /* a Unix socket for its owner alone */
#define WIRE_KEY_MAX 64
#define WIRE_PSK_MAX 1024
#define WIRE_DIGEST_LENGTH 32
#define WIRE_PART_LENGTH 4096
#define WIRE_SECRETS_MAX 2
#define WIRE_TEXT_MAX 256
#define WIRE_DETAIL_MAX 1024
#define WIRE_SELECTORS_MAX 255 /* RFC 7296 3.13 */
/* A request is sent again after 0.4, 1, 1.9 and 3.3 s, and from then on every 2 s. */
#define WIRE_RETRANSMITS_LATE 2
#define WIRE_RETRANSMITS_SILENT 8 /* 11 s */

enum wire_call_kind {
	WIRE_HELLO,	   /* number: WIRE_VERSION; text: the strongSwan that it was built for */
	WIRE_NEW_SPI,	   /* replies with number */
	WIRE_ADD_SA,	   /* spi, keys */
	WIRE_MOVE_SA,	   /* spi, moved */
	WIRE_QUERY_SA,	   /* spi; replies with use */
	WIRE_DELETE_SA,	   /* spi */
	WIRE_GET_PSK,	   /* replies with secrets, the one to prove ourselves with first */
	WIRE_GET_PPK,	   /* likewise; with no connection, whether any has one */
	WIRE_GET_TRUST,	   /* number: an offset in the lists; replies with trust */
	WIRE_IS_FIRST,	   /* whether to send INITIAL_CONTACT */
	WIRE_SESSION_UP,   /* peer; number: the session that it rekeys, or 0; text: the proposal */
	WIRE_SESSION_DOWN, /* also for one that never came up */
	WIRE_INITIATING,   /* number: WIRE_INITIATE's reqid; session 0 if it could not be done */
	WIRE_UNANSWERED,   /* number: a request's retransmissions, or 0 now that it is answered */
	WIRE_FAULT,	   /* number: an enum wire_fault; detail */
};

/* Each names what its detail holds. */
enum wire_fault {
	FAULT_SLOW_PEER,
	FAULT_SILENT_PEER,
	FAULT_UNFINISHED,
	/* The rest come from a message. */
	FAULT_OUR_AUTHENTICATION,
	FAULT_PEER_AUTHENTICATION, /* its identity */
	FAULT_PEER_IDENTITY,	   /* its identity */
	FAULT_CERTIFICATE,	   /* what is wrong with it */
	FAULT_CUT_OFF,		   /* the same, of a peer that was in */
	FAULT_OUR_IKE_PROPOSALS,
	FAULT_PEER_IKE_PROPOSALS, /* its offer */
	FAULT_OUR_PROPOSALS,
	FAULT_PEER_PROPOSALS, /* its offer */
	FAULT_OUR_SELECTORS,
	FAULT_PEER_SELECTORS, /* its offer */
	FAULT_OUR_IDENTITY,   /* the one that it asked for */
	FAULT_PEER_METHOD,    /* of authentication */
	FAULT_NO_PPK,
	FAULT_PEER_PPK, /* its name */
	FAULT_VIRTUAL_ADDRESS,
	FAULT_IKEV1,
	FAULT_STRANGER,
	FAULT_UNREADABLE, /* the exchange */
	FAULT_DELETED,
	FAULT_WE_REFUSED, /* the notification's name */
	FAULT_OTHER,	  /* the notification's name */
	FAULTS,
};

struct wire_host {
	uint8_t address[16];
	uint16_t port;
	uint8_t version;
};

/* What charon finds an IKE SA by. */
struct wire_handle {
	uint64_t initiator_spi, responder_spi;
	uint8_t initiator;
};

struct wire_selector {
	struct wire_host first, last; /* a range of addresses, which need not be a prefix */
	uint16_t first_port, last_port;
	uint8_t protocol;
};

struct wire_selectors {
	uint8_t count;
	struct wire_selector items[WIRE_SELECTORS_MAX];
};

struct wire_keys {
	uint32_t reqid;
	uint16_t cipher, integrity; /* IANA's transform numbers; 0 for none */
	uint16_t cpi;
	uint8_t ah, inbound, transport, udp, esn;
	uint8_t unconfirmed; /* we are answering, so the peer does not have this SA yet */
	uint8_t cipher_key_length, integrity_key_length;
	uint8_t cipher_key[WIRE_KEY_MAX], integrity_key[WIRE_KEY_MAX];
	struct wire_selectors source, destination;
};

struct wire_call {
	uint32_t kind, number;
	char text[WIRE_TEXT_MAX];
	/* The IKE SA that charon is working on, if there is one. */
	uint32_t session;
	struct wire_handle handle;
	uint8_t initiator;
	char connection[WIRE_TEXT_MAX];
	/* An SA's ends, or else an IKE SA's local and remote ones. */
	struct wire_host source, destination;
	uint32_t spi;
	union {
		struct wire_keys keys;
		char detail[WIRE_DETAIL_MAX];
		struct {
			struct wire_host source, destination;
			uint8_t udp;
		} moved;
		struct {
			char local_id[WIRE_TEXT_MAX], remote_id[WIRE_TEXT_MAX];
			uint32_t newest_session; /* of all that charon has begun */
			uint32_t psk_tag;	 /* of the key that the peer proved itself with */
			uint8_t initial_contact;
		} peer;
	};
};

/* What a connection asks of a certificate, beyond the authorities that vici has carried. */
struct wire_trust {
	uint32_t reauth_seconds;
	uint8_t strict, legacy;
	/* Of its revocation lists, in DER one after another. */
	uint32_t length;
	uint8_t digest[WIRE_DIGEST_LENGTH], part[WIRE_PART_LENGTH];
};

struct wire_secret {
	uint32_t length; /* 0 if there is none */
	uint32_t tag;	 /* tells it from the connection's other keys, past and present */
	uint8_t bytes[WIRE_PSK_MAX];
};

struct wire_reply {
	uint32_t done, number;
	union {
		struct {
			uint64_t bytes, packets, idle_seconds;
		} use;
		struct wire_trust trust;
		struct wire_secret secrets[WIRE_SECRETS_MAX];
	};
};

enum wire_notice_kind {
	WIRE_OPEN,    /* the connections are loaded, so take calls from peers */
	WIRE_RECHECK, /* every peer's certificate */
	/* About an SA: spi, ah, destination, and the handle of its IKE SA. */
	WIRE_REKEY,
	WIRE_EXPIRED,
	WIRE_PEER_MOVED, /* to peer */
	/* About an IKE SA: handle. */
	WIRE_INITIATE, /* child; with no handle on a new IKE SA, from destination to peer */
	WIRE_PROBE,
	WIRE_REAUTHENTICATE,
	WIRE_WITHDRAW, /* ends it unless the peer has answered IKE_SA_INIT */
	WIRE_DELETE,
	WIRE_ABANDON, /* the same, without waiting for the peer */
};

/* Which of a child's selectors to offer. */
enum wire_offer {
	OFFER_ALL,
	OFFER_PAIR,
	OFFER_PAIR_AND_PACKET, /* the packet's addresses go first, RFC 7296 2.9 */
};

struct wire_child {
	char connection[WIRE_TEXT_MAX], name[WIRE_TEXT_MAX];
	uint32_t reqid, offer;
	struct wire_selector pair[2], packet[2]; /* local, remote */
};

struct wire_notice {
	uint32_t kind, spi;
	uint8_t ah;
	struct wire_host destination, peer;
	struct wire_handle handle;
	struct wire_child child;
};
