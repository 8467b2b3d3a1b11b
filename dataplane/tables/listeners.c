#include "dataplane/tables/listeners.h"

#include <netinet/in.h>
#include <stdlib.h>

struct listeners {
	struct classifier classifier;
	struct selector selectors[];
};

/* Those with a port come first. */
static int compare(const void *left, const void *right)
{
	const struct selector *a = left, *b = right;
	int order = b->local_ports.first - a->local_ports.first;

	if (!order)
		order = a->version - b->version;
	return order ? order : memcmp(a->local.bytes, b->local.bytes, sizeof(a->local));
}

static uint32_t list_selectors(const struct endpoints *ends, uint32_t count, struct selector *list)
{
	uint32_t made = 0, kept = 0;

	for (const struct endpoints *end = ends; end < ends + count; end++) {
		struct ip_prefix local = {
			end->local,
			ip_address_is_any(&end->local) ? 0 : ip_address_bits(end->local.version)};
		struct selector selector = selector_between(&local, &(struct ip_prefix){0});

		list[made++] = selector;
		selector.protocol = IPPROTO_UDP;
		selector.local_ports = (struct port_range){end->local_port, end->local_port};
		if (end->local_port)
			list[made++] = selector;
	}
	qsort(list, made, sizeof(*list), compare);
	for (uint32_t i = 0; i < made; i++)
		if (!kept || compare(&list[kept - 1], &list[i]))
			list[kept++] = list[i];
	return kept;
}

struct listeners *listeners_create(const struct endpoints *ends, uint32_t count)
{
	struct selector *list = calloc(2ull * count + 1, sizeof(*list));
	uint32_t kept = list ? list_selectors(ends, count, list) : 0;
	struct listeners *listeners =
		list ? malloc(sizeof(*listeners) + kept * sizeof(*list)) : NULL;

	if (listeners && !classifier_init(&listeners->classifier,
					  memcpy(listeners->selectors, list, kept * sizeof(*list)),
					  sizeof(*list), kept)) {
		free(listeners);
		listeners = NULL;
	}
	free(list);
	return listeners;
}

void listeners_destroy(struct listeners *listeners)
{
	if (listeners)
		classifier_free(&listeners->classifier);
	free(listeners);
}

enum listening listeners_find(const struct listeners *listeners, const struct flow *flow)
{
	const struct classifier *classifier = &listeners->classifier;
	uint32_t index = classifier_find(classifier, flow);

	if (index == classifier->count)
		return LISTENING_NOT;
	return listeners->selectors[index].protocol ? LISTENING_UDP : LISTENING_ADDRESS;
}
