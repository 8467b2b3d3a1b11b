/* Other projects' known-answer packets. Many have reserved SPIs, so no configuration can load them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>

#include "ipsec/transform.h"
#include "tests/support/cmocka.h"

#define FIELD_MAX 512
#define MESON_SKIP 77

struct bytes {
	uint8_t data[FIELD_MAX];
	unsigned length;
};

struct trial {
	uint8_t buffer[IPSEC_HEADROOM + FIELD_MAX + IPSEC_TAILROOM];
	struct ipsec_packet packet;
};

static struct transformer *transformers[2]; /* one for each engine */

static const char *text(const json_t *vector, const char *key)
{
	return json_string_value(json_object_get(vector, key));
}

static uint64_t number(const json_t *vector, const char *key)
{
	return json_integer_value(json_object_get(vector, key));
}

static bool is(const json_t *vector, const char *key, const char *value)
{
	return strcmp(text(vector, key), value) == 0;
}

static struct bytes hex(const json_t *vector, const char *key)
{
	const char *digits = text(vector, key);
	struct bytes bytes = {.length = strlen(digits) / 2};

	assert_in_range(bytes.length, 0, FIELD_MAX);
	for (unsigned i = 0; i < bytes.length; i++, digits += 2)
		bytes.data[i] = strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
	return bytes;
}

/* The file's names as keywords, some of which hold the key's size in bits and the ICV's in bytes.
 */
static void make_keyword(char keyword[32], const char *name, unsigned key_length, unsigned icv)
{
	unsigned bits = key_length / 8 * 64; /* without the salt */
	const char *mode = name + strlen("aes-");

	if (!strcmp(name, "aes-gcm") || !strcmp(name, "aes-ccm"))
		snprintf(keyword, 32, "aes%u%s%u", bits, mode, icv);
	else if (!strcmp(name, "aes-ctr") || !strcmp(name, "aes-gmac"))
		snprintf(keyword, 32, "aes%u%s", bits, mode);
	else if (!strcmp(name, "aes-cbc"))
		snprintf(keyword, 32, "aes%u", bits);
	else if (!strcmp(name, "aes-xcbc"))
		snprintf(keyword, 32, "aesxcbc");
	else if (!strcmp(name, "chacha20-poly1305"))
		snprintf(keyword, 32, "chacha20poly1305");
	else if (!strncmp(name, "hmac-", strlen("hmac-")))
		snprintf(keyword, 32, "%s", name + strlen("hmac-"));
	else
		snprintf(keyword, 32, "%.*s", (int)strcspn(name, "-"), name);
}

static struct sa *make_sa(const json_t *vector, enum direction direction)
{
	struct bytes cipher_key = hex(vector, "cipher_key"), auth_key = hex(vector, "auth_key");
	char cipher[32], integrity[32];

	make_keyword(cipher, text(vector, "cipher"), cipher_key.length, number(vector, "icv_len"));
	make_keyword(integrity, text(vector, "auth"), auth_key.length, 0);
	struct sa_protocol_spec protocol = {
		.spi = number(vector, "spi"),
		.suite = {.cipher = cipher_algorithm_find(cipher),
			  .integrity = integrity_algorithm_find(integrity),
			  .esn = json_is_integer(json_object_get(vector, "esn_high"))},
		.cipher_key = cipher_key.data,
		.integrity_key = auth_key.data,
		.sequence = number(vector, "esn_high") << 32,
	};
	struct sa_spec spec = {
		.direction = direction,
		.mode = is(vector, "mode", "tunnel") ? MODE_TUNNEL : MODE_TRANSPORT,
		.ends = {.local.version = 4, .remote.version = 4},
	};

	assert_non_null(protocol.suite.cipher);
	assert_true(protocol.suite.integrity || is(vector, "auth", "none"));
	*(is(vector, "protocol", "ah") ? &spec.ah : &spec.esp) = protocol;
	return sa_create(&spec, NULL);
}

static void load(struct trial *trial, struct sa *sa, const struct bytes *bytes)
{
	*trial = (struct trial){.packet = {.sa = sa, .length = bytes->length}};
	trial->packet.data = memcpy(trial->buffer + IPSEC_HEADROOM, bytes->data, bytes->length);
}

