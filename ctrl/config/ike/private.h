/* How the parts of a tunnel's ike: section call one another. */
#pragma once

#include "ctrl/config/ike/bundle.h"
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
extern const char *const revocations[];
key_reader read_passphrase, read_passphrase_file;
key_writer write_passphrase;
// clang-format off
#define KEY_BUNDLE(member) \
	KEY(struct config_ike, member, read_bundle, write_bundle, same_bundle), \
	ONLY_IF(struct config_ike, member)
#define KEY_WITH_CA ONLY_IF(struct config_ike, ca_files)
#define CERTIFICATE_KEYS \
	{"passphrase", "What opens an encrypted private key or a PKCS#12 file.", \
	 KEY(struct config_ike, passphrase, read_passphrase, write_passphrase, same_credential), \
	 .secret = true}, \
	{"passphrase_file", "A file that holds the passphrase.", \
	 KEY_FILE(passphrase, read_passphrase_file)}, \
	{"certificate", "Files with this gateway's certificate, and any intermediate ones.", \
	 KEY_BUNDLE(certificate_files)}, \
	{"private_key", "A file with the certificate's key.", KEY_BUNDLE(key_files)}, \
	{"ca", "Files with the authorities that may sign the peer's certificate.", \
	 KEY_BUNDLE(ca_files)}, \
	{"crl", "Files with revocation lists.", KEY_BUNDLE(crl_files)}, \
	{"revocation", "Whether a peer of unknown status gets in: relaxed, or not: strict.", \
	 KEY_CHOICE(struct config_ike, revocation, revocations), .fallback = "relaxed", \
	 KEY_WITH_CA}, \
	{"reauth_seconds", "How often the peer's certificate is judged again.", \
	 KEY_NUMBER(struct config_ike, reauth_seconds, 1, INT32_MAX), .fallback = "86400", \
	 KEY_WITH_CA}
// clang-format on
bool names_certificates(const struct config_ike *ike);
/* Once the whole section, which node is, has been read. Also for one without certificates. */
void finish_certificates(struct reader *reader, const struct node *node, struct config_ike *ike);

/* keys.c */
key_reader read_psk, read_psk_file;
key_writer write_psk, write_psk_file;
key_comparer same_psk, same_psk_file;
extern const struct section ppk_section;

/* strongswan.c. Once the tunnel has all its selectors. */
void check_against_strongswan(struct reader *reader, const struct config_tunnel *tunnel);
