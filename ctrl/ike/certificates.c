#include "ctrl/ike/certificates.h"

#include <openssl/x509.h>

#include "ctrl/util/prefixes.h"

static_assert(WIRE_DIGEST_LENGTH == CONFIG_DIGEST_LENGTH, "the plugin knows lists by their digest");

static int compare_der(const struct config_bytes *a, const struct config_bytes *b)
{
	return ORDER(a->length, b->length)
		       ?: a->data == b->data ? 0
					     : memcmp(a->data, b->data, a->length);
}

static int compare_paths(const struct config_files *a, const struct config_files *b)
{
	int order = ORDER(a ? a->count : 0, b ? b->count : 0);

	for (uint32_t i = 0; !order && a && i < a->count; i++)
		order = strcmp(a->paths[i], b->paths[i]);
	return order;
}

/* Lists count by their place, not their content: a new one must not end the SAs of good peers. */
int certificates_compare(const struct config_ike *a, const struct config_ike *b)
{
	const int orders[] = {
		compare_der(&a->certificate, &b->certificate), /* which implies its key */
		compare_der(&a->ca, &b->ca),
		compare_paths(a->crl_files, b->crl_files),
		compare_paths(a->lists.in_ca ? a->ca_files : NULL,
			      b->lists.in_ca ? b->ca_files : NULL),
		ORDER(a->revocation, b->revocation),
	};

	for (size_t i = 0; i < RTE_DIM(orders); i++)
		if (orders[i])
			return orders[i];
	return 0;
}

/* Steps through objects in DER. False once there are no more. */
static bool next_object(const struct config_bytes *all, struct config_bytes *one)
{
	const char *start = one->data ? one->data + one->length : all->data;
	const uint8_t *content = (const uint8_t *)start;
	long left = all->data + all->length - start, length;
	int tag, class;

	if (!left)
		return false;
	ASN1_get_object(&content, &length, &tag, &class, left);
	*one = (struct config_bytes){start, (const char *)content - start + length};
	return true;
}

void certificates_add_party(struct evbuffer *message, const struct connection *connection,
			    bool local)
{
	const struct config_ike *ike = connection_config(connection)->ike;
	struct config_bytes one = {};

	vici_begin_list(message, local ? "certs" : "cacerts");
	while (next_object(local ? &ike->certificate : &ike->ca, &one)) {
		vici_add_bytes(message, NULL, one.data, one.length);
		if (local)
			break;
	}
	vici_end_list(message);
	if (local)
		return;
	/* The plugin grants it to a peer that this connection's ca and lists admit. */
	vici_begin_list(message, "groups");
	vici_add(message, NULL, "keyid:%s", connection->name);
	vici_end_list(message);
}

void certificates_load(struct connection *connection, vici_callback *callback)
{
	const struct config_ike *ike = connection_config(connection)->ike;
	struct vici *vici = connection->ike->charon.vici;
	struct evbuffer *message = must(evbuffer_new());
	struct config_bytes one = {};

	vici_add(message, "type", "any");
	vici_add_bytes(message, "data", ike->private_key.data, ike->private_key.length);
	connection->loading += vici_request(vici, "load-key", message, callback, connection);
	next_object(&ike->certificate, &one);
	while (next_object(&ike->certificate, &one)) {
		message = must(evbuffer_new());
		vici_add(message, "type", "X509");
		vici_add(message, "flag", "NONE");
		vici_add_bytes(message, "data", one.data, one.length);
		connection->loading +=
			vici_request(vici, "load-cert", message, callback, connection);
	}
}

/* charon knows a key by the SHA-1 of its public half. */
void certificates_unload(const struct connection *connection)
{
	const struct config_ike *ike = connection_config(connection)->ike;
	const uint8_t *der = (const uint8_t *)ike->certificate.data;
	const struct connection *other;
	uint8_t digest[SHA_DIGEST_LENGTH];

	if (!der)
		return;
	LIST_FOREACH(other, &connection->ike->connections, link)
		if (other != connection &&
		    !compare_der(&ike->private_key, &connection_config(other)->ike->private_key))
			return;
	X509 *certificate = must(d2i_X509(NULL, &der, (long)ike->certificate.length));
	struct evbuffer *message = must(evbuffer_new());

	X509_pubkey_digest(certificate, EVP_sha1(), digest, NULL);
	char *id = must(OPENSSL_buf2hexstr(digest, sizeof(digest)));

	vici_add(message, "id", "%s", id);
	vici_request(connection->ike->charon.vici, "unload-key", message, NULL, NULL);
	OPENSSL_free(id);
	X509_free(certificate);
}

bool certificates_describe_trust(const struct connection *connection, uint32_t offset,
				 struct wire_trust *trust)
{
	const struct config_ike *ike = connection_config(connection)->ike;
	const struct config_bytes *lists = &ike->lists.der;
	const struct ike_tunnel *tunnel;

	*trust = (struct wire_trust){
		.length = lists->length,
		.reauth_seconds = ike->reauth_seconds,
		.strict = ike->revocation == REVOCATION_STRICT,
		.legacy = connection->ike->gateway->config->legacy_algorithms,
	};
	LIST_FOREACH(tunnel, &connection->tunnels, link)
		trust->reauth_seconds =
			RTE_MIN(trust->reauth_seconds, tunnel->base->config->ike->reauth_seconds);
	memcpy(trust->digest, ike->lists.digest, WIRE_DIGEST_LENGTH);
	if (offset < lists->length)
		memcpy(trust->part, lists->data + offset,
		       RTE_MIN(lists->length - offset, sizeof(trust->part)));
	return ike->ca.data;
}

void certificates_recheck(struct ike *ike)
{
	if (ike->charon.ready)
		charon_notify(&ike->charon, &(struct wire_notice){WIRE_RECHECK});
}
