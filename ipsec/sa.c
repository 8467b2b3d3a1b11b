#include "ipsec/sa.h"

#include <stddef.h>
#include <stdlib.h>

#include "ipsec/ah.h"
#include "ipsec/esp.h"
#include "memory/lines.h"

#define SELECTORS_TRIED_MAX 4

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t limit_or_none(uint64_t limit)
{
	return limit ? limit : UINT64_MAX;
}

static bool protocol_init(struct sa_protocol *protocol, const struct sa_protocol_spec *spec,
			  enum direction direction)
{
	if (!spec->suite.cipher)
		return true;
	const struct crypto_suite *suite = &spec->suite;

	*protocol = (struct sa_protocol){
		.key = crypto_key_create(suite, direction == OUTBOUND ? CRYPTO_SEAL : CRYPTO_OPEN,
					 spec->cipher_key, spec->integrity_key),
		.spi = spec->spi,
		.iv_length = suite->cipher->iv_length +
			     (suite->integrity ? suite->integrity->iv_length : 0),
		.block_length = suite->cipher->block_length,
		.icv_length = crypto_suite_icv_length(suite),
		.esn = suite->esn,
	};
	return protocol->key;
}

static uint64_t numbers_left(const struct sa_protocol_spec *spec)
{
	uint64_t end = spec->suite.esn ? UINT64_MAX : UINT32_MAX;

	return end - least(spec->sequence, end);
}

static void outbound_init(struct sa *sa, const struct sa_spec *spec)
{
	const struct sa_protocol_spec *first = sa->esp.key ? &spec->esp : &spec->ah;
	uint64_t left = numbers_left(first);

	sa->sequence = sa->first_sequence = first->sequence;
	if (sa->esp.key && sa->ah.key) {
		sa->ah_sequence_offset = spec->ah.sequence - spec->esp.sequence;
		left = least(left, numbers_left(&spec->ah));
	}
	sa->counter_end = sa->sequence + left;
	sa->reserved = UINT64_MAX;
}

/* RFC 4303 3.4.3: a number that no ICV covers must not move a window. */
static uint32_t window_size(const struct sa *sa, uint32_t wanted)
{
	return !sa->esp.key || sa->esp.icv_length ? wanted : 0;
}

static bool inbound_init(struct sa *sa, const struct sa_spec *spec)
{
	return replay_window_init(&sa->window, window_size(sa, spec->replay_window),
				  sa->esp.key ? spec->esp.sequence : spec->ah.sequence) &&
	       (!sa->esp.key || !sa->ah.key ||
		replay_window_init(&sa->bundle_window, spec->replay_window, spec->ah.sequence));
}

static void path_init(struct sa_path *path, const struct endpoints *ends)
{
	*path = (struct sa_path){.ends = *ends};
	path->header_length = ip_start_header(path->header, &ends->local, &ends->remote,
					      ends->local_port ? IPPROTO_UDP : IPPROTO_ESP);
	path->header_sum = checksum_add(0, path->header, IPV4_HEADER);
	if (ends->local_port) {
		put16(path->header + path->header_length, ends->local_port);
		put16(path->header + path->header_length + 2, ends->remote_port);
		path->header_length += UDP_HEADER;
	}
}

static size_t selectors_size(const struct selector_list *list)
{
	return sizeof(struct sa_selectors) + list->count * sizeof(*list->items);
}

static bool selectors_init(struct sa_selectors *selectors, const struct selector_list *list,
			   bool embedded)
{
	*selectors = (struct sa_selectors){list->count, embedded};
	for (uint32_t i = 0; i < list->count; i++)
		selectors->items[i] = list->items[i];
	if (list->count <= SELECTORS_TRIED_MAX)
		return true;
	selectors->classifier = malloc(sizeof(*selectors->classifier));
	return selectors->classifier && classifier_init(selectors->classifier, selectors->items,
							sizeof(*selectors->items), list->count);
}

void sa_selectors_destroy(struct sa_selectors *selectors)
{
	if (selectors->classifier)
		classifier_free(selectors->classifier);
	free(selectors->classifier);
	if (!selectors->embedded)
		free(selectors);
}

static bool sa_init(struct sa *sa, const struct sa_spec *spec)
{
	path_init(&sa->first_path, &spec->ends);
	sa->path = &sa->first_path;
	sa->selectors = (void *)sa->first_selectors;
	if (!selectors_init((void *)sa->first_selectors, &spec->selectors, true) ||
	    !protocol_init(&sa->esp, &spec->esp, spec->direction) ||
	    !protocol_init(&sa->ah, &spec->ah, spec->direction))
		return false;
	sa->slow = sa->esp.key && (spec->esp.suite.cipher->mode == CIPHER_DES_CBC ||
				   spec->esp.suite.cipher->mode == CIPHER_3DES_CBC);
	sa->plain_esp_tunnel = !sa->ah.key && !sa->cpi && sa->mode == MODE_TUNNEL;
	if (spec->direction == OUTBOUND)
		outbound_init(sa, spec);
	sa_set_limits(sa, limit_or_none(spec->hard.packets), limit_or_none(spec->hard.bytes));
	return spec->direction == OUTBOUND || inbound_init(sa, spec);
}

