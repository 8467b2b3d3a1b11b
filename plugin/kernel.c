/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What charon would ask of the kernel. Policies are esplaned's own, so those calls do nothing. */
#include "plugin/plugin.h"

#include <linux/filter.h>

#define SOCKETS_MAX 8
#define CPI_FIRST 256 /* the negotiated range, RFC 3173 3.3 */
#define CPI_COUNT (61440 - CPI_FIRST)

/* KERNEL_SA_USE_TIME. From 5.9.10, charon asks when an SA was last used only if it is declared. */
#define FEATURE_SA_USE_TIME (1 << 5)

static int ike_sockets[SOCKETS_MAX], socket_count;

static struct wire_call about_sa(enum wire_call_kind kind, kernel_ipsec_sa_id_t *id)
{
	return (struct wire_call){
		.kind = kind,
		.source = host_to_wire(id->src),
		.destination = host_to_wire(id->dst),
		.spi = ntohl(id->spi),
	};
}

static kernel_feature_t get_features(kernel_ipsec_t *this)
{
	return KERNEL_ESP_V3_TFC | FEATURE_SA_USE_TIME;
}

static status_t get_spi(kernel_ipsec_t *this, host_t *source, host_t *destination, uint8_t protocol,
			uint32_t *spi)
{
	struct wire_call call = {WIRE_NEW_SPI, .destination = host_to_wire(destination)};
	struct wire_reply reply;

	if (!call_daemon(&call, &reply))
		return FAILED;
	*spi = htonl(reply.number);
	return SUCCESS;
}

/* A Linux peer needs a new one for each SA. */
static status_t get_cpi(kernel_ipsec_t *this, host_t *source, host_t *destination, uint16_t *cpi)
{
	*cpi = htons(CPI_FIRST + random() % CPI_COUNT);
	return SUCCESS;
}

static void copy_selectors(linked_list_t *list, struct wire_selectors *wire)
{
	enumerator_t *each = list->create_enumerator(list);
	traffic_selector_t *selector;

	while (wire->count < WIRE_SELECTORS_MAX && each->enumerate(each, &selector)) {
		struct wire_selector *item = &wire->items[wire->count++];

		item->first = address_to_wire(selector->get_from_address(selector), 0);
		item->last = address_to_wire(selector->get_to_address(selector), 0);
		item->protocol = selector->get_protocol(selector);
		item->first_port = selector->get_from_port(selector);
		item->last_port = selector->get_to_port(selector);
	}
	each->destroy(each);
}

static status_t add_sa(kernel_ipsec_t *this, kernel_ipsec_sa_id_t *id, kernel_ipsec_add_sa_t *data)
{
	struct wire_call call = about_sa(WIRE_ADD_SA, id);

	if (data->enc_key.len > WIRE_KEY_MAX || data->int_key.len > WIRE_KEY_MAX)
		return NOT_SUPPORTED;
	call.keys = (struct wire_keys){
		.reqid = data->reqid,
		.cipher = data->enc_alg == ENCR_UNDEFINED ? 0 : data->enc_alg,
		.integrity = data->int_alg == AUTH_UNDEFINED ? 0 : data->int_alg,
		.cpi = data->ipcomp == IPCOMP_DEFLATE ? ntohs(data->cpi) : 0,
		.ah = id->proto == IPPROTO_AH,
		.inbound = data->inbound,
		.transport = data->mode == MODE_TRANSPORT,
		.udp = data->encap,
		.esn = data->esn,
		.unconfirmed = is_answering_for_child(),
		.cipher_key_length = data->enc_key.len,
		.integrity_key_length = data->int_key.len,
	};
	memcpy(call.keys.cipher_key, data->enc_key.ptr, data->enc_key.len);
	memcpy(call.keys.integrity_key, data->int_key.ptr, data->int_key.len);
	copy_selectors(data->src_ts, &call.keys.source);
	copy_selectors(data->dst_ts, &call.keys.destination);
	bool done = call_daemon(&call, NULL);

	memwipe(&call, sizeof(call));
	return done ? SUCCESS : FAILED;
}

static status_t update_sa(kernel_ipsec_t *this, kernel_ipsec_sa_id_t *id,
			  kernel_ipsec_update_sa_t *data)
{
	struct wire_call call = about_sa(WIRE_MOVE_SA, id);

	call.moved.source = host_to_wire(data->new_src);
	call.moved.destination = host_to_wire(data->new_dst);
	call.moved.udp = data->new_encap;
	return call_daemon(&call, NULL) ? SUCCESS : FAILED;
}

static status_t query_sa(kernel_ipsec_t *this, kernel_ipsec_sa_id_t *id,
			 kernel_ipsec_query_sa_t *data, uint64_t *bytes, uint64_t *packets,
			 time_t *used)
{
	struct wire_call call = about_sa(WIRE_QUERY_SA, id);
	struct wire_reply reply;

	if (!call_daemon(&call, &reply))
		return FAILED;
	*bytes = reply.use.bytes;
	*packets = reply.use.packets;
	if (used)
		*used = *packets ? time_monotonic(NULL) - (time_t)reply.use.idle_seconds : 0;
	return SUCCESS;
}

static status_t del_sa(kernel_ipsec_t *this, kernel_ipsec_sa_id_t *id, kernel_ipsec_del_sa_t *data)
{
	struct wire_call call = about_sa(WIRE_DELETE_SA, id);

	return call_daemon(&call, NULL) ? SUCCESS : NOT_FOUND;
}

static status_t change_policy(kernel_ipsec_t *this, kernel_ipsec_policy_id_t *id,
			      kernel_ipsec_manage_policy_t *data)
{
	return SUCCESS;
}

static status_t query_policy(kernel_ipsec_t *this, kernel_ipsec_policy_id_t *id,
			     kernel_ipsec_query_policy_t *data, time_t *used)
{
	return NOT_SUPPORTED;
}

static status_t flush(kernel_ipsec_t *this)
{
	return SUCCESS;
}

/* A peer that calls before its connection is loaded would be refused. Unheard, it calls again. */
static bool bypass_socket(kernel_ipsec_t *this, int fd, int family)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog filter = {1, &drop};

	if (socket_count < SOCKETS_MAX &&
	    !setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)))
		ike_sockets[socket_count++] = fd;
	return TRUE;
}

void open_ike_sockets(void)
{
	for (int i = 0; i < socket_count; i++)
		setsockopt(ike_sockets[i], SOL_SOCKET, SO_DETACH_FILTER, &i, sizeof(i));
}

static bool enable_udp_decap(kernel_ipsec_t *this, int fd, int family, uint16_t port)
{
	return TRUE;
}

static void destroy(kernel_ipsec_t *this)
{
}

kernel_ipsec_t *kernel_create(void)
{
	static kernel_ipsec_t kernel = {
		.get_features = get_features,
		.get_spi = get_spi,
		.get_cpi = get_cpi,
		.add_sa = add_sa,
		.update_sa = update_sa,
		.query_sa = query_sa,
		.del_sa = del_sa,
		.flush_sas = flush,
		.add_policy = change_policy,
		.query_policy = query_policy,
		.del_policy = change_policy,
		.flush_policies = flush,
		.bypass_socket = bypass_socket,
		.enable_udp_decap = enable_udp_decap,
		.destroy = destroy,
	};

	return &kernel;
}
