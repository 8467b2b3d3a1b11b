/* SPDX-License-Identifier: GPL-2.0-or-later */
/* charon prints ? for each byte outside ASCII, which would give two peers one name. */
#include "plugin/certificates/certificates.h"

void print_name(const X509_NAME *name, char *text, size_t size)
{
	BIO *printed = BIO_new(BIO_s_mem());

	X509_NAME_print_ex(printed, name, 0,
			   XN_FLAG_SEP_CPLUS_SPC | ASN1_STRFLGS_ESC_CTRL |
				   ASN1_STRFLGS_UTF8_CONVERT);
	memset(text, 0, size);
	BIO_read(printed, text, (int)size - 1);
	BIO_free(printed);
}

char *print_identity(identification_t *identity, char text[WIRE_TEXT_MAX])
{
	chunk_t bytes = identity->get_encoding(identity);
	id_type_t type = identity->get_type(identity);
	X509_NAME *name = NULL;

	snprintf(text, WIRE_TEXT_MAX, "%Y", identity);
	if (!strchr(text, '?'))
		return text;
	if (type == ID_DER_ASN1_DN)
		name = d2i_X509_NAME(NULL, &(const uint8_t *){bytes.ptr}, (long)bytes.len);
	if (name)
		print_name(name, text, WIRE_TEXT_MAX);
	else if ((type == ID_FQDN || type == ID_RFC822_ADDR) && !memchr(bytes.ptr, 0, bytes.len))
		snprintf(text, WIRE_TEXT_MAX, "%.*s", (int)bytes.len, bytes.ptr);
	X509_NAME_free(name);
	return text;
}