static void load_protected(struct trial *trial, struct sa *sa, const json_t *vector)
{
	struct bytes protected = hex(vector, "protected");
	bool in_udp = json_is_true(json_object_get(vector, "udp_encap"));
	struct ip_layout layout;

	assert_true(ip_find_payload(protected.data, protected.length, &layout));
	load(trial, sa, &protected);
	trial->packet.offset = layout.payload + (in_udp ? UDP_HEADER : 0);
	trial->packet.flags = in_udp ? PACKET_IN_UDP : 0;
}

static void assert_holds(const struct trial *trial, const struct bytes *expected)
{
	assert_int_equal(trial->packet.verdict, DROP_NONE);
	assert_int_equal(trial->packet.length, expected->length);
	assert_memory_equal(trial->packet.data, expected->data, expected->length);
}

static void check_opens(struct transformer *transformer, struct sa *sa, const json_t *vector)
{
	struct bytes plain = hex(vector, "plain");
	struct trial trial;

	load_protected(&trial, sa, vector);
	ipsec_unprotect(transformer, &trial.packet, 1);
	if (strstr(text(vector, "name"), "dummy"))
		assert_int_equal(trial.packet.verdict, DROP_DUMMY);
	else
		assert_holds(&trial, &plain);
}

/* Every bit from the ESP or AH header on. */
static void check_flipped_bits(struct transformer *transformer, struct sa *sa, const json_t *vector)
{
	struct trial original, trial;

	load_protected(&original, sa, vector);
	for (unsigned bit = original.packet.offset * 8; bit < original.packet.length * 8u; bit++) {
		trial = original;
		trial.packet.data = trial.buffer + IPSEC_HEADROOM;
		trial.packet.data[bit / 8] ^= 1 << bit % 8;
		ipsec_unprotect(transformer, &trial.packet, 1);
		if (!trial.packet.verdict || trial.packet.flags & PACKET_AUTHENTIC)
			fail_msg("accepted with bit %u of byte %u flipped", bit % 8, bit / 8);
	}
}

/* With no IV and no outer header to choose, there is only one right packet to send. */
static void check_seals(struct transformer *transformer, const json_t *vector)
{
	struct sa *sa = make_sa(vector, OUTBOUND);
	struct bytes plain = hex(vector, "plain"), protected = hex(vector, "protected");
	struct trial trial;

	load_protected(&trial, sa, vector);
	if (sa->mode == MODE_TRANSPORT && !sa->esp.iv_length && !sa->ah.iv_length &&
	    !(trial.packet.flags & PACKET_IN_UDP)) {
		uint32_t sequence =
			get32(protected.data + trial.packet.offset + (sa->ah.key ? 8 : 4));

		load(&trial, sa, &plain);
		trial.packet.sequence = sequence;
		ipsec_protect(transformer, &trial.packet, 1);
		assert_holds(&trial, &protected);
	}
	sa_destroy(sa);
}

static void test_vector(void **state)
{
	const json_t *vector = *state;
	struct sa *sa = make_sa(vector, INBOUND);

	for (unsigned i = 0; i < 2; i++) {
		check_opens(transformers[i], sa, vector);
		check_seals(transformers[i], vector);
		if (number(vector, "icv_len"))
			check_flipped_bits(transformers[i], sa, vector);
	}
	sa_destroy(sa);
}

static int run_vectors(const json_t *vectors)
{
	struct CMUnitTest tests[json_array_size(vectors)];
	json_t *vector;
	size_t index;

	json_array_foreach(vectors, index, vector)
		tests[index] = (struct CMUnitTest){.name = text(vector, "name"),
						   .test_func = test_vector,
						   .initial_state = vector};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(int argc, char **argv)
{
	if (argc != 2 || access(argv[1], F_OK)) {
		const char *ci = getenv("CI");

		puts("needs the public vectors in ../shared/vectors/ipsec.json");
		return ci && strcmp(ci, "true") == 0 ? 1 : MESON_SKIP;
	}
	const char *error = "the file holds no list of vectors";
	json_t *vectors = json_load_file(argv[1], 0, NULL);
	int failures = 1;

	if (json_array_size(vectors) &&
	    (transformers[0] = transformer_create(CRYPTO_ENGINE_AUTO, &error)) &&
	    (transformers[1] = transformer_create(CRYPTO_ENGINE_IPSEC_MB, &error)))
		failures = run_vectors(vectors);
	else
		puts(error);
	transformer_destroy(transformers[0]);
	transformer_destroy(transformers[1]);
	json_decref(vectors);
	return failures != 0;
}
