/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What esplaned has an IKE SA do. vici cannot probe one, cannot choose the one that a child SA goes
 * on, and searches them all for each request.
 */
#include "plugin/plugin.h"

#include <encoding/payloads/notify_payload.h>
#include <encoding/payloads/ts_payload.h>
#include <processing/jobs/callback_job.h>
#include <sa/ikev2/tasks/ike_dpd.h>

static traffic_selector_t *selector_from_wire(struct wire_selector *wire)
{
	bool ipv4 = wire->first.version == 4;

	return traffic_selector_create_from_bytes(
		wire->protocol, ipv4 ? TS_IPV4_ADDR_RANGE : TS_IPV6_ADDR_RANGE,
		chunk_create(wire->first.address, ipv4 ? 4 : 16), wire->first_port,
		chunk_create(wire->last.address, ipv4 ? 4 : 16), wire->last_port);
}

/* charon makes no second SA from equal settings, so each has a priority of its own. */
static child_cfg_t *config_for_pair(child_cfg_t *whole, struct wire_child *child)
{
	static refcount_t serial;
	child_cfg_create_t data = {
		.options = (whole->has_option(whole, OPT_IPCOMP) ? OPT_IPCOMP : 0) |
			   (whole->has_option(whole, OPT_SHA256_96) ? OPT_SHA256_96 : 0),
		.reqid = child->reqid,
		.mode = whole->get_mode(whole),
		.priority = ref_get(&serial),
	};
	child_cfg_t *config = child_cfg_create(child->name, &data);
	linked_list_t *proposals = whole->get_proposals(whole, FALSE);
	proposal_t *proposal;

	while (proposals->remove_first(proposals, (void **)&proposal) == SUCCESS)
		config->add_proposal(config, proposal);
	proposals->destroy(proposals);
	config->add_traffic_selector(config, TRUE, selector_from_wire(&child->pair[0]));
	config->add_traffic_selector(config, FALSE, selector_from_wire(&child->pair[1]));
	return config;
}

static child_cfg_t *find_child(peer_cfg_t *peer, struct wire_child *child)
{
	enumerator_t *each = peer->create_child_cfg_enumerator(peer);
	child_cfg_t *config, *found = NULL;

	while (!found && each->enumerate(each, &config))
		if (config->get_reqid(config) == child->reqid)
			found = child->offer == OFFER_ALL ? config->get_ref(config)
							  : config_for_pair(config, child);
	each->destroy(each);
	return found;
}

static ike_sa_t *check_out(struct wire_handle *handle)
{
	ike_sa_id_t *id = ike_sa_id_create(IKEV2_MAJOR_VERSION, handle->initiator_spi,
					   handle->responder_spi, handle->initiator);
	ike_sa_t *sa = charon->ike_sa_manager->checkout(charon->ike_sa_manager, id);

	id->destroy(id);
	return sa;
}

static void check_in(ike_sa_t *sa, status_t status)
{
	if (status == DESTROY_ME)
		charon->ike_sa_manager->checkin_and_destroy(charon->ike_sa_manager, sa);
	else
		charon->ike_sa_manager->checkin(charon->ike_sa_manager, sa);
}

static void set_hosts(ike_sa_t *sa, struct wire_notice *notice)
{
	host_t *ours = host_from_wire(&notice->destination), *peer = host_from_wire(&notice->peer);
	host_t *routed = ours->is_anyaddr(ours)
				 ? charon->kernel->get_source_addr(charon->kernel, peer, NULL)
				 : NULL;

	if (routed) {
		routed->set_port(routed, ours->get_port(ours));
		ours->destroy(ours);
	}
	sa->set_my_host(sa, routed ?: ours);
	sa->set_other_host(sa, peer);
}

static ike_sa_t *create_session(peer_cfg_t *peer, struct wire_notice *notice)
{
	ike_sa_t *sa = charon->ike_sa_manager->create_new(charon->ike_sa_manager, IKEV2, TRUE);

	if (!sa)
		return NULL;
	sa->set_peer_cfg(sa, peer);
	set_hosts(sa, notice);
	charon->ike_sa_manager->checkout_new(charon->ike_sa_manager, sa);
	charon->bus->set_sa(charon->bus, sa);
	return sa;
}

static status_t create_child(ike_sa_t *sa, child_cfg_t *config, struct wire_child *child)
{
	child_init_args_t args = {};

	if (child->offer == OFFER_PAIR_AND_PACKET) {
		args.src = selector_from_wire(&child->packet[0]);
		args.dst = selector_from_wire(&child->packet[1]);
	}
	status_t status = sa->initiate(sa, config->get_ref(config), &args);

	DESTROY_IF(args.src);
	DESTROY_IF(args.dst);
	return status;
}

