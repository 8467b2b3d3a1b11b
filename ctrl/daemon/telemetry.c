#include "ctrl/daemon/telemetry.h"

#include <pthread.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#include "ctrl/report/stats.h"
#include "ctrl/util/timer.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#define PERIOD (500 * MILLISECOND)
#define CALLBACK_PARAMETERS __rte_unused const char *command, __rte_unused const char *parameters

/* DPDK calls from threads of its own, and passes no argument, so they read this copy. */
static struct dataplane_stats *latest;
static pthread_mutex_t latest_lock = PTHREAD_MUTEX_INITIALIZER;

static void refresh(TIMER_PARAMETERS, void *gateway)
{
	struct dataplane_stats *fresh = stats_read(gateway);

	pthread_mutex_lock(&latest_lock);
	free(latest);
	latest = fresh;
	pthread_mutex_unlock(&latest_lock);
}

static int tell_stats(CALLBACK_PARAMETERS, struct rte_tel_data *answer)
{
	rte_tel_data_start_dict(answer);
	pthread_mutex_lock(&latest_lock);
	struct histogram delay = latest->directions[OUTBOUND].delay;
	uint64_t drops = 0;

	histogram_merge(&delay, &latest->directions[INBOUND].delay);
	for (unsigned reason = DROP_NONE + 1; reason < DROP_REASONS; reason++)
		drops += latest->drops[reason];
	rte_tel_data_add_dict_uint(answer, "in", latest->in);
	rte_tel_data_add_dict_uint(answer, "generated", latest->generated);
	rte_tel_data_add_dict_uint(answer, "out", latest->out);
	rte_tel_data_add_dict_uint(answer, "host", latest->host);
	rte_tel_data_add_dict_uint(answer, "drops", drops);
	rte_tel_data_add_dict_uint(answer, "reordered", latest->reordered);
	pthread_mutex_unlock(&latest_lock);
	rte_tel_data_add_dict_uint(answer, "delay_p50_ns", histogram_percentile(&delay, 0.5));
	rte_tel_data_add_dict_uint(answer, "delay_p99_ns", histogram_percentile(&delay, 0.99));
	rte_tel_data_add_dict_uint(answer, "delay_max_ns", delay.max);
	return 0;
}

static int tell_drops(CALLBACK_PARAMETERS, struct rte_tel_data *answer)
{
	rte_tel_data_start_dict(answer);
	pthread_mutex_lock(&latest_lock);
	for (unsigned reason = DROP_NONE + 1; reason < DROP_REASONS; reason++)
		rte_tel_data_add_dict_uint(answer, drop_descriptions[reason].name,
					   latest->drops[reason]);
	pthread_mutex_unlock(&latest_lock);
	return 0;
}

struct event *telemetry_start(struct gateway *gateway)
{
	refresh(-1, 0, gateway);
	rte_telemetry_register_cmd("/esplane/stats", tell_stats,
				   "Packet counts and delay. Takes no parameters");
	rte_telemetry_register_cmd("/esplane/drops", tell_drops,
				   "Drops by reason. Takes no parameters");
	return timer_every(gateway->events, PERIOD, refresh, gateway);
}
