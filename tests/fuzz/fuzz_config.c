/* Any bytes give a configuration that can be printed, or one line that says where the fault is. */
#include <ctype.h>
#include <openssl/pem.h>

#include "ctrl/config/config.h"
#include "tests/fuzz/fuzz.h"

static char *path;

/* One file serves as certificate, key and authority. */
static void write_credentials(void)
{
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	X509 *certificate = X509_new();
	BIO *pem = BIO_new(BIO_s_mem());
	char text[4096] = "";

	X509_set_pubkey(certificate, key);
	X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 86400);
	CHECK(X509_sign(certificate, key, NULL));
	PEM_write_bio_X509(pem, certificate);
	PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
	BIO_read(pem, text, sizeof(text) - 1);
	free(scratch_write("certificate", text));
	BIO_free(pem);
	X509_free(certificate);
	EVP_PKEY_free(key);
}

int LLVMFuzzerInitialize(int *count __rte_unused, char ***arguments __rte_unused)
{
	path = scratch_path("site.yaml");
	free(scratch_write("psk", "a key in a file\n"));
	write_credentials();
	return 0;
}

static void check_message(const char *message)
{
	size_t length = strlen(path);

	CHECK(!strncmp(message, path, length) && message[length] == ':');
	CHECK(isdigit((unsigned char)message[length + 1]) && message[length + 1] != '0');
	CHECK(!strchr(message, '\n'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	char error[CONFIG_ERROR_MAX];
	enum config_use use = length % 4 ? CONFIG_FOR_REPLAY : CONFIG_FOR_RUN;
	struct config *config = config_parse(path, (const char *)data, length, use, error);

	if (!config) {
		check_message(error);
		return 0;
	}
	for (unsigned i = 0; i < config->warning_count; i++)
		check_message(config->warnings[i]);
	json_t *printed = config_to_json(config, length % 2);

	CHECK(json_dumpb(printed, NULL, 0, 0));
	json_decref(printed);
	config_free(config);
	return 0;
}