static void initiate(struct wire_notice *notice)
{
	peer_cfg_t *peer =
		charon->backends->get_peer_cfg_by_name(charon->backends, notice->child.connection);
	child_cfg_t *config = peer ? find_child(peer, &notice->child) : NULL;
	bool is_new = !notice->handle.initiator_spi;
	struct wire_call call = {WIRE_INITIATING};
	ike_sa_t *sa = NULL;

	if (config)
		sa = is_new ? create_session(peer, notice) : check_out(&notice->handle);
	if (sa && sa->get_state(sa) == IKE_REKEYED) {
		check_in(sa, SUCCESS);
		sa = NULL;
	}
	if (sa)
		call = about_session(WIRE_INITIATING, sa);
	memcpy(call.connection, notice->child.connection, WIRE_TEXT_MAX);
	call.number = notice->child.reqid;
	call.initiator = is_new;
	bool wanted = call_daemon(&call, NULL);

	if (sa && wanted)
		check_in(sa, create_child(sa, config, &notice->child));
	else if (sa)
		check_in(sa, is_new ? DESTROY_ME : SUCCESS);
	DESTROY_IF(config);
	DESTROY_IF(peer);
}

static status_t act(ike_sa_t *sa, enum wire_notice_kind kind)
{
	switch (kind) {
	case WIRE_PROBE:
		if (sa->get_state(sa) != IKE_ESTABLISHED)
			return SUCCESS;
		sa->queue_task(sa, &ike_dpd_create(TRUE)->task);
		return sa->initiate(sa, NULL, NULL);
	case WIRE_REAUTHENTICATE:
		return sa->reauth(sa);
	case WIRE_WITHDRAW:
		return sa->get_state(sa) == IKE_CONNECTING && !sa->get_message_id(sa, TRUE)
			       ? DESTROY_ME
			       : SUCCESS;
	default:
		return sa->delete (sa, kind == WIRE_ABANDON);
	}
}

/* charon finds a child SA only after the thread that installs it has let go of the IKE SA. */
static void raise_kernel_event(struct wire_notice *notice)
{
	uint8_t protocol = notice->ah ? IPPROTO_AH : IPPROTO_ESP;
	host_t *destination = host_from_wire(&notice->destination);
	ike_sa_t *sa = check_out(&notice->handle);

	if (sa)
		check_in(sa, SUCCESS);
	if (notice->kind == WIRE_PEER_MOVED) {
		host_t *peer = host_from_wire(&notice->peer);

		charon->kernel->mapping(charon->kernel, protocol, htonl(notice->spi), destination,
					peer);
		peer->destroy(peer);
	} else {
		charon->kernel->expire(charon->kernel, protocol, htonl(notice->spi), destination,
				       notice->kind == WIRE_EXPIRED);
	}
	destination->destroy(destination);
}

static job_requeue_t run(void *argument)
{
	struct wire_notice *notice = argument;
	ike_sa_t *sa;

	if (notice->kind < WIRE_INITIATE)
		raise_kernel_event(notice);
	else if (notice->kind == WIRE_INITIATE)
		initiate(notice);
	else if ((sa = check_out(&notice->handle)))
		check_in(sa, act(sa, notice->kind));
	return JOB_REQUEUE_NONE;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the job owns the copy */
void control_session(const struct wire_notice *notice)
{
	chunk_t copy = chunk_clone(chunk_from_thing(*notice));
	/* IKE_AUTH has the lowest, and new calls must not starve those under way. */
	job_priority_t priority = notice->kind == WIRE_INITIATE ? JOB_PRIO_LOW : JOB_PRIO_MEDIUM;

	lib->processor->queue_job(
		lib->processor,
		&callback_job_create_with_prio(run, copy.ptr, free, NULL, priority)->job);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

static void add_selectors(message_t *request, child_sa_t *child, bool local)
{
	linked_list_t *list =
		linked_list_create_from_enumerator(child->create_ts_enumerator(child, local));

	request->add_payload(
		request, (payload_t *)ts_payload_create_from_traffic_selectors(local, list, NULL));
	list->destroy(list);
}

/* charon offers all that is configured, which a peer may narrow to another SA's (RFC 7296 2.9.2).
 */
void offer_same_selectors(ike_sa_t *sa, message_t *request)
{
	notify_payload_t *rekey = request->get_notify(request, REKEY_SA);
	child_sa_t *child = rekey ? sa->get_child_sa(sa, rekey->get_protocol_id(rekey),
						     rekey->get_spi(rekey), TRUE)
				  : NULL;
	payload_t *payload;

	if (!child)
		return;
	enumerator_t *each = request->create_payload_enumerator(request);

	while (each->enumerate(each, &payload)) {
		if (payload->get_type(payload) != PLV2_TS_INITIATOR &&
		    payload->get_type(payload) != PLV2_TS_RESPONDER)
			continue;
		request->remove_payload_at(request, each);
		payload->destroy(payload);
	}
	each->destroy(each);
	add_selectors(request, child, TRUE);
	add_selectors(request, child, FALSE);
}
