/* Serves the metrics over HTTP. */
#include <event2/http.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ctrl/gateway/service.h"
#include "ctrl/report/metrics.h"
#include "ctrl/util/timer.h"

#define TIMEOUT_S 10
#define HEADERS_MAX 16384
#define PAUSE (200 * MILLISECOND)

struct server {
	struct gateway *gateway;
	struct evhttp *http;
	struct evconnlistener *listener;
	struct event *resume_timer;
};

static void serve_metrics(struct evhttp_request *request, void *argument)
{
	const struct server *server = argument;
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
	metrics_write(evhttp_request_get_output_buffer(request), server->gateway);
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

/* Descriptors are handed out lowest first, so the next one tells how many are taken. */
static bool descriptors_are_short(const struct server *server)
{
	int next = fcntl(evconnlistener_get_fd(server->listener), F_DUPFD_CLOEXEC, 0);
	struct rlimit limit;

	if (next < 0)
		return true;
	close(next);
	return !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)next > limit.rlim_cur / 4 * 3;
}

/* evhttp sets no limit on connections, and the control socket and the disk need descriptors. */
static void pace_connections(TIMER_PARAMETERS, void *argument)
{
	struct server *server = argument;

	if (descriptors_are_short(server)) {
		evconnlistener_disable(server->listener);
		timer_set(server->resume_timer, PAUSE);
	} else {
		evconnlistener_enable(server->listener);
	}
}

/* NULL has evhttp make its usual stream. */
static struct bufferevent *note_connection(__rte_unused struct event_base *events, void *server)
{
	pace_connections(-1, 0, server);
	return NULL;
}

static struct evconnlistener *listen_on(struct event_base *events, const struct ip_address *address,
					uint16_t port)
{
	const unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;
	struct sockaddr_in v4 = {AF_INET, htons(port), {address->bits.v4}};
	struct sockaddr_in6 v6 = {AF_INET6, htons(port)};

	memcpy(&v6.sin6_addr, address->bits.bytes, sizeof(v6.sin6_addr));
	return evconnlistener_new_bind(events, NULL, NULL, flags, -1,
				       address->version == 4 ? (void *)&v4 : (void *)&v6,
				       address->version == 4 ? sizeof(v4) : sizeof(v6));
}

static bool start(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX])
{
	const struct config *config = gateway->config;
	char text[IP_ADDRESS_TEXT_MAX];

	*state = NULL;
	if (!config->metrics_port)
		return true;
	ip_address_format(&config->metrics_address, text);
	struct evconnlistener *listener =
		listen_on(gateway->events, &config->metrics_address, config->metrics_port);

	if (!listener)
		return fail(error, "%s: cannot serve metrics on %s port %u: %m", config->path, text,
			    config->metrics_port);
	struct server *server = must(malloc(sizeof(*server)));

	*server = (struct server){gateway, must(evhttp_new(gateway->events)), listener,
				  must(evtimer_new(gateway->events, pace_connections, server))};
	must(evhttp_bind_listener(server->http, listener));
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET);
	evhttp_set_timeout(server->http, TIMEOUT_S);
	evhttp_set_max_headers_size(server->http, HEADERS_MAX);
	evhttp_set_max_body_size(server->http, 0);
	evhttp_set_bevcb(server->http, note_connection, server);
	evhttp_set_cb(server->http, "/metrics", serve_metrics, server);
	log_info("metrics: %s port %u, at /metrics", text, config->metrics_port);
	*state = server;
	return true;
}

static void stop(void *state)
{
	struct server *server = state;

	if (!server)
		return;
	event_free(server->resume_timer);
	evhttp_free(server->http);
	free(server);
}

const struct service metrics_service = {.live_only = true, .start = start, .stop = stop};
