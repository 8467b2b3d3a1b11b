#include "ipsec/transform.h"

#include <stdlib.h>

struct transformer *transformer_create(enum crypto_engine_choice choice, const char **error)
{
	struct transformer *transformer = calloc(1, sizeof(*transformer));

	*error = "out of memory";
	if (!transformer)
		return NULL;
	transformer->ipcomp = ipcomp_create();
	if (transformer->ipcomp)
		transformer->engine = crypto_engine_create(choice, error);
	if (transformer->engine)
		return transformer;
	transformer_destroy(transformer);
	return NULL;
}

void transformer_destroy(struct transformer *transformer)
{
	if (!transformer)
		return;
	if (transformer->engine)
		crypto_engine_destroy(transformer->engine);
	ipcomp_destroy(transformer->ipcomp);
	free(transformer);
}

void transformer_run_jobs(struct transformer *transformer, enum crypto_direction direction,
			  unsigned count)
{
	if (!count)
		return;
	uint64_t start = transformer->clock ? transformer->clock() : 0;

	if (direction == CRYPTO_SEAL)
		crypto_seal(transformer->engine, transformer->list.jobs, count);
	else
		crypto_open(transformer->engine, transformer->list.jobs, count);
	if (transformer->clock)
		shared_add(transformer->crypto_time, transformer->clock() - start);
}
