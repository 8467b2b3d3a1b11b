#include "dataplane/ports/ethdev/fanout.h"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <rte_common.h>

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define ADD_WORD(offset)                                               \
	BPF_STMT(BPF_MISC | BPF_TAX, 0), LOAD(SKF_NET_OFF + (offset)), \
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0)
#define SET_PROGRAM(socket, level, option, code)                                      \
	(setsockopt(socket, level, option, &(struct sock_fprog){RTE_DIM(code), code}, \
		    sizeof(struct sock_fprog)) == 0)

static struct sock_filter nothing[] = {BPF_STMT(BPF_RET | BPF_K, 0)};

/* A group heeds no member's PACKET_IGNORE_OUTGOING. */
static struct sock_filter incoming[] = {
	LOAD(SKF_AD_OFF + SKF_AD_PKTTYPE),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
	BPF_STMT(BPF_RET | BPF_K, 0),
	BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
};

/* Linux's own hash takes in ports and SPIs, and so parts a flow from its fragments. */
static struct sock_filter by_addresses[] = {
	LOAD(SKF_AD_OFF + SKF_AD_PROTOCOL),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, 5),
	LOAD(SKF_NET_OFF + 12),
	ADD_WORD(16),
	BPF_STMT(BPF_JMP | BPF_JA, 11),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 10),
	LOAD(SKF_NET_OFF + 12), /* the second and fourth words of each address */
	ADD_WORD(20),
	ADD_WORD(28),
	ADD_WORD(36),
	BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 0x9e3779b9),
	BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 16),
	BPF_STMT(BPF_RET | BPF_A, 0), /* modulo the number of sockets */
};

bool fanout_mute(const struct fanout *group, int socket)
{
	return !group || SET_PROGRAM(socket, SOL_SOCKET, SO_ATTACH_FILTER, nothing);
}

bool fanout_join(struct fanout *group, int socket)
{
	if (!group)
		return true;
	uint32_t mode = PACKET_FANOUT_CBPF | (group->has_id ? 0 : PACKET_FANOUT_FLAG_UNIQUEID);
	uint32_t value = mode << 16 | group->id;
	socklen_t size = sizeof(value);

	if (setsockopt(socket, SOL_PACKET, PACKET_FANOUT, &value, size) < 0 ||
	    getsockopt(socket, SOL_PACKET, PACKET_FANOUT, &value, &size) < 0)
		return false;
	*group = (struct fanout){.has_id = true, .id = (uint16_t)value};
	return SET_PROGRAM(socket, SOL_PACKET, PACKET_FANOUT_DATA, by_addresses) &&
	       SET_PROGRAM(socket, SOL_SOCKET, SO_ATTACH_FILTER, incoming);
}
