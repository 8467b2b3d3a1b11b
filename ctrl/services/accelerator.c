/* Tells the operator when the crypto devices have been given up. */
#include "ctrl/gateway/service.h"
#include "ctrl/util/log.h"
#include "ctrl/util/timer.h"

#define PERIOD (250 * MILLISECOND)
#define GIVEN_UP_FORMAT \
	"crypto: %s kept an operation for %llu s, so all crypto runs on the CPU until a restart"

struct watch {
	const struct cryptodev *cryptodev; /* or NULL */
	struct event *timer;
	bool told;
};

static bool is_given_up(const struct watch *watch)
{
	return watch->cryptodev && cryptodev_is_given_up(watch->cryptodev);
}

static void look(TIMER_PARAMETERS, void *state)
{
	struct watch *watch = state;

	if (watch->told || !is_given_up(watch))
		return;
	watch->told = true;
	log_warning(GIVEN_UP_FORMAT, cryptodev_names(watch->cryptodev), CRYPTODEV_PATIENCE_SECONDS);
}

static void describe(void *state, __rte_unused const struct dataplane_stats *stats, json_t *object)
{
	const struct watch *watch = state;

	if (is_given_up(watch))
		json_array_append_new(json_object_get(object, "warnings"),
				      json_sprintf(GIVEN_UP_FORMAT,
						   cryptodev_names(watch->cryptodev),
						   CRYPTODEV_PATIENCE_SECONDS));
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct watch *watch = *state = must(calloc(1, sizeof(*watch)));

	watch->cryptodev = gateway->cryptodev;
	if (watch->cryptodev)
		watch->timer = timer_every(gateway->events, PERIOD, look, watch);
	return true;
}

static void stop(void *state)
{
	struct watch *watch = state;

	look(-1, 0, watch);
	if (watch->timer)
		event_free(watch->timer);
	free(watch);
}

const struct service accelerator_service = {
	.start = start, .describe_stats = describe, .stop = stop};
