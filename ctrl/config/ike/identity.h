#pragma once

#include <openssl/x509.h>

#include "ctrl/config/reader.h"

/* charon takes only ASCII, so any other goes in hex. Takes NULL. */
const char *identity_for_charon(struct reader *reader, unsigned line, const char *identity);
bool identity_is_subject(const char *identity, const X509 *certificate);
/* RFC 4945 3.1: it is neither the subject nor an alternative name. False if nobody can tell. */
bool certificate_lacks(const X509 *certificate, const char *identity);
/* For messages. */
const char *name_text(struct reader *reader, const X509_NAME *name);
const char *identities_text(struct reader *reader, const X509 *certificate);