struct sa *sa_create(const struct sa_spec *spec, struct tunnel *tunnel)
{
	size_t size = offsetof(struct sa, first_selectors) + selectors_size(&spec->selectors);
	struct sa *sa = lines_take(size);

	if (!sa)
		return NULL;
	*sa = (struct sa){
		.size = size,
		.tunnel = tunnel,
		.cpi = spec->cpi,
		.direction = spec->direction,
		.mode = spec->mode,
		.negotiated = spec->negotiated,
		.esp_suite = spec->esp.suite,
		.ah_suite = spec->ah.suite,
	};
	if (sa_init(sa, spec))
		return sa;
	sa_destroy(sa);
	return NULL;
}

void sa_destroy(struct sa *sa)
{
	if (!sa)
		return;
	crypto_key_destroy(sa->esp.key);
	crypto_key_destroy(sa->ah.key);
	replay_window_free(&sa->window);
	replay_window_free(&sa->bundle_window);
	sa_resize_destroy(sa->resize);
	if (sa->path != &sa->first_path)
		free((void *)sa->path);
	sa_selectors_destroy((void *)sa->selectors);
	lines_give_back(sa, sa->size);
}

struct sa_path *sa_path_create(const struct endpoints *ends)
{
	struct sa_path *path = malloc(sizeof(*path));

	if (path)
		path_init(path, ends);
	return path;
}

struct sa_selectors *sa_selectors_create(const struct selector_list *list)
{
	struct sa_selectors *selectors = malloc(selectors_size(list));

	if (!selectors || selectors_init(selectors, list, false))
		return selectors;
	sa_selectors_destroy(selectors);
	return NULL;
}

void sa_reserve_sequence(struct sa *sa, uint64_t last)
{
	sa->reserved = last;
	shared_store(sa->last_sequence, least(last, least(sa->counter_end, sa->lifetime_end)));
}

void sa_set_limits(struct sa *sa, uint64_t packets, uint64_t bytes)
{
	if (sa->direction == INBOUND) {
		shared_store(sa->packet_limit, packets);
		shared_store(sa->byte_limit, bytes);
		if ((packets & bytes) != UINT64_MAX)
			shared_publish(sa->has_extras, true);
		return;
	}
	bool ends_first = packets <= sa->counter_end - sa->first_sequence;

	shared_store(sa->byte_end, bytes);
	shared_store(sa->lifetime_end, ends_first ? sa->first_sequence + packets : UINT64_MAX);
	sa_reserve_sequence(sa, sa->reserved);
}

struct sa_resize *sa_resize_create(const struct sa *sa, uint32_t size)
{
	struct sa_resize *resize = calloc(1, sizeof(*resize));

	if (!resize)
		return NULL;
	resize->size = window_size(sa, size);
	if (replay_window_init(&resize->window, resize->size, 0) &&
	    (!sa->esp.key || !sa->ah.key || replay_window_init(&resize->bundle_window, size, 0)))
		return resize;
	sa_resize_destroy(resize);
	return NULL;
}

void sa_resize_destroy(struct sa_resize *resize)
{
	if (!resize)
		return;
	replay_window_free(&resize->window);
	replay_window_free(&resize->bundle_window);
	free(resize);
}

void sa_resize_apply(struct sa *sa, struct sa_resize *resize)
{
	replay_window_exchange(&sa->window, &resize->window);
	if (resize->bundle_window.words)
		replay_window_exchange(&sa->bundle_window, &resize->bundle_window);
	resize->done = true;
}

/* Everything on the wire but the padded payload, and the part of the clear packet outside it. */
static uint32_t fixed_overhead(const struct sa *sa, uint32_t *kept_header)
{
	const struct sa_path *path = shared_acquire(sa->path);
	unsigned version = path->ends.local.version;
	uint32_t overhead = path->header_length;

	*kept_header = sa->mode == MODE_TRANSPORT ? ip_base_header_length(version) : 0;
	if (sa->esp.key)
		overhead += ESP_HEADER + sa->esp.iv_length + sa->esp.icv_length;
	return overhead + (sa->ah.key ? ah_header_length(&sa->ah, version) : 0);
}

uint32_t sa_protected_length(const struct sa *sa, uint32_t clear_length)
{
	uint32_t kept, overhead = fixed_overhead(sa, &kept);
	uint32_t payload = clear_length - least(kept, clear_length);

	return overhead + (sa->esp.key ? esp_padded_length(&sa->esp, payload) : payload);
}

uint32_t sa_largest_clear_length(const struct sa *sa, uint32_t mtu)
{
	uint32_t kept, overhead = fixed_overhead(sa, &kept);

	if (mtu < overhead + CRYPTO_IV_MAX)
		return 0;
	uint32_t room = mtu - overhead;

	return kept + (sa->esp.key ? (room & -(uint32_t)sa->esp.block_length) - ESP_TRAILER : room);
}
