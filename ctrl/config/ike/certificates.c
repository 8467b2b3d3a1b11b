/* The keys of an ike: section that name certificates. */
#include "ctrl/config/ike/private.h"

#define DER_SEQUENCE 0x30

static void require_form(struct reader *reader, const struct node *node,
			 const struct config_bytes *file, const char *pem_label, const char *what)
{
	if (file->data[0] != DER_SEQUENCE && !strstr(file->data, pem_label))
		reader_fail(reader, node->line, "the file of %s holds no %s in PEM or DER",
			    reader->key->name, what);
}

void read_certificates(struct reader *reader, const struct node *node, void *field)
{
	if (read_credential_file(reader, node, field))
		require_form(reader, node, field, "-----BEGIN CERTIFICATE-----", "certificate");
}

void read_private_key(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *file = field;

	if (!read_credential_file(reader, node, file))
		return;
	note_secret_file(reader, node->line, file->path);
	require_form(reader, node, file, "PRIVATE KEY-----", "private key");
	if (strstr(file->data, "ENCRYPTED"))
		reader_fail(reader, node->line,
			    "the private key has a passphrase; `openssl pkey` removes it");
}

bool names_certificates(const struct config_ike *ike)
{
	return ike->certificate.path || ike->private_key.path || ike->ca.path;
}

void finish_certificates(struct reader *reader, const struct node *node, struct config_ike *ike)
{
	static const char *const needed[] = {"certificate", "private_key", "ca", "remote_id"};

	(void)ike;
	for (size_t i = 0; i < COUNT_OF(needed); i++)
		if (!node_find(node, needed[i]))
			reader_fail(reader, node->line, "%s is missing, which certificates need",
				    needed[i]);
}
