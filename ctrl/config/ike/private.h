/* How the parts of a tunnel's ike: section call one another. */
#pragma once

#include "ctrl/config/sections.h"

/* files.c. False if it cannot be read, which a replay can do without. */
bool read_credential_file(struct reader *reader, const struct node *node,
			  struct config_bytes *file);
key_writer write_file;
key_comparer same_credential;
#define KEY_FILE(member, reader)                                             \
	KEY(struct config_ike, member, reader, write_file, same_credential), \
		.only_if = {offsetof(struct config_ike, member) +            \
				    offsetof(struct config_bytes, path),     \
			    sizeof(char *)}

/* certificates.c. CERTIFICATE_KEYS are its rows in the section's table. */
key_reader read_certificates, read_private_key;
// clang-format off
#define CERTIFICATE_KEYS \
	{"certificate", "A file with this gateway's certificate, then any intermediate ones.", \
	 KEY_FILE(certificate, read_certificates)}, \
	{"private_key", "A file with the certificate's key.", \
	 KEY_FILE(private_key, read_private_key)}, \
	{"ca", "A file with the authorities that may sign the peer's certificate.", \
	 KEY_FILE(ca, read_certificates)}
// clang-format on
bool names_certificates(const struct config_ike *ike);
/* Once the whole section, which node is, has been read. */
void finish_certificates(struct reader *reader, const struct node *node, struct config_ike *ike);
