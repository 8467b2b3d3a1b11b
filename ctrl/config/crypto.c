/* The keys that choose what does the crypto, and whether it does so rightly on this machine. */
#include <strings.h>

#include "crypto/cryptodev/cryptodev.h"
#include "ctrl/config/sections.h"

#define DEVICE_TEXT_MAX 1024

static size_t name_length(const char *device)
{
	return strcspn(device, ",");
}

/* DPDK would start it, and crash or hang. */
static void check_scheduler(struct reader *reader, const struct node *node, const char *text)
{
	if (!strstr(text, ",mode="))
		reader_fail(reader, node->line,
			    "a scheduler needs a mode, such as mode=round-robin");
	if (strstr(text, ",mode=multi-core") && !strstr(text, ",corelist=") &&
	    !strstr(text, ",coremask="))
		reader_fail(reader, node->line,
			    "mode=multi-core needs the scheduler's CPUs, as in corelist=1");
}

static const char *read_device(struct reader *reader, const struct node *node)
{
	const struct config *config = reader->config;
	const char *text = node_text(reader, node);
	size_t length = name_length(text);
	bool is_pci = length && strspn(text, "0123456789abcdefABCDEF:.") == length;

	if (memchr(text, '=', length))
		reader_fail(reader, node->line,
			    "a crypto device with arguments needs quotes, as in "
			    "[\"crypto_aesni_mb0,max_nb_queue_pairs=16\"]");
	if ((!is_pci && strncmp(text, "crypto_", 7) != 0) || strlen(text) > DEVICE_TEXT_MAX)
		reader_expected(reader, node,
				"PCI addresses, or DPDK's crypto devices such as crypto_aesni_mb0");
	for (unsigned i = 0; i < config->crypto_device_count; i++)
		if (name_length(config->crypto_devices[i]) == length &&
		    !strncasecmp(config->crypto_devices[i], text, length))
			reader_fail(
				reader, node->line,
				"two crypto devices have one name: end each with its own number");
	if (!strncmp(text, CRYPTODEV_SCHEDULER, strlen(CRYPTODEV_SCHEDULER)))
		check_scheduler(reader, node, text);
	return reader_keep_text(reader, "%s", text);
}

void read_crypto_devices(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;
	uint32_t count = node_count(reader, node, CRYPTODEV_DEVICES_MAX);

	config->crypto_devices = reader_keep(reader, count, sizeof(*config->crypto_devices));
	for (uint32_t i = 0; i < count; i++) {
		config->crypto_devices[i] = read_device(reader, node_item(node, i));
		config->crypto_device_count++;
	}
}

json_t *write_crypto_devices(const struct value *value)
{
	json_t *devices = json_array();

	for (unsigned i = 0; i < value->config->crypto_device_count; i++)
		json_array_append_new(devices, json_string(value->config->crypto_devices[i]));
	return devices;
}

void check_crypto_devices(struct reader *reader, const struct node *root)
{
	const struct config *config = reader->config;

	if (config->crypto_engine == CRYPTO_ENGINE_CRYPTODEV && !config->crypto_device_count)
		reader_fail(reader, node_at(root, "crypto_engine")->line,
			    "crypto_engine: cryptodev needs crypto_devices, such as "
			    "[crypto_aesni_mb0] or a PCI address");
	if (config->crypto_engine != CRYPTO_ENGINE_CRYPTODEV && config->crypto_device_count)
		reader_fail(reader, node_at(root, "crypto_devices")->line,
			    "crypto_devices needs crypto_engine: cryptodev");
}

void check_known_answers(struct reader *reader, const struct node *node,
			 const struct cipher_algorithm *cipher,
			 const struct integrity_algorithm *integrity)
{
	const char *keyword = integrity ? integrity->keyword : cipher->keyword;
	enum crypto_verdict verdict = crypto_check(
		&(struct crypto_suite){cipher ?: cipher_algorithm_find("null"), integrity});

	if (verdict == CRYPTO_WRONG)
		reader_fail(reader, node->line,
			    "this machine's ipsec-mb gives wrong answers for %s: choose another "
			    "algorithm, or upgrade libipsec-mb",
			    keyword);
	if (verdict == CRYPTO_RIGHT_ON_SSE)
		reader_warn(reader, node->line,
			    "this machine's ipsec-mb gives wrong answers for %s on its widest "
			    "instructions, so it runs on SSE, which is slower",
			    keyword);
}
