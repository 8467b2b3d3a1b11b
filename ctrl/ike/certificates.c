#include "ctrl/ike/certificates.h"

#include "ctrl/util/prefixes.h"

#define PEM_START "-----BEGIN CERTIFICATE-----"

static int compare_files(const struct config_bytes *a, const struct config_bytes *b)
{
	return a->length == b->length && a->length ? memcmp(a->data, b->data, a->length)
						   : ORDER(a->length, b->length);
}

int certificates_compare(const struct config_ike *a, const struct config_ike *b)
{
	return compare_files(&a->certificate, &b->certificate) ?:
	       compare_files(&a->private_key, &b->private_key) ?: compare_files(&a->ca, &b->ca);
}

/* charon reads only the first of a file. False once there are no more. */
static bool next_certificate(const struct config_bytes *file, struct config_bytes *one)
{
	const char *end = file->data + file->length;
	const char *from = one->data ? one->data + one->length : file->data;
	const char *start = strstr(from, PEM_START);
	const char *next = start ? strstr(start + 1, PEM_START) : NULL;

	if (!start)
		start = from; /* DER */
	*one = (struct config_bytes){start, (next ? next : end) - start};
	return one->length;
}

void certificates_add_party(struct evbuffer *message, const struct config_ike *ike, bool local)
{
	struct config_bytes one = {};

	vici_begin_list(message, local ? "certs" : "cacerts");
	while (next_certificate(local ? &ike->certificate : &ike->ca, &one)) {
		vici_add_bytes(message, NULL, one.data, one.length);
		if (local)
			break;
	}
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
	next_certificate(&ike->certificate, &one);
	while (next_certificate(&ike->certificate, &one)) {
		message = must(evbuffer_new());
		vici_add(message, "type", "X509");
		vici_add(message, "flag", "NONE");
		vici_add_bytes(message, "data", one.data, one.length);
		connection->loading +=
			vici_request(vici, "load-cert", message, callback, connection);
	}
}
