/* What the files under one key hold, in whatever form and order they came. */
#pragma once

#include <openssl/x509.h>

#include "ctrl/config/reader.h"

DEFINE_STACK_OF(EVP_PKEY)

/* Tunnels that name the same files share one. It lasts until the parse ends. */
struct bundle {
	const struct config_files *files;
	bool unread; /* a file is missing, which only a replay accepts */
	STACK_OF(X509) * certificates;
	STACK_OF(X509_CRL) * lists;
	STACK_OF(EVP_PKEY) * keys;
	/* For certificates.c: the first tunnel that used it as certificate, as ca and as crl. */
	const struct config_ike *as_certificate, *as_ca, *as_crl;
	struct bundle *older;
};

/* The field is a const struct config_files *, and the target a struct config_ike. */
key_reader read_bundle;
key_writer write_bundle;
key_comparer same_bundle;
/* NULL for NULL. */
struct bundle *bundle_of(const struct reader *reader, const struct config_files *files);
